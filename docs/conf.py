import logging
from importlib import metadata

# Or the theme would turn on every library's informational messages.
logging.basicConfig(level=logging.WARNING)

project = "pymc-lens"
release = metadata.version("pymc-lens")

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "literal"

myst_enable_extensions = ["colon_fence", "deflist"]
myst_heading_anchors = 3

autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True

html_theme = "furo"
html_title = f"pymc-lens {release}"
html_show_copyright = False
