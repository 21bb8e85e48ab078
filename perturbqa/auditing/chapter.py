"""The audit notebook's one call."""

from collections.abc import Mapping, Sequence
from typing import Any

from perturbqa.auditing.audit import DEFAULT_OUT, audit, reference_audit
from perturbqa.auditing.report import report, write_page
from perturbqa.display.html import Html, paragraph
from perturbqa.errors import PerturbQAError
from perturbqa.notebook import open_study, study_options


def audit_from(namespace: Mapping[str, Any], own: Sequence[str]) -> Html:
    """Audit the `model` on the `file` that a notebook's parameters name; with neither, a model of its preset."""
    model, file, baseline = (_given(namespace[name]) for name in ("model", "file", "baseline"))
    if model is None and file is None and baseline is None:
        result = reference_audit(open_study(namespace, own))
        if result is None:
            return paragraph("Set the parameters 'model' and 'file'. This study has no reference model to show.")
        return report(result)
    if model is None or file is None:
        raise PerturbQAError("An audit needs both of the parameters 'model' and 'file'")
    options = study_options(namespace, own)
    result = audit(model, file, baseline=baseline, **options)
    page = write_page(result, options["out"] or DEFAULT_OUT)
    return report(result) + paragraph(f"This report is also saved as {page}.")


def _given(value: Any) -> Any:
    """papermill turns a name such as 2024 into a number."""
    return (str(value) or None) if isinstance(value, str | int | float) else value
