import ast

import matplotlib
import matplotlib.pyplot as plt
import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from support import ROOT


@pytest.fixture
def run_notebook(tmp_path, monkeypatch):
    """Runs a notebook's cells in this process, with parameters injected as papermill does.

    Returns its variables, with the HTML that it displayed as `shown` and the text of its figures as `drawn`.
    """
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)

    def run(name, edit=str, **parameters):
        cells = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4).cells
        first, *rest = (edit(cell.source) for cell in cells if cell.cell_type == "code")
        injected = "# Parameters\n" + "".join(f"{key} = {value!r}\n" for key, value in parameters.items())
        outputs, drawn = [], []
        namespace = {"In": [first, injected], "display": lambda *own: outputs.extend(own)}
        for module in ("perturbqa.notebook", "IPython.display"):
            monkeypatch.setattr(f"{module}.display", namespace["display"])
        with plt.rc_context():
            try:
                for source in (first, injected, *rest):
                    outputs.append(_run_cell(source, namespace))
            except Exception as error:
                if type(error).__name__ != "SystemExit":  # `stop_unless`
                    raise
            finally:
                for figure in map(plt.figure, plt.get_fignums()):
                    figure.draw_without_rendering()
                    drawn += [text.get_text() for text in figure.findobj(plt.Text)]
                plt.close("all")
        html = "".join(output._repr_html_() for output in outputs if hasattr(output, "_repr_html_"))
        return namespace | {"shown": html, "drawn": " ".join(drawn)}

    return run


def _run_cell(source, namespace):
    module = ast.parse(TransformerManager().transform_cell(source))
    last = module.body.pop().value if module.body and isinstance(module.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(module, "cell", "exec"), namespace)
    return eval(ast.unparse(last), namespace)
