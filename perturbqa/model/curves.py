"""What a step measures, and the curves that a run makes of it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from accelerate import Accelerator
from torch import Tensor

from perturbqa.model.batching import send
from perturbqa.model.losses import objective
from perturbqa.model.steps import Step
from perturbqa.model.terms import CLEAN_TERM, Penalty

Number = TypeVar("Number", int, float)

Values = dict[str, float | None]
"""One step's point on each curve. It is None where the step had no window for a term."""


@dataclass
class History:
    """One value for each step in each curve, and totals over the run."""

    curves: dict[str, list[float | None]] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    seconds: float = 0.0

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        return len(self.curves.get("loss", ()))

    def add(self, values: Values, counts: Counter[str], seconds: float) -> None:
        """Append one step."""
        for name, value in values.items():
            self.curves.setdefault(name, []).append(value)
        for name, count in counts.items():
            self.counts[name] = self.counts.get(name, 0) + count
        self.seconds += seconds


class Tally:
    """What one step measures, over all processes. It stays on the device until `values` is asked for."""

    def __init__(self, step: Step, accelerator: Accelerator) -> None:
        self._accelerator = accelerator
        device = accelerator.device
        term_count = len(step.expected_rows)

        rows = Counter(row.term for row in step.rows)
        self._row_counts = self._totals([rows[term] for term in range(term_count)])
        self._divisors = send(torch.tensor(self._row_counts).clamp(min=1)[:, None], device)
        total_counts = self._totals(list(step.counts.values()))
        self.counts = Counter(dict(zip(step.counts, total_counts, strict=True)))

        # The loss divides by the expected number of rows, which keeps its gradient right on average. An empty term
        # sums to 0, and may be divided by anything.
        sizes = [size or 1.0 for size in self._totals(step.expected_rows)]
        self.term_sizes = send(torch.tensor(sizes), device)
        self.means = torch.zeros(term_count, 2, device=device)  # for each term: its value in Eq. 5, and its entropy
        self.gradient_norm = torch.zeros(())

    def clear(self) -> None:
        """Forget the batches so far."""
        self.means.zero_()

    def add(self, terms: Tensor, measures: Tensor) -> None:
        """Add a batch. `terms` numbers each window's term, and `measures` holds its value in Eq. 5 and its entropy."""
        term_sums = torch.zeros_like(self.means).index_add(0, terms, measures)
        self.means += term_sums / self._divisors

    def join_processes(self) -> None:
        """Add the batches of the other processes. Each of them must call this, after its last batch."""
        self.means = self._accelerator.reduce(self.means, "sum")

    def values(self, lambdas: Mapping[str, float], penalty: Penalty | None) -> Values:
        """Read the step's point on each curve from the device."""
        term_means, entropies = self.means.T.tolist()

        def if_measured(term: int, value: float) -> float | None:
            return value if self._row_counts[term] else None

        values = {"cross_entropy": if_measured(CLEAN_TERM, term_means[CLEAN_TERM])}
        for term, name in enumerate(lambdas, start=1):
            values[f"entropy/{name}"] = if_measured(term, entropies[term])
            if penalty:
                values[f"penalty/{name}"] = if_measured(term, -term_means[term])
        weights = torch.tensor(list(lambdas.values()), dtype=torch.float32)
        values["loss"] = objective(torch.tensor(term_means), weights).item()
        return values

    def _totals(self, values: list[Number]) -> list[Number]:
        """Each value's sum over all processes."""
        if self._accelerator.num_processes == 1:
            return values
        return self._accelerator.reduce(torch.tensor(values, device=self._accelerator.device), "sum").tolist()
