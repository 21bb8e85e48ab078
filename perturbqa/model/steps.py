"""The order of a run's steps, and the way from a step's examples to its labelled windows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.errors import PerturbQAError
from perturbqa.model.batching import Row
from perturbqa.model.reader import Reader
from perturbqa.model.windows import NO_ANSWER
from perturbqa.perturbations.view import View

Scheduled = tuple[Sequence[Example], int, int]  # a step's examples, its epoch and its number


def schedule(examples: Sequence[Example], config: Config, seed: int) -> list[Scheduled]:
    """Every step of a run. Each epoch has its own order."""
    if not examples:
        raise PerturbQAError("There are no examples to train on")
    if unlabelled := next((example for example in examples if not example.spans), None):
        raise PerturbQAError(f"Question {unlabelled.id!r} has no answer span to train on; leave it out")
    steps: list[Scheduled] = []
    for epoch in range(config.epochs):
        order = Random(f"{seed}/{epoch}").sample(examples, len(examples))
        for first in range(0, len(order), config.batch_size):
            steps.append((order[first : first + config.batch_size], epoch, len(steps)))
    return steps


def require_changes(view: View, examples: Sequence[Example], config: Config, seed: int) -> None:
    """Refuse a perturbation that changes no example in any epoch. Its run would be `none` under another name."""
    if not any(view.show(example, seed, epoch)[1] for epoch in range(config.epochs) for example in examples):
        raise PerturbQAError(
            f"The perturbation {view.name!r} changes none of the {len(examples):,} training examples, so its entropy "
            "term would be empty; mend it, or leave it out of 'perturbations' and 'terms_of_all'"
        )


def must_wait(views: Iterable[View]) -> bool:
    """Whether these views cannot be shown ahead: a user's function or a model may not survive a thread or a fork."""
    return any(view.users_functions or view.mlm for view in views)


def describe_left_out(counts: Mapping[str, int], names: Iterable[str], shown: int) -> str:
    """Say what share of the `shown` examples each entropy term left out, because its perturbation changed nothing."""
    shares = {name: counts[f"unchanged/{name}"] for name in names}
    listed = ", ".join(f"{name} {count / shown:.1%} ({count:,} of {shown:,})" for name, count in shares.items())
    return f"Examples left out of each entropy term, being unchanged: {listed}"


@dataclass(frozen=True)
class Step:
    """One process's part of a step. Term 0 is the cross-entropy, and each perturbation adds one."""

    number: int
    seed: int  # of its dropout
    rows: list[Row]
    expected: list[float]  # how many rows each term has on average, over the draws of `entropy_share`
    counts: dict[str, int]


class Steps:
    """Cuts the steps of one run into labelled windows. `names` are the perturbations of its entropy terms."""

    def __init__(self, reader: Reader, names: Sequence[str], seed: int) -> None:
        self._reader = reader
        self._names = names
        self._seed = seed

    def share_of(self, examples: Sequence[Example]) -> Sequence[Example]:
        """Those of a step's examples that this process trains on."""
        accelerator = self._reader.hardware.accelerator
        return examples[accelerator.process_index :: accelerator.num_processes]

    def cut(self, examples: Sequence[Example], perturbed: Sequence[Sequence[Example]], epoch: int, number: int) -> Step:
        """The step for these examples. `perturbed` holds what each perturbation made of this process's share."""
        reader = self._reader
        clean = self.share_of(examples)
        terms = [clean, *perturbed]
        counts = {"tokens": 0, "answers_in_no_window": 0}
        for name, changed in zip(self._names, perturbed, strict=True):
            counts[f"unchanged/{name}"] = len(clean) - len(changed)
        # What is not drawn is tokenized too. A mean over only the drawn windows would underweigh long passages.
        windows = iter(reader.windows([(example.question, example.context) for shown in terms for example in shown]))
        rows, expected = [], []
        for term, shown in enumerate(terms):
            drawn, chance = self._draw(examples, number, term)
            term_windows = [next(windows) for _ in shown]
            expected.append(chance * sum(map(len, term_windows)))
            for example, its_windows in zip(shown, term_windows, strict=True):
                if example.id not in drawn:
                    continue
                rng = Random(f"{self._seed}/{epoch}/{example.id}/{term}")
                labels = [window.positions(example.spans[0]) if term == 0 else None for window in its_windows]
                counts["answers_in_no_window"] += term == 0 and not any(labels)
                for window, label in zip(its_windows, labels, strict=True):
                    counts["tokens"] += len(window.input_ids)
                    stand_ins = reader.padding.choose(len(window.input_ids), rng)
                    rows.append(Row(window, stand_ins, term, label or NO_ANSWER))
        seed = Random(f"{self._seed}/{number}/{reader.hardware.accelerator.process_index}").getrandbits(63)
        return Step(number, seed, rows, expected, counts)

    def _draw(self, examples: Sequence[Example], number: int, term: int) -> tuple[set[str], float]:
        """The ids that a term sees in this step, the same on every process, and the chance of being among them."""
        ids = list(dict.fromkeys(example.id for example in examples))
        size = max(round(self._reader.config.entropy_share * len(ids)), 1) if term else len(ids)
        return set(Random(f"{self._seed}/{number}/share/{term}").sample(ids, size)), size / len(ids)
