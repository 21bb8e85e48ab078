import matplotlib.pyplot as plt
import seaborn as sns

from perturbqa.display.html import Html, bullets
from perturbqa.display.passages import before_and_after
from perturbqa.results import curves
from perturbqa.study.jobs import Run
from perturbqa.study.study import Study

__all__ = ["before_and_after", "describe_run", "plot_curves"]


def plot_curves(study: Study, run: Run) -> None:
    if run.is_trained:
        rows = curves(study, run).query("curve not in ('loss', 'learning_rate')")
        sns.lineplot(rows, x="step", y="value", hue="curve", ax=plt.subplots()[1]).set(ylabel="nats")


def describe_run(study: Study, run: Run) -> Html:
    if not run.is_trained:
        return Html("")
    record = study.training(run)
    facts = {"lambdas": record.settings["lambdas"], **record.counts, "seconds": record.provenance.seconds}
    return bullets((f"{name}: {value}" for name, value in facts.items()), f"This run: {run}")
