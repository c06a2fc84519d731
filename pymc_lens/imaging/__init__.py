"""Images, their PSF, the rendering of light and the noise."""
