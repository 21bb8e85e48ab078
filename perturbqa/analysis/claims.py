from collections.abc import Callable
from dataclasses import dataclass

from perturbqa.analysis.evidence import Evidence, NotTested
from perturbqa.display.verdicts import STATEMENTS
from perturbqa.intervals import Interval
from perturbqa.results import rules
from perturbqa.results.rules import FAILS, HOLDS, LEARNT, OPEN

__all__ = ["CLAIMS", "FAILS", "HOLDS", "LEARNT", "OPEN", "Claim", "Finding", "judge"]


@dataclass(frozen=True)
class Finding:
    label: str
    interval: Interval
    verdict: str


@dataclass(frozen=True)
class Claim:
    name: str
    statement: str
    paper_table: str

    def findings(self, evidence: Evidence) -> list[Finding]:
        found = getattr(evidence.rules, self.name)().astype({"case": object}).fillna({"case": ""})
        if found.empty:
            raise NotTested(f"needs the conditions and test sets of {self.paper_table}")
        return [Finding(row.case, Interval(row.value, row.low, row.high), row.verdict) for row in found.itertuples()]


def judge(interval: Interval, meets: Callable[[float, float], bool], bound: float, label: str = "") -> Finding:
    return Finding(label, interval, rules.judge(interval.low, interval.high, meets, bound))


CLAIMS = {name: Claim(name, statement, table) for name, (statement, _, table) in STATEMENTS.items()}
