"""Image positions, the lens equation and time delays."""
