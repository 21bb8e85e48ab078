"""Which of a file's names stands for which of our columns.

Here a *column* is one of ours, such as "context", and a *name* is what the file calls it, such as "Passage".
A question with options has further columns: "options" for a list of them, or "option 1" and so on for one each.
If its `answers` may be that list, the column "gold" says which of them is right.
"""

from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import chain, product, takewhile
from string import ascii_lowercase
from typing import Any, NamedTuple

from perturbqa.data.values import by_plain_name, plain_name
from perturbqa.errors import PerturbQAError

Name = Any  # usually text, but a frame may name its columns by numbers or by anything else that can be hashed


class Row(NamedTuple):
    """One row of a file, with its cells by our columns."""

    place: str
    cells: dict[str, Any]


REQUIRED = ("question", "context", "answer")
EXPECTED = "question, context and answer, and optionally id, answer_start or options"
OPTION = "option"

# Names that retrieval pipelines, Belebele and MuSiQue use. Earlier releases did not know them.
_PIPELINE_QUESTIONS = ("user_input", "input")
_PIPELINE_CONTEXTS = (
    "contexts",
    "retrieved_contexts",
    "retrieval_context",
    "reference_contexts",
    "passages",
    "documents",
    "ctxs",
    "flores_passage",
    "retrieved_context",
    "paragraphs",
)
_USUAL_CONTEXTS = ("context", "passage", "paragraph", "context_text", "document", "story", "text", "article")
# The names that each column may have, best first, without regard to case, spaces or punctuation.
COLUMNS = {
    "id": ("id", "qid", "question_id", "uid"),
    "question": ("question", "question_text", "query", *_PIPELINE_QUESTIONS),
    "context": (*_USUAL_CONTEXTS, *_PIPELINE_CONTEXTS),
    "answer": ("answers", "answer", "answers.text", "answer_text", "gold_answer", "text"),
    "answer_start": ("answer_start", "answers.answer_start", "answer_starts", "start", "offset"),
}
ANSWER_ENDS = ("answer_end", "answers.answer_end", "end")  # never read, but moved with the start of a perturbed row

REFERENCES = ("reference", "references")
_GOLD_WORDS = ("gold", "golden", "ground_truth", "gt", "correct", "true", "expected", "reference", "ideal", "target")
_ANSWER_WORDS = ("answer", "answers", "output", "response")
# Names that say that a column is the gold. Beside one of them, `answer` is often what a system replied.
GOLD_ANSWERS = (
    *("gold_answer", "gold_answers", "golden_answer", "golden_answers", "ground_truth", "ground_truths"),
    *(f"{word}_{noun}" for word, noun in product(_GOLD_WORDS, _ANSWER_WORDS)),
    *("answer_gold", "gold_standard", "gold", "gt", "expected", "ideal"),
    *REFERENCES,
)

# Names of a list of options.
_LISTS = ("options", "choices", "endings", "answer_options", "answer_choices", "choices.text", "choice", "option")
# Options with a column each are named by a stem and a series, as option_a and option_b, or ending0 and ending1.
_STEMS = ("option", "choice", "ending", "answer", "op", "", "mcanswer", "answeroption", "answerchoice")
_SERIES = (ascii_lowercase, range(26), range(1, 27))
COUNTS_FROM_1 = "correct_answer_num"  # Belebele's name for the gold
# Names of the column that says which option is right.
_GOLD_OPTIONS = (
    "label",
    "gold",
    "gold_label",
    "answer_key",
    "answer_index",
    "answer_idx",
    "target",
    "correct",
    "correct_answer",
    "correct_answer_id",
    "correct_option",
    "correct_choice",
    "correct_index",
    COUNTS_FROM_1,
)


