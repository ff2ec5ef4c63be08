from cladeflow import __version__

project = "cladeflow"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_click"]
exclude_patterns = ["_build"]
html_theme = "pydata_sphinx_theme"
html_show_copyright = False
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
html_title = "cladeflow"
html_sidebars = {"**": []}
default_role = "code"  # Docstrings mark code with single backticks.
autodoc_default_options = {
    "members": True,
    "member-order": "bysource",
    # These serve other parts of the package.
    "exclude-members": "core, settle, cells, from_codes, for_core, interval_rows, text, records, nestings, "
    "problem, vocabulary, quadratic, space, optimum",
}
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
napoleon_use_ivar = True
