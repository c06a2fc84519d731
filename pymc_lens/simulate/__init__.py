"""Mock lenses."""
