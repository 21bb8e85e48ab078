"""The paper's claims, each with the rule that judges it. The rules were fixed before the runs."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.intervals import joined
from perturbqa.perturbations.registry import PAPER
from perturbqa.results.estimation import changes_if_any, estimate_of, estimates, gain
from perturbqa.results.grouping import QUESTION, narrowed
from perturbqa.results.learning import learnt, learnt_draws
from perturbqa.results.paper import READERS, rows_of_tables, untreated
from perturbqa.results.pooled import judged_rows
from perturbqa.study.job import UNTRAINED
from perturbqa.study.search import LEARNT
from perturbqa.study.study import Study

HOLDS = "holds"
FAILS = "does not hold"
OPEN = "inconclusive"
NOT_TESTED = "not tested"
VERDICT_COLUMNS = ["model", "claim", "case", "value", "low", "high", "verdict"]

_CORRECTED_DRAWS = 20_000  # a corrected interval ends far out in the tails
_BERTS = ("bert-base-uncased", "bert-base-cased", "paper's BERT")
_ROBERTAS = ("roberta-base", "paper's RoBERTa")


def judge(low: float, high: float, meets: Callable[[float, float], bool], bound: float) -> str:
    """A claim holds if its whole interval meets the rule, and does not hold if none of it does."""
    ends_meet = [meets(low, bound), meets(high, bound)]
    if all(ends_meet):
        return HOLDS
    if any(ends_meet) or np.isnan(low):  # NaN: there is no interval
        return OPEN
    return FAILS


class Evidence:
    """One model's rows, with a method for each claim. It returns a row for each case, or none if that is untested.

    Without `has_intervals`, as for the paper's tables, a claim is judged by its value alone.
    """

    def __init__(self, rows: pd.DataFrame, has_intervals: bool) -> None:
        self.model = rows["model"].iloc[0]
        self._has_intervals = has_intervals
        columns = [name for name in ("data", "test", "kind", "f1", "entropy") if name in rows]
        self._rows = narrowed(rows[rows["condition"] != UNTRAINED], columns)

    def ood(self) -> pd.DataFrame:
        """Judge that `all` gains less than a point of F1 in other domains."""
        return self._judged(gain(self._rows.query("kind == 'foreign'"), "f1", "all"), operator.lt, 1)

    def adversarial(self) -> pd.DataFrame:
        """Judge that `all` gains less than a point of F1 on the adversarial sets."""
        return self._judged(gain(self._rows.query("kind == 'adversarial'"), "f1", "all"), operator.lt, 1)

    def degraded(self) -> pd.DataFrame:
        """Judge that some condition lowers F1 on some set.

        One such comparison is enough, so this returns the one with the strongest verdict, and then the largest loss.
        """
        rows = self._rows.query("kind in ['foreign', 'adversarial']")
        comparisons = len(rows.query("condition != 'none'").drop_duplicates(["condition", "test"]))
        f1_changes = changes_if_any(rows, "f1", draws=_CORRECTED_DRAWS, comparisons=comparisons)
        f1_changes["case"] = [f"{row.condition} on {row.test}" for row in f1_changes.itertuples()]
        cases = self._judged(f1_changes, operator.lt, 0)
        strongest_first = [HOLDS, OPEN, FAILS]
        cases["rank"] = cases["verdict"].map(strongest_first.index)
        return cases.sort_values(["rank", "value"]).head(1)

    def humans(self) -> pd.DataFrame:
        """Judge, for each perturbation, that `none` has a higher F1 than the paper's people."""
        rows = self._dev.query("condition == 'none' and data == 'squad_dev' and view != 'clean'")
        human_f1 = untreated("f1")[READERS["human"]]
        rows = rows.assign(lead=rows["f1"] - human_f1[rows["view"]].to_numpy(), case=rows["view"])
        return self._judged(estimates(rows, "lead", ["case"]), operator.gt, 0)

    def seen(self) -> pd.DataFrame:
        """Judge, for each perturbation, that a model trained on it has learnt it."""
        return self._judged(self._learnt.query("condition == case"), operator.gt, LEARNT)

    def unseen(self) -> pd.DataFrame:
        """Judge that at least half of the pairs of a trained and another perturbation are not learnt."""
        rows = self._perturbed_too.query("condition != 'all'")
        seed_has_every_condition = rows.groupby("seed")["condition"].transform("nunique") == len(["none", *PAPER])
        cells = learnt_draws(rows[seed_has_every_condition])
        percents = [joined(cell.percent) for cell in cells if cell.condition != cell.view]
        estimated = []
        if percents:
            not_learnt = np.sum(np.array(percents) <= LEARNT, axis=0)  # the count of pairs, and then its draws
            estimated.append(estimate_of(not_learnt, rows))
        return self._judged(pd.DataFrame(estimated), operator.ge, len(percents) / 2)

    def all(self) -> pd.DataFrame:
        """Judge, for each perturbation, that `all` has learnt it."""
        return self._judged(self._learnt.query("condition == 'all'"), operator.gt, LEARNT)

    def clean(self) -> pd.DataFrame:
        """Judge that `all` loses less than a point of F1 on intact questions."""
        return self._judged(gain(self._dev.query("view == 'clean'"), "f1", "all"), operator.gt, -1)

    def encoder(self) -> pd.DataFrame:
        """Judge that a BERT does not learn shuffled sentences, or that another model does."""
        meets = operator.le if Path(self.model).name in _BERTS else operator.gt
        return self._judged(self._learnt.query("condition == case == 'shuf_sent'"), meets, LEARNT)

    @cached_property
    def _dev(self) -> pd.DataFrame:
        """The dev set's rows, in the paper's conditions and views alone: its claims say nothing of a user's."""
        rows = self._rows.query("kind == 'familiar'")
        return rows[rows["condition"].isin(["none", "all", *PAPER]) & rows["view"].isin(["clean", *PAPER])]

    @cached_property
    def _perturbed_too(self) -> pd.DataFrame:
        """The dev questions that were also asked perturbed. Doubt is measured against the same questions, clean."""
        rows = self._dev
        perturbed_questions = rows.loc[rows["view"] != "clean", QUESTION]
        return rows[rows[QUESTION].isin(perturbed_questions)]

    @cached_property
    def _learnt(self) -> pd.DataFrame:
        return learnt(self._perturbed_too).rename(columns={"view": "case"})

    def _judged(self, estimated: pd.DataFrame, meets: Callable[[float, float], bool], bound: float) -> pd.DataFrame:
        cases = estimated.reindex(columns=VERDICT_COLUMNS)
        ends = ["low", "high"] if self._has_intervals else ["value", "value"]
        return cases.assign(verdict=[judge(low, high, meets, bound) for low, high in cases[ends].to_numpy()])


