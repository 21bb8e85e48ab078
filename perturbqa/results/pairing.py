"""Which rows a change subtracts from which: those of the same recipe, seed and question."""

from collections.abc import Iterator, Sequence

import pandas as pd

from perturbqa.errors import PerturbQAError
from perturbqa.progress import say
from perturbqa.results.grouping import QUESTION, Labels, groups, is_run_setting
from perturbqa.study.job import UNTRAINED
from perturbqa.study.rows import LABELS

# Two runs may differ in these settings: they shape only the entropy terms, the choice of questions, or no result.
_MAY_DIFFER = (
    *("lambda", "entropy_share", "penalty", "terms_of_all", "spacing", "keep_answer"),
    *("language", "function_words", "mlm_model"),
    *("eval_size", "ood_size", "adversarial_size", "search_size"),
    *("token_budget", "checkpoint_minutes", "checkpoint_steps", "report_to"),
)
# The columns that `_with_pairing_keys` adds: a number for what a row was asked, and one for that and its seed.
_ASKED = "_asked"
_ASKED_OF_SEED = "_asked_of_seed"

Group = tuple[Labels, pd.DataFrame]


class NothingToCompare(PerturbQAError):
    """The rows lack one side of every comparison."""


def pairs(
    rows: pd.DataFrame, by: Sequence[str], of: str, against: object
) -> Iterator[tuple[Labels, pd.DataFrame, pd.DataFrame]]:
    """Yield each group's labels, its rows and its control's rows, both cut to what they share.

    The rows must be numbered. The controls are those whose column `of` has the value `against`.
    """
    rows = _with_pairing_keys(rows, of)
    settings = _varied_settings(rows, by, of)
    is_control = rows[of] == against
    control_columns = list(dict.fromkeys([of, *by, *settings]))
    controls = list(groups(rows[is_control], control_columns))

    left_out = []
    is_any_paired = False
    for labels, treated in groups(rows[~is_control], [*by, of]):
        candidates = controls
        for name in by:
            if name not in settings:
                candidates = _having(candidates, name, labels[name])
        matching = _of_same_recipe((labels, treated), candidates, settings, against)
        control = pd.concat([control_rows for _, control_rows in matching]) if matching else treated[:0]
        treated, control = _shared(treated, control)
        if len(control):
            is_any_paired = True
            yield labels, treated, control
        else:
            left_out.append(_named(labels))

    if not is_any_paired:
        values = ", ".join(map(repr, rows[of].unique().tolist())) or "no rows"
        raise NothingToCompare(f"Nothing can be compared with {against!r}, on the same questions: {of!r} has {values}")
    if left_out:
        more = f" and {len(left_out) - 1} more" if len(left_out) > 1 else ""
        say(f"Left out, as no rows of {against!r} match them: {left_out[0]}{more}")


def split_by_recipe(rows: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Split one model's rows into parts, each with one `none` and the conditions that share its recipe."""
    settings = _varied_settings(rows, [], "condition")
    is_control = rows["condition"] == "none"
    controls = list(groups(rows[is_control], ["condition", *settings]))
    parts: dict[tuple[int, ...], list[pd.DataFrame]] = {}
    for group in groups(rows[~is_control], ["condition"]):
        matching = [control for _, control in _of_same_recipe(group, controls, settings, "none")]
        _, treated = group
        parts.setdefault(tuple(map(id, matching)), matching).append(treated)
    return map(pd.concat, parts.values())


def _with_pairing_keys(rows: pd.DataFrame, of: str) -> pd.DataFrame:
    """Add the numbers by which rows are paired. Where runs are compared, a pair must have the same view too."""
    compares_runs = of == "condition" or is_run_setting(of)
    asked = [QUESTION, "view"] if compares_runs and "view" in rows else [QUESTION]

    def number_by(columns: list[str]) -> pd.Series:
        return rows.groupby(columns, sort=False, dropna=False).ngroup()

    return rows.assign(**{_ASKED: number_by(asked), _ASKED_OF_SEED: number_by([*asked, "seed"])})


def _varied_settings(rows: pd.DataFrame, by: Sequence[str], of: str) -> list[str]:
    """Return the columns in which the runs' recipes differ. Those that a pair must share come first."""
    if of not in LABELS and not is_run_setting(of):
        return []  # a column that the user made may stand for any setting, as "long" does for `train_size`
    handled = [of, "model"] if "model" in by else [of]
    settings = [name for name in rows if is_run_setting(name) and name not in handled]
    varied = [name for name in settings if rows[name].nunique(dropna=False) > 1]
    return sorted(varied, key=_may_differ)


def _may_differ(setting: str) -> bool:
    return setting.startswith(_MAY_DIFFER)  # a prefix, so that "lambda" covers each `lambda_NAME`


def _of_same_recipe(group: Group, controls: list[Group], settings: Sequence[str], against: object) -> list[Group]:
    """Return the controls that have the group's settings. Where a setting may differ, equal ones are preferred."""
    labels, treated = group
    for name in settings:
        if not controls:
            break
        values = treated[name].unique().tolist()
        if len(values) == 1 and (alike := _having(controls, name, values[0])):
            controls = alike
            continue

        # No control has the group's value of this setting.
        if _may_differ(name) and against == "none":
            continue
        _, first_control = controls[0]
        if _may_differ(name) or _is_untrained(treated) or _is_untrained(first_control):
            if name in labels:  # the caller groups by it, and so wants a control with the same value
                return []
            continue
        if len(values) > 1:
            raise PerturbQAError(f"The rows of {_named(labels)} differ in {name!r}; add that to `by`")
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
    """Cut both to the questions and seeds that they share. An untrained model is the same under every seed."""
    key = _ASKED if _is_untrained(one) or _is_untrained(other) else _ASKED_OF_SEED
    return one[one[key].isin(other[key])], other[other[key].isin(one[key])]


def _is_untrained(rows: pd.DataFrame) -> bool:
    if (rows["condition"] == UNTRAINED).all():
        return True
    # A job's label may hide its condition, but not that it has no training examples.
    return "train_size" in rows and (rows["train_size"] == 0).all()


def _named(labels: Labels) -> str:
    return ", ".join(map(str, labels.values()))
