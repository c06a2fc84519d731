"""Finding the galaxy, the sky, quasars, masks and grids in an image."""
