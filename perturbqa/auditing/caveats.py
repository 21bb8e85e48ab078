"""Warnings about a model or its data that would make an audit's numbers mislead."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from perturbqa.auditing.measures import abstentions
from perturbqa.data.example import Example, subsample
from perturbqa.data.values import printable
from perturbqa.privacy import without_folder
from perturbqa.study.datasets import count_shared, shared_note
from perturbqa.study.records import ReplyRows, Rows
from perturbqa.study.study import Study

NO_EVIDENCE = "The data is a small, model-written sample, so these numbers are not evidence."

_GUESSING_CONFIDENCE = 0.01
_IDS_NAMED = 3
_CUT = "inputs were longer than the model takes, so their passages lost their ends"
_UNFINISHED = "answers had not ended after max_answer_length tokens, and are scored as far as they got"
_NO_OPTION = "answers name no option, and count as wrong"


def guessing(clean: Rows) -> Iterator[str]:
    """Yield a warning if a model that marks its answer has next to no confidence on the clean questions."""
    if np.maximum(clean.confidence, clean.first_position).mean() < _GUESSING_CONFIDENCE:
        yield (
            "The model is all but guessing on the clean questions. Its QA head may have been saved before it was "
            "trained. Do not read the other views as sensitivity."
        )


def flawed_replies(rows_by_view: Sequence[ReplyRows], has_options: bool) -> Iterator[str]:
    """Yield a warning for each kind of flaw in the replies. It counts them over all views, and names the first."""
    flawed_ids: dict[str, list[str]] = {_CUT: [], _UNFINISHED: [], _NO_OPTION: []}
    for rows in rows_by_view:
        flawed_ids[_CUT] += compress(rows.id, rows.cut)
        flawed_ids[_UNFINISHED] += compress(rows.id, rows.unfinished)
        if has_options:
            flawed_ids[_NO_OPTION] += compress(rows.id, _names_no_option(rows))
    total = sum(len(rows.id) for rows in rows_by_view)
    for flaw, ids in flawed_ids.items():
        if ids:
            first_ids = list(dict.fromkeys(ids))[:_IDS_NAMED]
            yield f"{len(ids):,} of {total:,} {flaw} (first: {', '.join(map(printable, first_ids))})."


def long_answers(study: Study, model: str, examples: Sequence[Example]) -> Iterator[str]:
    """Yield a warning if, for some questions, every accepted answer is longer than `max_answer_length`."""
    from perturbqa.model.loading import load_tokenizer  # reading a stored study should not wait for torch

    tokenizer = load_tokenizer(model, study.keys.revision(model))
    limit = study.config.max_answer_length

    def length(answer: str) -> int:
        return len(tokenizer.tokenize(f" {answer}", verbose=False))  # with its space, as inside a passage

    shortest = [min(map(length, example.answers), default=0) for example in examples]
    if too_long := sum(tokens > limit for tokens in shortest):
        yield (
            f"{too_long:,} of {len(examples):,} answers exceed max_answer_length={limit} tokens, so the model cannot "
            f"give them whole and F1 is too low. Raise it: the longest has {max(shortest):,}."
        )


def seen_in_training(study: Study, asked: Sequence[Example], data_name: str) -> Iterator[str]:
    """Yield a warning if some of the questions that were asked are in the setting `train_data` too."""
    config = study.config
    training_examples = subsample(study.datasets.reading(config.train_data).examples, config.train_size)
    if count := count_shared(training_examples, asked):
        yield f"If this model was trained on {without_folder(config.train_data)}: {shared_note(count, data_name)}"


def _names_no_option(rows: ReplyRows) -> NDArray[np.bool_]:
    return (np.array(rows.start) < 0) & ~abstentions(rows)
