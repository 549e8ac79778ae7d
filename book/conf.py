"""The book: README.md, the notebooks as last executed, and docs/. `make html` builds it."""

import fnmatch
import inspect
import json
import re
import shutil
from importlib.metadata import distribution
from typing import get_type_hints

from docutils import nodes
from sphinx import addnodes

import delaylib as dl
from delaylib.compendium import report
from delaylib.runner.outputs import collect

project = html_title = "delaylib"
author = "the delaylib authors"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "notebooks/[0-9][0-9]_*.ipynb", "docs/*.md", "data/README.md"]
exclude_patterns = [".*", "html", "lab", "runs"]

nb_execution_mode = "off"
nb_render_markdown_format = "myst"  # outputs hold tables, links and TeX
nb_code_prompt_show, nb_code_prompt_hide = "Show the code", "Hide the code"
myst_enable_extensions = ["dollarmath", "amsmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 4

default_role = "code"  # so that `name` in a docstring looks as it does in Markdown
add_module_names = False
autodoc_typehints = "none"  # the docstrings give the types, with shapes
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "inherited-members": "BaseException, tuple"}
napoleon_google_docstring = False
napoleon_use_rtype = False
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

# The classes of their results are in the reference, though they have no name in `dl`.
RETURNING = (dl.stochastic_gradient, dl.excitation, dl.Example.fits, dl.SoftSensor.validate)
RESULTS = {cls.__name__: cls for cls in (get_type_hints(one)["return"] for one in RETURNING)}
LISTED = re.compile(r"^- ((?:`[\w.]+`(?:, )?)+):", re.MULTILINE)

html_theme = "sphinx_book_theme"
html_theme_options = {
    "home_page_in_toc": True,
    "use_fullscreen_button": False,
    # Else a hidden header is drawn, whose buttons take the clicks meant for a phone's menus.
    "navbar_persistent": [],
}
html_context = {"default_mode": "light"}  # as the figures are
html_static_path = ["static"]
html_css_files = ["book.css"]
html_js_files = ["book.js"]
html_show_copyright = False
html_sourcelink_suffix = ""

# Jupyter's own copy of MathJax, so that the book needs no network.
MATHJAX = distribution("nbclassic").locate_file("nbclassic/static/components/MathJax")
mathjax_path = "mathjax/MathJax.js"
myst_update_mathjax = False
mathjax2_config = {
    "jax": ["input/TeX", "output/SVG"],
    "extensions": ["tex2jax.js", "AssistiveMML.js"],
    "TeX": {"extensions": ["AMSmath.js", "AMSsymbols.js"]},
    "tex2jax": {"ignoreClass": "tex2jax_ignore", "processClass": "math"},
    "SVG": {"font": "STIX-Web"},
    "messageStyle": "none",
    "showMathMenu": False,
}

# The first pattern that a page matches gives its place in the menu.
MENU = {
    "": ["notebooks/00_*", "docs/replication", "docs/glossary"],
    "Late outputs": ["notebooks/0[1235]_*", "notebooks/14_*"],
    "Weak inputs": ["notebooks/0[467]_*", "notebooks/15_*"],
    "Tools": ["notebooks/*"],
    "Manual": [
        "docs/running",
        "docs/own-data",
        "docs/method",
        "docs/files",
        "docs/s*",
        "docs/*",
        "data/README",
    ],
}


def read_cells(app, name):
    path = app.env.doc2path(name)
    return json.loads(path.read_text("utf-8"))["cells"] if path.suffix == ".ipynb" else []


def menu_entry(app, name):
    """The text refers to a notebook by its number, so the menu shows that too."""
    if cells := read_cells(app, name):
        title = "".join(cells[0]["source"]).splitlines()[0].lstrip("# ")
        return f"{name.removeprefix('notebooks/')[:2]} {title} <{name}>"
    return name


def add_menu(app, name, source):
    if name != root_doc:
        return
    left = sorted(app.env.found_docs)
    for caption, patterns in MENU.items():
        pages = dict.fromkeys(p for pattern in patterns for p in fnmatch.filter(left, pattern))
        left = [page for page in left if page not in pages]
        options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
        entries = [menu_entry(app, page) for page in pages]
        source[0] += "\n".join(["", "```{toctree}", *options, "", *entries, "```", ""])


def located(name):
    """The autodoc directive for a name of docs/api.md, and its full path."""
    if name.startswith("report."):
        return "autofunction", "delaylib.compendium." + name.replace(".", "::")
    if name not in dl.__all__:
        return "autoclass", f"{RESULTS[name].__module__}::{name}"
    thing = getattr(dl, name)
    if not callable(thing):  # its comment is found only in the module that assigns it
        return "autodata", f"{type(thing).__module__}::{name}"
    return "autoclass" if inspect.isclass(thing) else "autofunction", f"delaylib::{name}"


def with_docstrings(section):
    """Link the names that begin the section's list items to their docstrings, added below."""
    directives = []

    def link(name):
        directive, path = located(name[1])
        directives.append(
            f".. {directive}:: {path}\n" + "   :no-value:\n" * (directive == "autodata")
        )
        return f"{{py:obj}}`{name[1]} <{path.replace('::', '.')}>`"

    section = LISTED.sub(lambda item: re.sub(r"`([\w.]+)`", link, item[0]), section)
    return "\n".join([section, "```{eval-rst}", *directives, "```\n\n"]) if directives else section


def add_reference(app, name, source):
    if name == "docs/api":
        source[0] = "".join(map(with_docstrings, re.split(r"(?m)^(?=##)", source[0])))


def describe_figures(app, doctree):
    """myst-nb passes over the alternative text in an output's metadata."""
    cells = read_cells(app, app.env.docname)
    for cell in doctree.findall(lambda n: isinstance(n, nodes.container) and "cell_index" in n):
        outputs = cells[cell["cell_index"]].get("outputs", ())
        figures = [output for output in outputs if "image/png" in output.get("data", ())]
        for image, output in zip(cell.findall(nodes.image), figures, strict=False):
            image["alt"] = output["metadata"].get("image/png", {}).get("alt", "")


def register_verdicts(app, doctree):
    """Let links reach the `<span id=…>` that `report.claim` puts before each verdict."""
    known = app.env.metadata[app.env.docname].setdefault("myst_slugs", {})
    for raw in doctree.findall(nodes.raw):
        for anchor in re.findall(r'<span id="([^"]+)"', raw.astext()):
            known[anchor] = (raw.line, anchor, anchor)


def index_verdicts(app, doctree):
    """Let a search for "Table II" lead to the verdict on it."""
    for claim in collect(read_cells(app, app.env.docname)).claims:
        entry = (
            "single",
            claim["where"],
            report.anchor(claim["paper"], claim["where"]),
            "main",
            None,
        )
        doctree.append(addnodes.index(entries=[entry]))


def finish(app, error):
    if not error:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")
        unused = shutil.ignore_patterns("localization", "HTML-CSS", "*.md")
        shutil.copytree(MATHJAX, app.outdir / "_static/mathjax", ignore=unused, dirs_exist_ok=True)


def setup(app):
    app.connect("source-read", add_menu)
    app.connect("source-read", add_reference)
    app.connect("doctree-read", describe_figures)
    app.connect("doctree-read", register_verdicts)
    app.connect("doctree-read", index_verdicts)
    app.connect("build-finished", finish)
