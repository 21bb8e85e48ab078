"""Look up the perturbations and the penalty that the settings name, and hand them to the core's loop."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.model import training
from perturbqa.model.curves import History
from perturbqa.model.reader import Reader
from perturbqa.model.terms import EntropyTerm
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.view import View
from perturbqa.runs.checkpoints import CheckpointFolder
from perturbqa.runs.identity import RunIdentity
from perturbqa.runs.trackers import Trackers


def train(
    reader: Reader,
    examples: Sequence[Example],
    lambdas: Mapping[str, float],
    seed: int = 0,
    checkpoint_folder: Path | None = None,
    log_folder: Path = Path("out", "logs"),
) -> History:
    """Train the reader's model to minimize Eq. 5, with one entropy term for each name in `lambdas`."""
    config = Config.of(reader.config)
    terms = entropy_terms(config, lambdas, examples)
    run = RunIdentity(reader, config, examples, lambdas, seed)
    checkpointer = CheckpointFolder(Path(checkpoint_folder), run) if checkpoint_folder else None
    with ExitStack() as stack:
        tracker = stack.enter_context(closing(Trackers(log_folder, run))) if config.report_to else None
        return training.train(
            reader, examples, terms, seed, penalty=config.users_penalty, checkpointer=checkpointer, tracker=tracker
        )


def trainer_for(
    reader: Reader, lambdas: Mapping[str, float], seed: int, others: Sequence[Example] = ()
) -> training.Trainer:
    """Make a `Trainer` for taking single steps. `others` are the examples that a perturbation may draw on."""
    config = Config.of(reader.config)
    return training.Trainer(reader, entropy_terms(config, lambdas, others), seed, config.users_penalty)


def entropy_terms(config: Config, lambdas: Mapping[str, float], others: Sequence[Example]) -> list[EntropyTerm]:
    """Make a term for each name in `lambdas`. `others` are the examples that a perturbation may draw on."""
    return [_entropy_term(config.view(name).drawing_on(others), weight) for name, weight in lambdas.items()]


def _entropy_term(view: View, weight: float) -> EntropyTerm:
    def perturbation(example: Example, rng: Random) -> Perturbed:
        perturbed, changed = view.show_with(example, rng)
        # The setting `spacing` alters every text, so the view must say whether the perturbation itself did anything.
        return perturbed if changed else Perturbed.unchanged(example)

    return EntropyTerm(
        perturbation,
        weight,
        view.name,
        keeps_unchanged=view.is_intact,
        runs_ahead=view.runs_ahead,
        prefetch=view.prepare,
    )
