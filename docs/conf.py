"""The site's settings. `make docs` builds it from the repository's root, with no network."""

import os
from importlib.metadata import metadata
from pathlib import Path

# The tutorials' kernels inherit this, and leave progress bars out of the pages.
os.environ["SANDI_SC_QUIET"] = "1"

TEMPLATES = Path(__file__).parent / "_templates"

project = "sandi_sc"
release = metadata(project)["Version"]
author = metadata(project)["Author"]
copyright = "2027, the sandi_sc developers"

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx_copybutton"]
root_doc = "README"
include_patterns = ["*.md", "docs/**.md", "docs/**.rst", "tutorials/*.ipynb"]
exclude_patterns = [".*", "docs/_*"]
templates_path = [str(TEMPLATES)]
myst_heading_anchors = 3

nb_execution_timeout = 900
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_merge_streams = True

default_role = "literal"
autosummary_imported_members = True
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
autodoc_member_order = "bysource"
python_use_unqualified_type_names = True
napoleon_google_docstring = False
napoleon_use_ivar = True
# As in scanpy, "Returns" is prose about what a step writes, and not a list of types.
napoleon_custom_sections = ["Returns"]

html_theme = "sphinx_book_theme"
html_title = project
html_extra_path = ["_extra"]
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_theme_options = {"home_page_in_toc": True, "navbar_persistent": [], "show_toc_level": 2}


def setup(app):
    app.connect("source-read", append_contents)
    app.connect("autodoc-process-docstring", describe_rules)


def append_contents(app, name, source):
    """Give the README the site's navigation, which a git host would show as code."""
    if name == root_doc:
        source[0] += "\n" + (TEMPLATES / "contents.md").read_text(encoding="utf-8")


def describe_rules(app, what, name, member, options, lines):
    """A constant has no docstring of its own, and would show that of `dict`."""
    if name == "sandi_sc.tl.IMMUNE_RULES":
        lines[:] = ["The default rules of `gate`, by phenotype.", "", "They are listed in :doc:`/docs/profiling`."]
