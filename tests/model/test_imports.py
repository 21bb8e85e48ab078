import ast
from graphlib import TopologicalSorter

from support import ROOT


def imported_by(module):
    """Also inside functions, and under TYPE_CHECKING."""
    tree = ast.parse((ROOT / f"{module.replace('.', '/')}.py").read_bytes())
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    return {name for name in names if (ROOT / f"{name.replace('.', '/')}.py").is_file()}


def test_nothing_that_the_model_code_reaches_imports_in_a_circle():
    graph, unseen = {}, {f"perturbqa.model.{path.stem}" for path in ROOT.glob("perturbqa/model/*.py")}
    while unseen:
        module = unseen.pop()
        graph[module] = imported_by(module)
        unseen |= graph[module] - graph.keys()
    order = list(TopologicalSorter(graph).static_order())  # a CycleError names the circle
    assert "perturbqa.config" in order and not [module for module in order if module.startswith("perturbqa.study")]
