"""Which rows a change subtracts from which: those of the same recipe, seed and question."""

from collections.abc import Iterator, Sequence

import pandas as pd

from perturbqa.errors import PerturbQAError
from perturbqa.progress import say
from perturbqa.results.grouping import QUESTION, Labels, groups, is_of_run
from perturbqa.study.job import UNTRAINED
from perturbqa.study.rows import LABELS

# Two runs may differ in these settings: they shape only the entropy terms, the choice of questions, or no result.
_MAY_DIFFER = (
    *("lambda", "entropy_share", "penalty", "terms_of_all", "spacing", "keep_answer"),
    *("language", "function_words", "mlm_model"),
    *("eval_size", "ood_size", "adversarial_size", "search_size"),
    *("token_budget", "checkpoint_minutes", "checkpoint_steps", "report_to"),
)
_ASKED, _ASKED_OF_SEED = "_asked", "_asked_of_seed"

Group = tuple[Labels, pd.DataFrame]


class NothingToCompare(PerturbQAError):
    """The rows lack one side of every comparison."""


def pairs(
    rows: pd.DataFrame, by: Sequence[str], of: str, against: object
) -> Iterator[tuple[Labels, pd.DataFrame, pd.DataFrame]]:
    """For each group of numbered rows: its labels, its rows and its control's, cut to what both were asked."""
    asked = [QUESTION, "view"] if "view" in rows and (of == "condition" or is_of_run(of)) else [QUESTION]
    for column, keys in {_ASKED: asked, _ASKED_OF_SEED: [*asked, "seed"]}.items():
        rows = rows.assign(**{column: rows.groupby(keys, sort=False, dropna=False).ngroup()})
    settings = _varied_settings(rows, by, of)
    is_control = rows[of] == against
    controls = list(groups(rows[is_control], list(dict.fromkeys([of, *by, *settings]))))
    left_out, is_any_paired = [], False
    for labels, treated in groups(rows[~is_control], [*by, of]):
        candidates = controls
        for name in (name for name in by if name not in settings):
            candidates = _having(candidates, name, labels[name])
        matching = _of_same_recipe((labels, treated), candidates, settings, against)
        treated, control = _shared(treated, pd.concat([part for _, part in matching] or [treated[:0]]))
        if len(control):
            is_any_paired = True
            yield labels, treated, control
        else:
            left_out.append(_named(labels))
    if not is_any_paired:
        found = ", ".join(map(repr, rows[of].unique().tolist())) or "no rows"
        raise NothingToCompare(f"Nothing can be compared with {against!r}, on the same questions: {of!r} has {found}")
    if left_out:
        more = f" and {len(left_out) - 1} more" if left_out[1:] else ""
        say(f"Left out, as no rows of {against!r} match them: {left_out[0]}{more}")


def _varied_settings(rows: pd.DataFrame, by: Sequence[str], of: str) -> list[str]:
    """The columns in which the runs' recipes differ. Those that a pair must share come first."""
    if of not in LABELS and not is_of_run(of):
        return []  # a column of the user's own making may stand for any setting, as "long" does for `train_size`
    names = [name for name in rows if is_of_run(name) and name != of and (name != "model" or name not in by)]
    varied = [name for name in names if rows[name].nunique(dropna=False) > 1]
    return sorted(varied, key=lambda name: name.startswith(_MAY_DIFFER))


def _of_same_recipe(group: Group, controls: list[Group], settings: Sequence[str], against: object) -> list[Group]:
    """The controls whose settings are the group's. Where a setting may differ, equal ones are still preferred."""
    labels, treated = group
    for name in settings:
        values = treated[name].unique().tolist()
        if len(values) == 1 and (alike := _having(controls, name, values[0])):
            controls = alike
        elif not controls or (name.startswith(_MAY_DIFFER) and against == "none"):
            continue
        elif name.startswith(_MAY_DIFFER) or _is_untrained(treated) or _is_untrained(controls[0][1]):
            controls = [] if name in labels else controls
        elif len(values) > 1:
            raise PerturbQAError(f"The rows of {_named(labels)} differ in {name!r}; add that to `by`")
        else:
            raise PerturbQAError(
                f"The rows of {_named(labels)} have {name}={values[0]}, and no rows of {against!r} share that recipe. "
                f"Add a job of {against!r} that does, or compare the recipes themselves with of={name!r}"
            )
    return controls


def _having(controls: list[Group], name: str, value: object) -> list[Group]:
    if pd.isna(value):
        return [(labels, rows) for labels, rows in controls if pd.isna(labels[name])]
    return [(labels, rows) for labels, rows in controls if labels[name] == value]


def _shared(one: pd.DataFrame, other: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both, cut to the questions and seeds that they share. An untrained model is the same under every seed."""
    key = _ASKED if _is_untrained(one) or _is_untrained(other) else _ASKED_OF_SEED
    return one[one[key].isin(other[key])], other[other[key].isin(one[key])]


def _is_untrained(rows: pd.DataFrame) -> bool:
    """A job's label may hide its condition, but not that it has no training examples."""
    return (rows["condition"] == UNTRAINED).all() or ("train_size" in rows and (rows["train_size"] == 0).all())


def _named(labels: Labels) -> str:
    return ", ".join(map(str, labels.values()))
