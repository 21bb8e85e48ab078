"""One training run: its curves, its counts, and its distributions over a passage."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from html import escape

import numpy as np
import pandas as pd

from perturbqa.analysis.plots import legend_below, new_axes
from perturbqa.analysis.provenance import short_commit
from perturbqa.display.html import Html, bullets, paragraph
from perturbqa.study.jobs import UNTRAINED, Run
from perturbqa.study.records import Distribution
from perturbqa.study.study import Study

_POINTS = 200  # longer runs are averaged over blocks of steps
_START, _END = "1,115,178", "222,143,5"  # the colour-blind palette's blue and orange


def plot_curves(study: Study, run: Run) -> None:
    if not run.is_trained:
        return
    record = study.training(run)
    curves = pd.DataFrame(record.curves, dtype=float).assign(step=lambda frame: frame.index + 1)
    block = -(-len(curves) // _POINTS)
    curves = curves.groupby(curves.index // block).mean()
    x = "step" if block == 1 else f"step (means of {block})"
    axes = new_axes("Cross-entropy on clean inputs", x, "nats")
    axes.plot(curves["step"], curves["cross_entropy"], color="black")
    axes.set_ylim(0, 1.1 * curves["cross_entropy"].max())
    if terms := [name for name in curves if name.startswith("entropy/")]:
        axes = new_axes("Entropy on perturbed inputs", x, "nats")
        for index, term in enumerate(terms):
            style = ["-", "--", "-.", ":"][index % 4]
            axes.plot(curves["step"], curves[term], style, label=term.removeprefix("entropy/"))
        if record.settings["entropy_over"] == "padded":
            axes.axhline(2 * np.log(record.settings["max_length"]), color="grey", linewidth=0.8, label="ceiling")
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        legend_below(axes)


def describe_run(study: Study, run: Run) -> Html:
    if not run.is_trained:
        return paragraph("This model is evaluated as it is, so there are no curves.")
    record = study.training(run)
    made, counts = record.provenance, record.counts
    left_out = {name.partition("/")[2]: count for name, count in counts.items() if name.startswith("unchanged/")}
    facts = {
        "lambdas": _listed(record.settings["lambdas"]),
        "learning rate": f"{record.settings['learning_rate']:g}, falling to 0",
        "cross-entropy": course_in_words(pd.Series(record.curves["cross_entropy"], dtype=float)),
        "tokens read": f"{counts['tokens']:,}",
        "examples that a perturbation could not change": _listed(left_out),
        "answers that fitted no window": f"{counts['answers_in_no_window']:,}",
        "time": f"{made.seconds:,.0f} s on {made.hardware}",
        "commit": short_commit(made),
    }
    return paragraph(str(run), "This run:") + bullets(f"{name}: {value}" for name, value in facts.items())


def course_in_words(curve: pd.Series) -> str:
    """A step with nothing to measure has no value."""
    if curve.isna().all():
        return "never measured"
    known = curve.dropna()
    last = known.tail(-(-len(known) // 10))
    peak = f"at most {known.max():.1f} (step {int(known.idxmax()) + 1})"
    return f"{known.iloc[0]:.1f} at the start, {peak}, and {last.mean():.1f} over the last tenth of the run"


def before_and_after(study: Study, run: Run) -> Html:
    """The recorded questions in each view, before the run and after it, each token shaded by its probability.

    Before is the checkpoint as it is, if it is among the `reference_models`, and else the run of `none`.
    The question on which it abstains least comes first, since an abstention shades nothing. The rest are folded.
    """
    is_reference = run.model in study.config.reference_models
    before = replace(run, condition=UNTRAINED if is_reference else "none")
    names = ["before training" if is_reference else "trained with no entropy term", f"trained against {run.condition}"]
    sides = [(name, study.distributions(side)) for name, side in zip(names, (before, run), strict=True)]
    sides = sides[:1] if before == run else sides
    pictures: defaultdict[str, str] = defaultdict(str)
    answered: defaultdict[str, float] = defaultdict(float)
    for index, shown in enumerate(sides[0][1]):
        pair = "".join(f"<div>{_picture(name, own[index]).markup}</div>" for name, own in sides)
        heading = paragraph(shown.question or "(no question)", f"{shown.view}:")
        pictures[shown.id] += f'{heading.markup}<div class="pair">{pair}</div>'
        answered[shown.id] += _on_context(shown)
    first, *others = (pictures[name] for name in sorted(answered, key=lambda name: -answered[name]))
    summary = '<summary class="title"><strong>Another question</strong></summary>'
    return Html(first + "".join(f"<details>{summary}{other}</details>" for other in others))


def _on_context(distribution: Distribution) -> float:
    return (sum(distribution.start) + sum(distribution.end)) / 2


def _picture(name: str, distribution: Distribution) -> Html:
    chips = []
    for token, start, end in zip(distribution.tokens, distribution.start, distribution.end, strict=True):
        # The square root keeps a nearly uniform distribution visible.
        shade = f"linear-gradient(rgba({_START},{0.7 * start**0.5:.2f}) 50%,rgba({_END},{0.9 * end**0.5:.2f}) 50%)"
        tip = f"start {start:.3f}, end {end:.3f}"
        chips.append(f'<span title="{tip}" style="background:{shade};padding:2px">{escape(token)}</span>')
    share = _on_context(distribution)
    facts = escape(f"{name}: entropy {distribution.entropy:.1f}, with {share:.0%} of the probability on the context")
    return Html(f'<p class="note"><small>{facts}</small></p><p style="line-height:1.8">{" ".join(chips)}</p>')


def _listed(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in values.items()) or "none"
