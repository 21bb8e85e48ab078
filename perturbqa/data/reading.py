"""The one way from questions in any format to `Example`s, with a report of what was repaired or left out."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from perturbqa.data import limits
from perturbqa.data.answers import MOVED, WHOLE_WORD, Answers, find_answers
from perturbqa.data.choices import SAME_TRUTH
from perturbqa.data.columns import (
    COLUMNS,
    COUNTS_FROM_1,
    columns_of,
    has_newer_names,
    known_names,
    missing_columns,
    named,
    require_columns,
)
from perturbqa.data.example import Example
from perturbqa.data.options import GoldAs, Row, choose_golds, have_options
from perturbqa.data.passages import joined_passages
from perturbqa.data.rivals import Rows, losing_columns
from perturbqa.data.scripts import has_own_marks
from perturbqa.data.values import (
    answers_in_cell,
    as_id,
    as_list,
    as_text,
    from_literal,
    from_nested_literal,
    get,
    is_blank,
    is_missing,
)
from perturbqa.errors import PerturbQAError
from perturbqa.files import digest

UNLOCATED = "questions whose answer has no place in the context, scored but not trained on"
UNANSWERABLE = "questions marked as unanswerable, skipped"
NO_ANSWER = "questions without an answer, skipped"
NO_QUESTION = "rows without a question, skipped"
NO_CONTEXT = "rows without a context, skipped"
FILLED = "rows with an empty context, given the one above, which holds their answer"
MERGED = "rows that repeat an id, question and context, taken as further answers"
JOINED = "contexts that are lists of passages, joined into one"
NOT_JOINED = "contexts that look like a list of passages but cannot be read as one, kept as they are"
EITHER_WORD = "answers of yes or no, for which true and false count as the same"
_MARKER = "CANNOTANSWER"  # QuAC ends each context with it, and makes it the answer where there is none
_LIKE_A_LIST = re.compile(r"""\s*\[\s*(['"{\[]|Document\().*\]\s*""", re.DOTALL)
_SAYS_NONE = re.compile(r"\W*(cannot.?answer|unanswerable|no.?answer)\W*", re.IGNORECASE)


@dataclass
class Reading:
    examples: list[Example] = field(default_factory=list)
    format: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # for rows: the file's name for each of ours
    findings: dict[str, list[str]] = field(default_factory=dict)  # what happened, and to which ids or lines
    remarks: list[str] = field(default_factory=list)  # about the whole file
    is_revised: bool = False  # a rule applied under which a stored record may have had other examples

    @property
    def revision(self) -> str:
        """What a record's key holds beside the file's checksum, so that no run on other examples is reused."""
        fields = (astuple(example)[: None if example.options else -1] for example in self.examples)
        examples = digest(list(fields)) if self.is_revised else ""
        # Such text is split at its own marks whatever the language setting, which a view's key therefore cannot show.
        texts = {text for example in self.examples for text in (example.question, example.context)}
        return f"{examples}-marks" if any(map(has_own_marks, texts)) else examples

    @property
    def repaired(self) -> list[str]:
        """An id for each answer whose offset was moved."""
        return self.findings.get(MOVED, [])

    @property
    def unlocated(self) -> list[str]:
        return self.findings.get(UNLOCATED, [])

    @property
    def skipped(self) -> list[str]:
        reasons = (NO_ANSWER, UNANSWERABLE, NO_QUESTION, NO_CONTEXT)
        return [name for reason in reasons for name in self.findings.get(reason, [])]

    def note(self, finding: str, name: str) -> None:
        self.findings.setdefault(finding, []).append(name)

    def notes(self, shown: int = 1) -> list[str]:
        def first(names: list[str]) -> str:
            return ", ".join(map(printable, list(dict.fromkeys(names))[:shown]))

        found = [f"{what}: {len(names):,} (first: {first(names)})" for what, names in self.findings.items()]
        return [*self.remarks, *found]


class Collector:
    """Takes a file's questions one by one, and then makes its `Reading`. `source` is what errors call the file."""

    def __init__(self, source: str) -> None:
        self.source, self.reading = source, Reading()
        self.is_nested = False  # as SQuAD and MRQA are, which have no columns
        self.is_table = False  # in which merged cells leave the contexts below the first empty
        self.is_perturbed = False  # then an empty text is not a gap
        self.is_frame = False  # in which a row is empty if the columns that we read are
        self._added: list[tuple[str, dict[Any, Any], dict[str, Any]]] = []  # each row's place, cells and overrides
        self._headers: dict[tuple[Any, ...], str] = {}  # each set of names, and the place of the first row to have it
        self._contexts: dict[str, str] = {}
        self._examples: dict[str, tuple[Example, str]] = {}  # by id, each with its place
        self._context_above, self._has_options = "", False

    def add(self, row: Mapping[Any, Any], place: str, **given: Any) -> None:
        """`given` overrides the row's cells. Nothing slow happens here, so that too long a file is soon refused."""
        if all(map(is_blank, row.values())):
            return
        names = tuple(row)
        self._headers.setdefault(names, place)
        known = {name: row[name] for name in known_names(names)}
        if isinstance(row.get(name := columns_of(names).get("context")), str):
            known[name] = self._shared(as_text(row[name], f"{place}, context"))
        self._added.append((place, known, given))
        limits.require(len(self._added), limits.ROWS, self.source, "questions")

    def find_losers(self, rows: Rows) -> list[Any]:
        """The names of the columns that lose to another by their content. The reading says why."""
        names, remarks = losing_columns(rows, self.source)
        self.reading.remarks += remarks
        self.reading.is_revised |= bool(remarks)
        return names

    def finish(self, gold_as: GoldAs = "auto") -> Reading:
        reading = self.reading
        columns, rows = self._by_column()
        for column in ("question", "context"):
            self.is_perturbed |= all(cells.get(column) == "" for _, cells in rows)
        for place, cells in rows:
            self._settle_context(cells, place)
        if have_options(rows, columns):
            self._has_options = reading.is_revised = True
            if gold_as == "auto" and named(columns.values(), [COUNTS_FROM_1]):
                gold_as = "from_1"
            reading.remarks.append(f"the gold is read as an option's {choose_golds(rows, gold_as, self.source)}")
        else:
            columns = {column: name for column, name in columns.items() if column in COLUMNS}
        reading.columns = {} if self.is_nested else {column: str(name).strip() for column, name in columns.items()}
        for number, (place, cells) in enumerate(rows, start=1):
            self._take(cells, place, made_up_id=f"row{number}")
        reading.examples = [example for example, _ in self._examples.values() if example.answers]
        self._accept_either_word()
        answered = {example.id for example in reading.examples}
        for reason in (NO_ANSWER, UNANSWERABLE):  # another annotator's row may have given one
            reading.findings[reason] = [name for name in reading.findings.get(reason, []) if name not in answered]
        reading.findings[UNLOCATED] = [
            example.id for example in reading.examples if not (example.spans or example.options)
        ]
        reading.findings = {what: names for what, names in reading.findings.items() if names}
        if not reading.examples:
            raise PerturbQAError("; ".join([f"{self.source}: no question with an answer", *reading.notes()]))
        return reading

    def _by_column(self) -> tuple[dict[str, Any], list[Row]]:
        """The file's name for each of our columns, and its rows under our names."""
        losers = self.find_losers([row for _, row, _ in self._added])

        def kept(names: Iterable[Any]) -> tuple[Any, ...]:
            return tuple(name for name in names if name not in losers)

        headers = [(kept(names), place) for names, place in self._headers.items()]
        self.reading.is_revised |= any(has_newer_names(columns_of(names)) for names, _ in headers)
        complete = [(names, place) for names, place in headers if not missing_columns(names)]
        columns = require_columns(*(complete or headers)[0]) if headers else {}
        rows = []
        for place, row, given in self._added:
            cells = {column: row[name] for column, name in columns_of(kept(row)).items()} | given
            if not (self.is_frame and all(map(is_blank, cells.values()))):
                rows.append((place, cells))
        return columns, rows

    def _settle_context(self, cells: dict[str, Any], place: str) -> None:
        """Make the row's context one text."""
        context: Any = cells.get("context")
        if is_missing(context):
            return
        is_in_one_cell = isinstance(context, str) and not self.is_nested
        joined = joined_passages(from_nested_literal(context) if is_in_one_cell else context)
        if joined is not None and not (is_in_one_cell and self._offsets_fit(cells, place)):
            context = joined
            self.reading.is_revised = True
            self.reading.note(JOINED, place.removeprefix(f"{self.source}, "))
        elif joined is None and is_in_one_cell and _LIKE_A_LIST.fullmatch(context):
            self.reading.note(NOT_JOINED, place.removeprefix(f"{self.source}, "))
        context = as_text(context, f"{place}, context")
        if context.endswith(f" {_MARKER}"):
            context = context.removesuffix(f" {_MARKER}")
            self.reading.is_revised = True
        cells["context"] = self._shared(context)

    def _shared(self, context: str) -> str:
        """One copy of a context for all the rows that repeat it."""
        return self._contexts.setdefault(context, context)

    def _offsets_fit(self, cells: dict[str, Any], place: str) -> bool:
        """Whether the row's offsets point into its context as it is spelt, which is then a text and not a list."""
        answer = cells.get("answer")
        marked = as_list(answers_in_cell(answer) if isinstance(answer, str) else answer)
        if all(map(is_blank, [cells.get("answer_start"), *(get(item, "answer_start") for item in marked)])):
            return False
        answers = self._answers(answer, cells.get("answer_start"), cells["context"], place)
        return bool(answers.spans) and MOVED not in answers.findings

    def _accept_either_word(self) -> None:
        """Accept "yes" for true and "no" for false. In a file of only such questions, the reverse holds too."""
        examples = self.reading.examples
        words = [[answer.strip().casefold() for answer in example.answers] for example in examples]
        is_all_truth = all(word in SAME_TRUTH for answers in words for word in answers)
        is_all_truth &= not all(example.spans for example in examples)
        for index, (example, answers) in enumerate(zip(examples, words, strict=True)):
            is_truth = is_all_truth or (not example.spans and set(answers) <= {"true", "false"})
            if is_truth and not example.options and SAME_TRUTH[answers[0]] not in answers:
                examples[index] = replace(example, answers=(*example.answers, SAME_TRUTH[answers[0]]))
                self.reading.is_revised = True
                self.reading.note(EITHER_WORD, example.id)

    def _take(self, cells: dict[str, Any], place: str, made_up_id: str) -> None:
        gaps = {column for column in ("id", "question", "context") if is_blank(cells.get(column))}
        typed = {column for column in gaps if isinstance(cells.get(column), str)}  # "" rather than nothing
        gaps -= typed - {"id"} if self.is_perturbed else set()
        self.reading.is_revised |= bool(gaps & typed & (gaps if self.is_nested else {"question"}))
        name = made_up_id if "id" in gaps else as_id(cells["id"], f"{place}, id")
        if "question" in gaps:
            self.reading.note(NO_QUESTION, name)
            return
        context = self._context_above if "context" in gaps else cells["context"]
        gold, options = cells.get("answer", ""), cells["options"] if self._has_options and cells["answer"] else ()
        answers = Answers([gold], [], []) if options else self._answers(gold, cells.get("answer_start"), context, place)
        self.reading.is_revised |= WHOLE_WORD in answers.findings
        if "context" in gaps:
            is_merged_cell = self.is_table and cells.get("context") is None
            if not (is_merged_cell and answers.spans and MOVED not in answers.findings):
                self.reading.is_revised |= bool(answers.spans)
                self.reading.note(NO_CONTEXT, name)
                return
            self.reading.note(FILLED, name)
        self._context_above = context
        for finding in answers.findings:
            self.reading.note(finding, name)
        question = as_text(cells["question"], f"{place}, question")
        self._keep(Example(name, question, context, tuple(answers.texts), tuple(answers.spans), options), place)

    def _answers(self, value: Any, starts: Any, context: str, place: str) -> Answers:
        if isinstance(value, str) and value not in context and not self.is_nested:  # "[1]" there is not a list
            value = answers_in_cell(value)
        starts = from_literal(starts) if isinstance(starts, str) else starts
        texts, spans, findings = value if isinstance(value, Answers) else find_answers(value, starts, context, place)
        real = [text for text in texts if text != _MARKER and (spans or not _SAYS_NONE.fullmatch(text))]
        self.reading.is_revised |= real != texts
        if 2 * len(real) <= len(texts):  # QuAC's own rule: half of the annotators suffice
            return Answers([], [], [UNANSWERABLE if texts else NO_ANSWER])
        return Answers(real, spans, findings)

    def _keep(self, example: Example, place: str) -> None:
        if example.id in self._examples:
            known, earlier = self._examples[example.id]
            if len({(*own.question.split(), own.context, own.options) for own in (known, example)}) > 1:
                earlier = earlier.removeprefix(f"{self.source}, ")
                raise PerturbQAError(f"{place}: id {example.id!r} is already used at {earlier}")
            self.reading.note(MERGED, example.id)
            example = replace(known, answers=known.answers + example.answers, spans=known.spans + example.spans)
            place = earlier
        self._examples[example.id] = example, place


def printable(text: str) -> str:
    """Users' text for a terminal, which would obey its control characters."""
    return text[:80] if text.isprintable() else repr(text[:80])
