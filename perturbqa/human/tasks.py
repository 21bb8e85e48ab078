"""The tasks of one human study, and how they are drawn."""

import re
from collections.abc import Sequence
from random import Random

from pydantic import BaseModel, ConfigDict, Field

from perturbqa.config import Config
from perturbqa.data.example import Example, Span, group_of
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.view import View

FORMAT_VERSION = 1

# The study's id, then the task's place in a shuffled order. The prefix keeps spreadsheets from reading a number.
TASK_ID = re.compile(r"task_(?P<study>[0-9a-f]{12})_\d{4,}")


class Task(BaseModel):
    """One perturbed question for people to answer, with what is needed to score them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: str
    question: str
    context: str
    view: str
    question_id: str
    gold: tuple[str, ...] = Field(min_length=1)
    changed: bool
    before_spacing: str | None  # the context before `spacing: tokenized` added spaces to it

    def shown(self) -> dict[str, str]:
        """Return all that a person may see of the task."""
        return {"task_id": self.id, "question": self.question, "passage": self.context}

    def answer_text(self, span: Span) -> str:
        """Return the text to score for a span, without the spaces that `spacing: tokenized` added."""
        example = Example(self.question_id, self.question, self.context)
        return Perturbed(example, self.question, self.context, before_spacing=self.before_spacing).answer_text(span)


class Kit(BaseModel):
    """The tasks with their answers, and how they were drawn. Saved, it is the answer key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = FORMAT_VERSION
    study: str
    source: str
    seed: int
    keep_answer: bool
    spacing: str
    views: tuple[str, ...]
    tasks: tuple[Task, ...] = Field(min_length=1)


def draw_kit(examples: Sequence[Example], source: str, config: Config, per_perturbation: int, seed: int) -> Kit:
    """Draw `per_perturbation` questions for each of the config's perturbations, no question twice."""
    _require_whole_number("tasks per perturbation", per_perturbation, least=1)
    _require_whole_number("seed", seed, least=0)
    views = [config.view(name).drawing_on(examples) for name in config.perturbations]
    rng = Random(f"human/{seed}")
    candidates = _candidates(examples, rng)
    needed = per_perturbation * len(views)
    if len(candidates) < needed:
        raise PerturbQAError(
            f"{source}: {len(views)} perturbations of {per_perturbation} tasks need {needed} different questions, "
            f"but it has {len(candidates)}, enough for {len(candidates) // len(views)} per perturbation"
        )
    pairs = list(zip(candidates[:needed], views * per_perturbation, strict=True))
    rng.shuffle(pairs)  # so that a task's place says nothing about its perturbation
    for view in views:
        view.prepare([example for example, drawn_view in pairs if drawn_view is view], seed)
    # A task's id holds the study's, which in turn is a digest of the tasks.
    unnamed = [_task_without_id(example, view, seed) for example, view in pairs]
    study = digest([task.model_dump() for task in unnamed])
    tasks = (
        task.model_copy(update={"id": f"task_{study}_{number:04}"}) for number, task in enumerate(unnamed, start=1)
    )
    settings = config.select("keep_answer", "spacing")
    return Kit(study=study, source=source, seed=seed, views=config.perturbations, tasks=tuple(tasks), **settings)


def _require_whole_number(name: str, value: object, least: int) -> None:
    if type(value) is not int or value < least:
        raise PerturbQAError(f"The {name} should be a whole number from {least} up, not {value!r}")


def _candidates(examples: Sequence[Example], rng: Random) -> list[Example]:
    """Different questions in random order, those with a new passage first: a passage read before is a hint."""
    shuffled = sorted(examples, key=lambda example: example.id)
    rng.shuffle(shuffled)
    asked: set[tuple[str, str]] = set()
    passages: set[str] = set()
    with_new_passage: list[Example] = []
    with_seen_passage: list[Example] = []
    for example in shuffled:
        # SQuAD repeats some questions under a second id, and adversarial variants all repeat theirs.
        wording = " ".join(example.question.casefold().split())
        identities = {(wording, example.context), (wording, group_of(example.id))}
        if asked.isdisjoint(identities):
            if example.context in passages:
                with_seen_passage.append(example)
            else:
                with_new_passage.append(example)
            passages.add(example.context)
        asked |= identities
    return with_new_passage + with_seen_passage


def _task_without_id(example: Example, view: View, seed: int) -> Task:
    perturbed, changed = view.show(example, seed)
    return Task(
        id="",
        question=perturbed.question,
        context=perturbed.context,
        view=view.name,
        question_id=example.id,
        gold=example.answers,
        changed=changed,
        before_spacing=perturbed.before_spacing,
    )
