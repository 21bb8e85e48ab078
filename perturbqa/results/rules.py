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
from perturbqa.results.estimation import changes_if_any, estimates, gain, summary
from perturbqa.results.grouping import QUESTION, numbered
from perturbqa.results.learning import learnt, learnt_draws
from perturbqa.results.paper import READERS, rows_of_tables, untreated
from perturbqa.results.pooled import judged_rows
from perturbqa.study.job import UNTRAINED
from perturbqa.study.search import LEARNT
from perturbqa.study.study import Study

HOLDS, FAILS, OPEN, NOT_TESTED = "holds", "does not hold", "inconclusive", "not tested"
_CORRECTED_DRAWS = 20_000  # a corrected interval ends far out in the tails
_BERTS = ("bert-base-uncased", "bert-base-cased", "paper's BERT")
_ROBERTAS = ("roberta-base", "paper's RoBERTa")
_COLUMNS = ["model", "claim", "case", "value", "low", "high", "verdict"]


def judge(low: float, high: float, meets: Callable[[float, float], bool], bound: float) -> str:
    """A claim holds if its whole interval meets the rule, and does not hold if none of it does."""
    ends = [meets(end, bound) for end in (low, high)]
    return HOLDS if all(ends) else OPEN if any(ends) or np.isnan(low) else FAILS


class Evidence:
    """One model's rows. Each rule gives a row for each case, or none if untested."""

    def __init__(self, rows: pd.DataFrame, has_intervals: bool) -> None:
        self.model, self._has_intervals = rows["model"].iloc[0], has_intervals
        used = [name for name in ("data", "test", "kind", "f1", "entropy") if name in rows]
        self._rows = numbered(rows[rows["condition"] != UNTRAINED], used, lean=True)

    def ood(self) -> pd.DataFrame:
        return self._judged(gain(self._rows.query("kind == 'foreign'"), "f1", "all"), operator.lt, 1)

    def adversarial(self) -> pd.DataFrame:
        return self._judged(gain(self._rows.query("kind == 'adversarial'"), "f1", "all"), operator.lt, 1)

    def degraded(self) -> pd.DataFrame:
        """One comparison that holds is enough, and the claim fails only if all do. The largest loss stands for them."""
        rows = self._rows.query("kind in ['foreign', 'adversarial']")
        pairs = len(rows.query("condition != 'none'").drop_duplicates(["condition", "test"]))
        found = changes_if_any(rows, "f1", draws=_CORRECTED_DRAWS, comparisons=pairs)
        found["case"] = [f"{row.condition} on {row.test}" for row in found.itertuples()]
        found = self._judged(found, operator.lt, 0)
        return found.assign(rank=found["verdict"].map([HOLDS, OPEN, FAILS].index)).sort_values(["rank", "value"])[:1]

    def humans(self) -> pd.DataFrame:
        rows = self._dev.query("condition == 'none' and data == 'squad_dev' and view != 'clean'")
        people = untreated("f1")[READERS["human"]]
        rows = rows.assign(lead=rows["f1"] - people[rows["view"]].to_numpy(), case=rows["view"])
        return self._judged(estimates(rows, "lead", ["case"]), operator.gt, 0)

    def seen(self) -> pd.DataFrame:
        return self._judged(self._learnt.query("condition == case"), operator.gt, LEARNT)

    def unseen(self) -> pd.DataFrame:
        rows = self._perturbed_too.query("condition != 'all'")
        everyones = rows.groupby("seed")["condition"].transform("nunique") == 1 + len(PAPER)
        shares = [joined(share) for seen, view, share, _ in learnt_draws(rows[everyones]) if seen != view]
        found = [summary(np.sum(np.array(shares) <= LEARNT, axis=0), rows)] if shares else []
        return self._judged(pd.DataFrame(found), operator.ge, len(shares) / 2)

    def all(self) -> pd.DataFrame:
        return self._judged(self._learnt.query("condition == 'all'"), operator.gt, LEARNT)

    def clean(self) -> pd.DataFrame:
        return self._judged(gain(self._dev.query("view == 'clean'"), "f1", "all"), operator.gt, -1)

    def encoder(self) -> pd.DataFrame:
        share = self._learnt.query("condition == case == 'shuf_sent'")
        return self._judged(share, operator.le if Path(self.model).name in _BERTS else operator.gt, LEARNT)

    @cached_property
    def _dev(self) -> pd.DataFrame:
        """The paper's conditions and views alone: its claims say nothing of a user's."""
        rows = self._rows.query("kind == 'familiar'")
        return rows[rows["condition"].isin(["none", "all", *PAPER]) & rows["view"].isin(["clean", *PAPER])]

    @cached_property
    def _perturbed_too(self) -> pd.DataFrame:
        """Doubt is measured against the same questions, clean. So those that were asked only clean are left out."""
        rows = self._dev
        return rows[rows[QUESTION].isin(rows.loc[rows["view"] != "clean", QUESTION])]

    @cached_property
    def _learnt(self) -> pd.DataFrame:
        return learnt(self._perturbed_too).rename(columns={"view": "case"})

    def _judged(self, found: pd.DataFrame, meets: Callable[[float, float], bool], bound: float) -> pd.DataFrame:
        found = found.reindex(columns=_COLUMNS)
        ends = found[["low", "high"] if self._has_intervals else ["value", "value"]].to_numpy()
        return found.assign(verdict=[judge(low, high, meets, bound) for low, high in ends])


CLAIMS = ("ood", "adversarial", "degraded", "humans", "seen", "unseen", "all", "clean", "encoder")


def claims(rows: pd.DataFrame | Study, names: Sequence[str] = CLAIMS) -> pd.DataFrame:
    """For each model and claim, and each `case` of a claim that has several: its number, interval and verdict."""
    return _verdicts(judged_rows(rows), names, has_intervals=True)


def paper_claims(names: Sequence[str] = CLAIMS) -> pd.DataFrame:
    """The same rules on the paper's tables, which give no intervals."""
    return _verdicts(rows_of_tables([3, 4, 5, 6]), names, has_intervals=False)


def _verdicts(rows: pd.DataFrame, names: Sequence[str], has_intervals: bool) -> pd.DataFrame:
    models = [Evidence(own, has_intervals) for _, own in rows.groupby("model", sort=False)]
    found = []
    for name in names:
        if name not in CLAIMS:
            raise PerturbQAError(f"Unknown claim {name!r}; {suggestion(str(name), CLAIMS)}")
        for evidence in models:
            cases = getattr(evidence, name)().to_dict("records") or [{"verdict": NOT_TESTED}]
            found += [case | {"model": evidence.model, "claim": name} for case in cases]
    table = pd.DataFrame(found, columns=_COLUMNS).astype({"case": object}).fillna({"case": ""})
    # The last claim compares two encoders. Any other model, or one of them alone, gets its number and no verdict.
    is_last, short = table["claim"] == "encoder", table["model"].map(lambda model: Path(model).name)
    has_both = all((is_last & short.isin(kind) & table["value"].notna()).any() for kind in (_BERTS, _ROBERTAS))
    table.loc[is_last & ~(short.isin([*_BERTS, *_ROBERTAS]) & has_both), "verdict"] = NOT_TESTED
    return table
