"""The book's Sphinx extension: code and settings quoted from the package, the kernel, and Colab buttons."""

import json
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.config import Config as SphinxConfig
from sphinx.directives.code import LiteralInclude
from sphinx.util.docutils import SphinxDirective

from perturbqa.config import Config
from perturbqa.display.links import repository_url
from perturbqa.presets import PRESET_FOLDER, sources_folder
from perturbqa.progress import BUILDING_BOOK
from perturbqa.rendering import colab
from perturbqa.rendering.kernel import use_own_kernel
from perturbqa.study.grid import Notebook

_FOLDED = "Parameters, and the runs of this page"


class Source(LiteralInclude):
    """`{source} module:name` shows the code that runs, wherever the package is installed, without importing it."""

    def run(self) -> list[nodes.Node]:
        module, _, name = self.arguments[0].partition(":")
        spec = find_spec(module)
        if spec is None or spec.origin is None:
            raise self.error(f"No module {module}")
        self.arguments[0] = "/" + spec.origin  # to Sphinx, one leading slash means the book's own folder
        self.options |= {"language": "python", "pyobject": name, "class": ["quoted-source"]}
        self.options["dedent"] = 4 * name.count(".")  # a method is indented in its class
        return super().run()


class Settings(SphinxDirective):
    """`{settings}` lists every setting with its default and its line of help."""

    def run(self) -> list[nodes.Node]:
        lines = []
        for name, field in Config.model_fields.items():
            default = "" if field.default_factory else f" = `{json.dumps(field.default)}`".replace('"', "")
            lines += [f"`{name}`{default}", f": {field.description}", ""]
        return self.parse_text_to_nodes("\n".join(lines))


class Preset(SphinxDirective):
    """`{preset} name` shows a preset's file."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        text = (PRESET_FOLDER / f"{self.arguments[0]}.yaml").read_text(encoding="utf-8")
        return [nodes.literal_block(text, text, language="yaml", classes=["quoted-source"])]


def _configure(app: Sphinx, config: SphinxConfig) -> None:
    use_own_kernel(Path(app.doctreedir) / "jupyter")
    os.environ[BUILDING_BOOK] = "1"
    url = repository_url(sources_folder())
    config.html_theme_options |= {
        "navbar_persistent": [],  # otherwise the theme adds a second top bar, and the menu button stops working
        "repository_url": url or "",
        "use_repository_button": bool(url),
        "repository_branch": colab.PAGES_BRANCH,
        "path_to_docs": colab.FOLDER,
        "launch_buttons": {"colab_url": "https://colab.research.google.com"} if url else {},
    }


def _open_with_the_answer(app: Sphinx, doctree: nodes.document) -> None:
    """Move a chapter's opening above its parameters, and fold the code that stood between them into one block.

    A chapter can tell its result only after its runs, but a reader wants it first.
    """
    cells = [node for node in doctree.findall(nodes.container) if node.get("nb_element") == "cell_code"]
    first = _place_of("parameters", cells)
    last = _place_of("opening", cells)
    if first is None or last is None:
        return
    parameters = cells[first]
    opening = cells[last]
    block = nodes.container(classes=["cell", "set-up"], nb_element="cell_code", hide_mode="all")
    block["prompt_show"] = block["prompt_hide"] = _FOLDED
    opening.parent.remove(opening)
    parameters.parent.insert(parameters.parent.index(parameters), [opening, block])
    for cell in cells[first:last]:
        if not _shows_a_result(cell):
            cell.parent.remove(cell)
            block.extend(_parts(cell, "cell_code_source"))


def _shows_a_result(cell: nodes.container) -> bool:
    """Whether a cell has any output but its log. A log that the book removed leaves an empty container behind."""
    outputs = [output for part in _parts(cell, "cell_code_output") for output in part.children]
    return any("stderr" not in output["classes"] for output in outputs)


def _parts(cell: nodes.container, kind: str) -> list[nodes.container]:
    """Return the containers of a cell's code, or those of its output."""
    return [part for part in cell.children if part.get("nb_element") == kind]


def _place_of(tag: str, cells: list[nodes.container]) -> int | None:
    return next((place for place, cell in enumerate(cells) if f"tag_{tag}" in cell["classes"]), None)


def _index_chapter(app: Sphinx, doctree: nodes.document) -> None:
    """Let the search find a notebook by its file's name, and by the paper's tables that its menu entry names.

    Sphinx drops a number from a query's words, but finds it in index entries, and ranks the shortest entry first.
    """
    folder, _, name = app.env.docname.rpartition("/")
    if folder != "notebooks":
        return
    entries = [name.replace("_", " "), *_numbered_entries(app)]
    doctree.append(addnodes.index(entries=[("single", entry, "", "main", None) for entry in entries]))


def _numbered_entries(app: Sphinx) -> list[str]:
    """Return an index entry, such as "Table 4", for each table or equation that this chapter's menu entry names."""
    menu = (Path(app.srcdir) / "_toc.yml").read_text(encoding="utf-8")
    pattern = rf'file: {re.escape(app.env.docname)}\s+title: "(Table|Equation)s? (\d+(?: to \d+|(?:, \d+)*)):'
    title = re.search(pattern, menu)
    if not title:
        return []
    kind, listed_numbers = title.groups()
    numbers = [int(number) for number in re.findall(r"\d+", listed_numbers)]
    # By their length, the suffixes rank a table's chapter of runs first, then the page of all tables, then other pages.
    if " to " in listed_numbers:
        first, last = numbers
        return [f"{kind} {number}, all" for number in range(first, last + 1)]
    has_runs = Notebook(Path(app.env.doc2path(app.env.docname))).source("grid")
    suffix = "" if has_runs else ", text"
    return [f"{kind} {number}{suffix}" for number in numbers]


def _drop_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: nodes.document | None) -> None:
    """Jupyter Book always adds Thebe's scripts, twice over, which throws an error on every page. We do not use it."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename}{script.attributes.get('body')}".lower()
    ]


def _add_notebooks(app: Sphinx, error: Exception | None) -> None:
    if not error:
        colab.add_notebooks(Path(app.outdir))


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the directives and the handlers. Sphinx calls this."""
    app.add_directive("source", Source)
    app.add_directive("settings", Settings)
    app.add_directive("preset", Preset)
    app.connect("config-inited", _configure)
    app.connect("doctree-read", _open_with_the_answer)
    app.connect("doctree-read", _index_chapter)
    app.connect("html-page-context", _drop_thebe)
    app.connect("build-finished", _add_notebooks)
    return {"parallel_read_safe": True}