# Each is a method of `Evidence`.
CLAIMS = ("ood", "adversarial", "degraded", "humans", "seen", "unseen", "all", "clean", "encoder")


def claims(rows: pd.DataFrame | Study, names: Sequence[str] = CLAIMS) -> pd.DataFrame:
    """Return the number, interval and verdict of each claim, for each model and each `case` that the claim has."""
    return _verdicts(judged_rows(rows), names, has_intervals=True)


def paper_claims(names: Sequence[str] = CLAIMS) -> pd.DataFrame:
    """Apply the rules of `claims` to the paper's tables, which give no intervals."""
    return _verdicts(rows_of_tables([3, 4, 5, 6]), names, has_intervals=False)


def _verdicts(rows: pd.DataFrame, names: Sequence[str], has_intervals: bool) -> pd.DataFrame:
    by_model = [Evidence(model_rows, has_intervals) for _, model_rows in rows.groupby("model", sort=False)]
    lines = []
    for name in names:
        if name not in CLAIMS:
            raise PerturbQAError(f"Unknown claim {name!r}; {suggestion(str(name), CLAIMS)}")
        for evidence in by_model:
            rule = getattr(evidence, name)
            cases = rule().to_dict("records") or [{"verdict": NOT_TESTED}]
            lines += [case | {"model": evidence.model, "claim": name} for case in cases]
    table = pd.DataFrame(lines, columns=VERDICT_COLUMNS).astype({"case": object}).fillna({"case": ""})
    table.loc[_lacks_other_encoder(table), "verdict"] = NOT_TESTED
    return table


def _lacks_other_encoder(table: pd.DataFrame) -> pd.Series:
    """Mark the rows of the claim `encoder` that keep their number but get no verdict.

    The claim compares BERT with RoBERTa, so it says nothing of any other model, or of one of the two alone.
    """
    is_encoder_claim = table["claim"] == "encoder"
    model_names = table["model"].map(lambda model: Path(model).name)
    measured = model_names[is_encoder_claim & table["value"].notna()]
    if measured.isin(_BERTS).any() and measured.isin(_ROBERTAS).any():
        return is_encoder_claim & ~model_names.isin([*_BERTS, *_ROBERTAS])
    return is_encoder_claim
