"""The public functions that take examples, for whichever form a user holds them in.

The library itself knows only `Example`s. A `Dataset`, a DataFrame or a list of SQuAD-style rows is converted here.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeGuard

from perturbqa import metrics
from perturbqa.data.choices import chosen_options
from perturbqa.data.columns import columns_of
from perturbqa.data.example import Example
from perturbqa.data.frames import all_rows, as_columns, frame_kind, plain, with_cells
from perturbqa.data.readers import read
from perturbqa.data.rows import example_of, row_columns
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest
from perturbqa.perturbations.language import Language
from perturbqa.perturbations.natural import Guesser
from perturbqa.perturbations.paper import KeepAnswer
from perturbqa.perturbations.perturbed import Perturbed
from perturbqa.perturbations.registry import OPTION_CONTROLS, PERTURBATIONS
from perturbqa.perturbations.rows import changed_cells
from perturbqa.perturbations.view import REPEATABILITY_TRIES, View
from perturbqa.progress import say

if TYPE_CHECKING:
    from datasets import Dataset
    from pandas import DataFrame

    from perturbqa.model.curves import History
    from perturbqa.model.prediction import Prediction
    from perturbqa.model.reader import Reader

Row: TypeAlias = Mapping[str, Any]
Data: TypeAlias = "Sequence[Example] | Sequence[Row] | Row | Dataset | DataFrame"
"""A mapping is one row, or else a batch of them as `Dataset` slices it: a list under each name."""


class _Table(NamedTuple):
    """A user's rows, with an example for each."""

    rows: list[dict[str, Any]]
    columns: dict[str, str]  # the rows' name for each of our columns
    examples: list[Example]


def perturb(
    example: "Example | Data",
    name: str,
    seed: int = 0,
    *,
    keep_answer: KeepAnswer = True,
    spacing: str = "natural",
    language: str = "en",
    function_words: Sequence[str] = (),
    others: Data = (),
    mlm: Guesser | None = None,
) -> Any:
    """Apply a perturbation by name. An `Example` gives a `Perturbed`, and a list of them a list.

    A row, a batch, a list of rows, a DataFrame or a `Dataset` gives the same again, with the answers' offsets moved.
    An offset is -1 where its answer did not survive verbatim.

    `others` are the examples of the same file, for a perturbation that draws on them; a whole set draws on itself.
    `mlm` is the model for `mlm_question`.
    """
    plugins = tuple(PERTURBATIONS.by_plugin)  # with no study to say which count, all that were loaded do
    view = View(name, keep_answer, spacing, Language.of(language, function_words), plugins, mlm=mlm)

    def apply(examples: Sequence[Example], is_whole_set: bool) -> Iterator[Perturbed]:
        drawn_on = each_example(others)
        if not drawn_on and is_whole_set:
            drawn_on = examples
        drawing_view = view.drawing_on(drawn_on)
        # No example is tried more than once, since a training loop would pay for that on every call.
        drawing_view.require_repeatable(examples, tries=min(len(examples), REPEATABILITY_TRIES))
        drawing_view.prepare(examples, seed)
        return (drawing_view(original, seed) for original in examples)

    if isinstance(example, Example):
        return next(apply([example], is_whole_set=False))
    if _are_examples(example):
        return list(apply(example, is_whole_set=True))
    if name in OPTION_CONTROLS:
        raise PerturbQAError(f"{name} needs the options as `read` gives them: perturb read(data).examples")
    table = _as_table(example)
    results = apply(table.examples, is_whole_set=not _is_row_or_batch(example))
    changes = [changed_cells(row, table.columns, result) for row, result in zip(table.rows, results, strict=True)]
    return _with_changes(example, changes)


