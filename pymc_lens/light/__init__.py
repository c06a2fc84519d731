"""Light profiles, one a file."""
