"""Mass profiles, one a file."""
