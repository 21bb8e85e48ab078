"""Numbers from a study's rows, as long-form frames. Nothing here draws or writes sentences."""

from perturbqa.results.estimation import changes, estimates
from perturbqa.results.learning import learnt
from perturbqa.results.paper import paper_rows
from perturbqa.results.pooled import distracted, untouched
from perturbqa.results.protocols import natural_predictions, predictions
from perturbqa.results.rules import claims, paper_claims
from perturbqa.results.runs import cues, curves, records, searches, words
from perturbqa.results.selective import auroc, coverage_at, gap_within_sets, mean_risk, risk_coverage

__all__ = [
    "auroc",
    "changes",
    "claims",
    "coverage_at",
    "cues",
    "curves",
    "distracted",
    "estimates",
    "gap_within_sets",
    "learnt",
    "mean_risk",
    "natural_predictions",
    "paper_claims",
    "paper_rows",
    "predictions",
    "records",
    "risk_coverage",
    "searches",
    "untouched",
    "words",
]
