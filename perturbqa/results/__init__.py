"""Numbers from a study's rows, as long-form frames. Nothing here draws or writes sentences."""

from perturbqa.results.estimation import changes, changes_if_any, estimates, gain
from perturbqa.results.learning import learnt
from perturbqa.results.paper import paper_rows
from perturbqa.results.pooled import pooled, untouched
from perturbqa.results.protocols import judge_predictions, predictions
from perturbqa.results.rules import claims, paper_claims
from perturbqa.results.runs import words
from perturbqa.results.selective import auroc, curve_of, mean_risk
