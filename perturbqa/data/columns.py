"""Which of a file's names means what."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain, product, takewhile
from string import ascii_lowercase
from typing import Any

from perturbqa.data.values import by_plain_name, plain_name
from perturbqa.errors import PerturbQAError

# Names that retrieval pipelines and Belebele use. Records exist that were made without knowing them.
_PIPELINE_QUESTIONS = ("user_input", "input")
_PIPELINE_CONTEXTS = (
    *("contexts", "retrieved_contexts", "retrieval_context", "reference_contexts"),
    *("passages", "documents", "ctxs", "flores_passage"),
)
# The names that each column may have, best first, without regard to case, spaces or punctuation.
COLUMNS = {
    "id": ("id", "qid", "question_id", "uid"),
    "question": ("question", "question_text", "query", *_PIPELINE_QUESTIONS),
    "context": ("context", "passage", "paragraph", "context_text", "document", "story", "text", "article")
    + _PIPELINE_CONTEXTS,
    "answer": ("answers", "answer", "answers.text", "answer_text", "gold_answer", "text"),
    "answer_start": ("answer_start", "answers.answer_start", "answer_starts", "start", "offset"),
}
ANSWER_ENDS = ("answer_end", "answers.answer_end", "end")  # never read, but moved with the start of a perturbed row
REFERENCES = ("reference", "references")
# Names that say that a column is the gold. Beside one of them, `answer` is often what a system replied.
GOLD_ANSWERS = (
    *("gold_answer", "gold_answers", "golden_answer", "golden_answers", "ground_truth", "ground_truths"),
    *("ground_truth_answer", "gt_answer", "correct_answer", "correct_answers", "true_answer", "expected_answer"),
    *("expected_output", "reference_answer", "reference_answers", "gold", *REFERENCES),
)
OPTION = "option"  # the column "options" holds a list, and "option 1" and so on hold one each
_LISTS = ("options", "choices", "endings", "answer_options", "answer_choices", "choices.text", "choice", "option")
_STEMS = ("option", "choice", "ending", "answer", "op", "", "mcanswer", "answeroption", "answerchoice")
_ENDS = (ascii_lowercase, range(26), range(1, 27))
COUNTS_FROM_1 = "correct_answer_num"  # as Belebele's options do
_GOLD_OPTIONS = (
    *("label", "gold", "gold_label", "answer_key", "answer_index", "answer_idx", "target"),
    *("correct", "correct_answer", "correct_answer_id", "correct_option", "correct_choice", "correct_index"),
    COUNTS_FROM_1,
)
REQUIRED = ("question", "context", "answer")
EXPECTED = "question, context and answer, and optionally id, answer_start or options"


@lru_cache(maxsize=64)
def columns_of(names: tuple[Any, ...]) -> dict[str, Any]:
    """The file's name for each column that it has, going by the names alone."""
    found: dict[str, Any] = {}
    for column, aliases in COLUMNS.items():
        if fitting := [name for name in named(names, aliases) if name not in found.values()]:
            found[column] = fitting[0]
    options = _option_columns(names)
    gold_options = named(names, _GOLD_OPTIONS)
    if gold_options and not options and plain_name(found.get("answer")) == "answers":
        return found | {"gold": gold_options[0]}  # so `answers` may be the options
    golds = (gold_options if options else []) + named(names, GOLD_ANSWERS)
    return ({"answer": golds[0]} if golds else {}) | found | options


def named(names: Iterable[Any], aliases: Iterable[str]) -> list[Any]:
    """Those of a file's names that are among the aliases, in the aliases' order."""
    by_plain = by_plain_name(tuple(names))
    return [by_plain[alias] for alias in map(plain_name, aliases) if alias in by_plain]


@lru_cache(maxsize=64)
def known_names(names: tuple[Any, ...]) -> list[Any]:
    """Those that we might read, in the file's order. No other column needs to be loaded."""
    aliases = chain(*COLUMNS.values(), GOLD_ANSWERS, _LISTS, _GOLD_OPTIONS, ANSWER_ENDS)
    known = {*named(names, aliases), *_numbered_options(names)}
    return [name for name in dict.fromkeys(names) if name in known]


def has_newer_names(columns: Mapping[str, Any]) -> bool:
    """Whether a stored record may have passed over these rows, or this sheet, for want of a name that it knew."""
    answers = [name for name in GOLD_ANSWERS if name not in COLUMNS["answer"]]
    in_use = [columns.get(column) for column in REQUIRED]
    return bool(named(in_use, [*_PIPELINE_QUESTIONS, *_PIPELINE_CONTEXTS, *answers]))


def _option_columns(names: tuple[Any, ...]) -> dict[str, Any]:
    if lists := named(names, _LISTS):
        return {"options": lists[0]}
    return {f"{OPTION} {number}": name for number, name in enumerate(_numbered_options(names), start=1)}


def _numbered_options(names: tuple[Any, ...]) -> list[Any]:
    """The first series of two names or more, such as option_a and option_b."""
    by_plain = by_plain_name(names)
    for stem, ends in product(_STEMS, _ENDS):
        series = list(takewhile(by_plain.__contains__, (f"{stem}{end}" for end in ends)))
        if len(series) > 1:
            return [by_plain[name] for name in series]
    return []


def may_be_answers(columns: Mapping[str, Any]) -> bool:
    """Whether what looks like options goes by a name that further accepted answers might have too."""
    names = [plain_name(columns.get(column)) for column in ("answer", f"{OPTION} 1")]
    return "gold" in columns or (names[0] in map(plain_name, COLUMNS["answer"]) and names[1].startswith("answer"))


def missing_columns(names: Iterable[Any], required: Iterable[str] = REQUIRED) -> list[str]:
    columns = columns_of(tuple(names))
    return [column for column in required if column not in columns]


def require_columns(names: Iterable[Any], place: str, required: Iterable[str] = REQUIRED) -> dict[str, Any]:
    names = tuple(names)
    if missing := missing_columns(names, required):
        found = [str(name)[:40] for name in names[:20]]
        raise PerturbQAError(f"{place}: no {missing[0]!r} among {found}; expected {EXPECTED}")
    columns, plain = columns_of(names), [plain_name(name) for name in names]
    if twice := [name for name in columns.values() if plain.count(plain_name(name)) > 1]:
        raise PerturbQAError(f"{place}: two columns are named {twice[0]!r}; rename or delete one")
    return columns