def score(examples: Data, predictions: Mapping[Any, str], adversarial: bool = False) -> metrics.Score:
    """Score answer strings by question id. A question without a prediction scores 0.

    Where a question has options, the prediction is an option's text or letter, and is either right or wrong.
    Rows are read as a file is, so those without an answer are left out, with a note.
    """
    by_id = {str(question_id): answer for question_id, answer in predictions.items()}  # a Dataset's may be numbers
    answered = answered_examples(examples)
    return metrics.score(answered, by_id | chosen_options(answered, by_id), adversarial)


def train(
    reader: "Reader",
    examples: Data,
    lambdas: Mapping[str, float],
    seed: int = 0,
    checkpoint_folder: Path | None = None,
    log_folder: Path = Path("out", "logs"),
) -> "History":
    """Minimize Eq. 5 in place, with one entropy term for each name in `lambdas`."""
    from perturbqa.runs import by_name

    return by_name.train(reader, training_examples(examples), lambdas, seed, checkpoint_folder, log_folder)


def predict(reader: "Reader", examples: Data) -> Iterator["Prediction"]:
    """Yield one prediction for each example or row, in order. Rows need no answers."""
    from perturbqa.model import prediction

    return prediction.predict(reader, each_example(examples))


def each_example(data: Data) -> Sequence[Example]:
    """Make one example for each row, whether it has an answer or not."""
    return data if _are_examples(data) else _as_table(data).examples


def answered_examples(data: Data) -> Sequence[Example]:
    """Read the rows as `read` reads a file, and say what was repaired or skipped."""
    if _are_examples(data):
        return data
    reading = read(data if frame_kind(data) else _rows(data))
    for note in reading.notes():
        say(f"The {_title(data)}: {note}")
    return reading.examples


def training_examples(data: Data) -> Sequence[Example]:
    """Read the rows, and keep those whose answer has a place in the context."""
    if _are_examples(data):
        return data
    located = [example for example in answered_examples(data) if example.spans]
    if not located:
        raise PerturbQAError(f"The {_title(data)}: no answer has a place in its context to train on")
    return located


def _are_examples(data: object) -> TypeGuard[Sequence[Example]]:
    return isinstance(data, Sequence) and not isinstance(data, str) and (not data or isinstance(data[0], Example))


def _is_row_or_batch(data: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever has a Series has imported it
    return isinstance(data, Mapping) or bool(pandas and isinstance(data, pandas.Series))


def _is_batch(row_or_batch: Any) -> bool:
    """Whether it holds a list of questions, and not one."""
    column = columns_of(tuple(row_or_batch.keys())).get("question")
    return column is not None and isinstance(plain(row_or_batch[column]), list)


def _rows(data: Any) -> list[dict[str, Any]]:
    if frame_kind(data):
        return all_rows(data)
    if not _is_row_or_batch(data):
        raise PerturbQAError(
            f"Expected Examples, a Dataset, a DataFrame or SQuAD-style rows, not a {type(data).__name__}; "
            "`read` gives the examples of a file"
        )
    cells = plain(dict(data))
    if not _is_batch(data):
        return [cells]
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def _as_table(data: Data) -> _Table:
    rows = _rows(data)
    source = f"the {_title(data)}"
    columns = row_columns(rows, source) if rows else {}
    examples = []
    for number, row in enumerate(rows, start=1):
        # Randomness follows from the id, so a row without one needs a default. Its number will do only in a whole set.
        if _is_row_or_batch(data):
            default_id = digest([row[columns["question"]], row[columns["context"]]])
        else:
            default_id = f"row{number}"
        examples.append(example_of(row, columns, f"{source}, row {number}", default_id))
    return _Table(rows, columns, examples)


def _with_changes(data: Any, changes: list[dict[str, Any]]) -> Any:
    """A copy of the data in the same form, with these cells of each row replaced."""
    if frame_kind(data):
        return with_cells(data, changes)
    if _is_batch(data):
        return dict(data) | as_columns(changes, _rows(data))
    changed = dict(data) | changes[0]
    if isinstance(data, Mapping):
        return changed
    return type(data)(changed, name=data.name)  # a Series


def _title(data: Data) -> str:
    return frame_kind(data) or "rows"