@lru_cache(maxsize=64)
def columns_of(names: tuple[Hashable, ...]) -> dict[str, Name]:
    """Return the file's name for each column that it has, going by the names alone."""
    columns: dict[str, Name] = {}
    for column, aliases in COLUMNS.items():
        if unused := [name for name in named(names, aliases) if name not in columns.values()]:
            columns[column] = unused[0]
    option_columns = _option_columns(names)
    gold_options = named(names, _GOLD_OPTIONS)
    if gold_options and not option_columns and plain_name(columns.get("answer")) == "answers":
        return columns | {"gold": gold_options[0]}  # `answers` may then be the options
    golds = named(names, GOLD_ANSWERS)
    if option_columns:
        golds = gold_options + golds
    if golds:
        columns = {"answer": golds[0]} | columns  # it counts only if no usual name of the answer was found
    return columns | option_columns


def named(names: Iterable[Hashable], aliases: Iterable[str]) -> list[Name]:
    """Return those of a file's names that are among the aliases, in the aliases' order."""
    by_plain = by_plain_name(tuple(names))
    return [by_plain[alias] for alias in dict.fromkeys(map(plain_name, aliases)) if alias in by_plain]


@lru_cache(maxsize=64)
def known_names(names: tuple[Hashable, ...]) -> list[Name]:
    """Return the names that we might read, in the file's order. No other column needs to be loaded."""
    aliases = chain(*COLUMNS.values(), GOLD_ANSWERS, _LISTS, _GOLD_OPTIONS, ANSWER_ENDS)
    known = {*named(names, aliases), *_numbered_options(names)}
    return [name for name in dict.fromkeys(names) if name in known]


def missing_columns(names: Iterable[Hashable], required: Iterable[str] = REQUIRED) -> list[str]:
    """Return the required columns for which the file has no name."""
    columns = columns_of(tuple(names))
    return [column for column in required if column not in columns]


def require_columns(names: Iterable[Hashable], place: str, required: Iterable[str] = REQUIRED) -> dict[str, Name]:
    """Do as `columns_of`, but refuse a file that lacks a required column or has one twice."""
    names = tuple(names)
    if missing := missing_columns(names, required):
        found = [str(name)[:40] for name in names[:20]]
        raise PerturbQAError(f"{place}: no {missing[0]!r} among {found}; expected {EXPECTED}")
    columns = columns_of(names)
    plain_names = [plain_name(name) for name in names]
    if repeated := [name for name in columns.values() if plain_names.count(plain_name(name)) > 1]:
        raise PerturbQAError(f"{place}: two columns are named {repeated[0]!r}; rename or delete one")
    return columns


def has_newer_names(columns: Mapping[str, Name]) -> bool:
    """Say whether a required column has a name that earlier releases did not know, so that they read other rows."""
    newer_answers = [name for name in GOLD_ANSWERS if name not in COLUMNS["answer"]]
    in_use = [columns.get(column) for column in REQUIRED]
    return bool(named(in_use, [*_PIPELINE_QUESTIONS, *_PIPELINE_CONTEXTS, *newer_answers]))


def options_may_be_answers(columns: Mapping[str, Name]) -> bool:
    """Say whether the options could be further accepted answers, as `answer1` and `answer2` beside `answer` could."""
    if "gold" in columns:
        return True
    has_usual_answer = plain_name(columns.get("answer")) in map(plain_name, COLUMNS["answer"])
    return has_usual_answer and plain_name(columns.get(f"{OPTION} 1")).startswith("answer")


def is_single_option(column: str) -> bool:
    """Say whether the column is one of "option 1", "option 2" and so on."""
    return column.startswith(f"{OPTION} ")


def _option_columns(names: tuple[Hashable, ...]) -> dict[str, Name]:
    if lists := named(names, _LISTS):
        return {"options": lists[0]}
    return {f"{OPTION} {number}": name for number, name in enumerate(_numbered_options(names), start=1)}


def _numbered_options(names: tuple[Hashable, ...]) -> list[Name]:
    """The first series of two names or more, such as option_a and option_b."""
    by_plain = by_plain_name(names)
    for stem, series in product(_STEMS, _SERIES):
        present = list(takewhile(lambda name: name in by_plain, (f"{stem}{suffix}" for suffix in series)))
        if len(present) > 1:
            return [by_plain[name] for name in present]
    return []
