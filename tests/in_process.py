"""Runs a notebook's cells in this process, which saves starting a kernel and importing torch for each."""

import ast

import matplotlib
import matplotlib.pyplot as plt
import nbformat
from IPython.core.inputtransformer2 import TransformerManager
from IPython.display import Markdown
from support import ROOT

from perturbqa.study.grid import Notebook


def run_cells(monkeypatch, name, edit=str, **given):
    """What is `given` is injected as papermill does; a setting that is no parameter goes into `settings`.

    Returns its variables, with the HTML that it displayed as `shown`, its findings as `said`, and the text of its
    figures as `drawn`.
    """
    matplotlib.use("agg")
    path, outputs, drawn = ROOT / "notebooks" / f"{name}.ipynb", [], []
    namespace = {"display": lambda *own: outputs.extend(own)}
    for module in ("perturbqa.notebook", "perturbqa.display.findings", "IPython.display"):
        monkeypatch.setattr(f"{module}.display", namespace["display"])
    with plt.rc_context():
        try:
            for cell in nbformat.read(path, 4).cells:
                if cell.cell_type == "code":
                    outputs.append(_run_cell(edit(cell.source), namespace))
                if "parameters" in cell.metadata.get("tags", []):
                    namespace |= Notebook(path).with_settings(given, {})
        except Exception as error:
            if type(error).__name__ != "SystemExit":  # `stop_unless`
                raise
        finally:
            for figure in map(plt.figure, plt.get_fignums()):
                figure.draw_without_rendering()
                drawn += [text.get_text() for text in figure.findobj(plt.Text)]
            plt.close("all")
    html = "".join(output._repr_html_() for output in outputs if hasattr(output, "_repr_html_"))
    said = [output.data for output in outputs if isinstance(output, Markdown)]
    return namespace | {"shown": html, "said": said, "drawn": " ".join(drawn)}


def function_in(name, function, **variables):
    """A function that a notebook defines, without running the notebook."""
    cells = [cell.source for cell in nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4).cells]
    (source,) = (source for source in cells if f"def {function}(" in source)
    (node,) = (node for node in ast.parse(source).body if getattr(node, "name", "") == function)
    exec(ast.unparse(node), variables)
    return variables[function]


def _run_cell(source, namespace):
    module = ast.parse(TransformerManager().transform_cell(source))
    last = module.body.pop().value if module.body and isinstance(module.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(module, "cell", "exec"), namespace)
    return eval(ast.unparse(last), namespace)
