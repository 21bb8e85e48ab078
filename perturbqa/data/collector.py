"""The one way from the rows of a file, in any format, to `Example`s."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from perturbqa.data import limits
from perturbqa.data.answers import WHOLE_WORD, Answers, find_answers, has_offsets
from perturbqa.data.choices import SAME_TRUTH
from perturbqa.data.columns import (
    COLUMNS,
    COUNTS_FROM_1,
    Name,
    Row,
    columns_of,
    has_newer_names,
    known_names,
    missing_columns,
    named,
    require_columns,
)
from perturbqa.data.example import Example
from perturbqa.data.literals import answers_in_cell, from_literal, from_nested_literal
from perturbqa.data.options import GoldAs, choose_golds, have_options
from perturbqa.data.passages import joined_passages
from perturbqa.data.reading import NO_ANSWER, NO_CONTEXT, NO_QUESTION, UNANSWERABLE, UNLOCATED, Reading
from perturbqa.data.rivals import FileRows, losing_columns
from perturbqa.data.values import as_id, as_text, is_blank, is_missing
from perturbqa.errors import PerturbQAError

_FILLED = "rows with an empty context, given the one above, which holds their answer"
_MERGED = "rows that repeat an id, question and context, taken as further answers"
_JOINED = "contexts that are lists of passages, joined into one"
_NOT_JOINED = "contexts that look like a list of passages but cannot be read as one, kept as they are"
_EITHER_WORD = "answers of yes or no, for which true and false count as the same"

_QUAC_MARKER = "CANNOTANSWER"  # QuAC ends each context with it, and makes it the answer where there is none
_LIKE_A_LIST = re.compile(r"""\s*\[\s*(['"{\[]|Document\().*\]\s*""", re.DOTALL)
_SAYS_NO_ANSWER = re.compile(r"\W*(cannot.?answer|unanswerable|no.?answer)\W*", re.IGNORECASE)


class _AddedRow(NamedTuple):
    place: str
    cells: dict[Name, object]  # under the file's names
    overrides: dict[str, object]  # under our names


class Collector:
    """Takes a file's rows one by one, and then makes its `Reading`. `source` is what errors call the file."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.reading = Reading()
        self.is_nested = False  # questions stand inside their paragraphs, as in SQuAD, so the file has no columns
        self.is_table = False  # merged cells may then leave the contexts below the first one empty
        self.is_perturbed = False  # an empty question or context is then meant, and is not a gap
        self.is_frame = False  # a row is then empty if the columns that we read are
        self._added: list[_AddedRow] = []
        self._headers: dict[tuple[Name, ...], str] = {}  # each set of names, with the place of its first row
        self._contexts: dict[str, str] = {}
        self._examples: dict[str, Example] = {}  # by id
        self._places: dict[str, str] = {}  # of each id's first row
        self._context_above = ""
        self._has_options = False

    def add(self, row: Mapping[Name, object], place: str, **overrides: object) -> None:
        """Take one row, with `overrides` for any of our columns.

        Nothing slow happens here, so that too long a file is soon refused.
        """
        if all(map(is_blank, row.values())):
            return
        names = tuple(row)
        self._headers.setdefault(names, place)
        cells = {name: row[name] for name in known_names(names)}
        context_name = columns_of(names).get("context")
        if isinstance(row.get(context_name), str):
            cells[context_name] = self._one_copy(as_text(row[context_name], f"{place}, context"))
        self._added.append(_AddedRow(place, cells, overrides))
        limits.require(len(self._added), limits.ROWS, self.source, "questions")

    def find_losers(self, rows: FileRows) -> list[Name]:
        """Return the names of the columns that lose to another by their content, and remark on why they do."""
        losers = losing_columns(rows, self.source)
        if losers.remarks:
            self.reading.remarks += losers.remarks
            self.reading.used_newer_rule = True
        return losers.names

    def finish(self, gold_as: GoldAs = "auto") -> Reading:
        """Make examples of all the rows, and return them with the report. A file that gives none is refused."""
        reading = self.reading
        columns, rows = self._under_our_names()
        for column in ("question", "context"):
            if all(row.cells.get(column) == "" for row in rows):
                self.is_perturbed = True
        for row in rows:
            self._make_context_one_text(row)

        if have_options(rows, columns):
            self._read_options(rows, columns, gold_as)
        else:
            columns = {column: name for column, name in columns.items() if column in COLUMNS}
        if not self.is_nested:
            reading.columns = {column: str(name).strip() for column, name in columns.items()}

        for number, row in enumerate(rows, start=1):
            self._make_example(row, default_id=f"row{number}")
        reading.examples = [example for example in self._examples.values() if example.answers]
        self._accept_either_word()
        self._complete_findings()
        if not reading.examples:
            raise PerturbQAError("; ".join([f"{self.source}: no question with an answer", *reading.notes()]))
        return reading

    def _under_our_names(self) -> tuple[dict[str, Name], list[Row]]:
        """The file's name for each of our columns, and its rows under our names."""
        losers = self.find_losers([added.cells for added in self._added])

        def without_losers(names: Iterable[Name]) -> tuple[Name, ...]:
            return tuple(name for name in names if name not in losers)

        headers = [(without_losers(names), place) for names, place in self._headers.items()]
        if any(has_newer_names(columns_of(names)) for names, _ in headers):
            self.reading.used_newer_rule = True
        # Rows of JSON may differ in their keys. The file is refused only if no row has all that we need.
        complete = [(names, place) for names, place in headers if not missing_columns(names)]
        columns = {}
        if headers:
            names, place = (complete or headers)[0]
            columns = require_columns(names, place)

        rows = []
        for added in self._added:
            cells = {column: added.cells[name] for column, name in columns_of(without_losers(added.cells)).items()}
            cells |= added.overrides
            if not (self.is_frame and all(map(is_blank, cells.values()))):
                rows.append(Row(added.place, cells))
        return columns, rows

    def _make_context_one_text(self, row: Row) -> None:
        """Join a list of passages, and cut off QuAC's marker."""
        context = row.cells.get("context")
        if is_missing(context):
            return
        may_spell_a_list = isinstance(context, str) and not self.is_nested
        joined = joined_passages(from_nested_literal(context) if may_spell_a_list else context)
        if joined is None:
            if may_spell_a_list and _LIKE_A_LIST.fullmatch(str(context)):
                self.reading.add_finding(_NOT_JOINED, self._within_file(row.place))
        elif not (may_spell_a_list and self._offsets_fit(row)):
            context = joined
            self.reading.used_newer_rule = True
            self.reading.add_finding(_JOINED, self._within_file(row.place))
        text = as_text(context, f"{row.place}, context")
        if text.endswith(f" {_QUAC_MARKER}"):
            text = text.removesuffix(f" {_QUAC_MARKER}")
            self.reading.used_newer_rule = True
        row.cells["context"] = self._one_copy(text)

    def _offsets_fit(self, row: Row) -> bool:
        """Whether the row's offsets point into its context as it is spelt, which is then a text and not a list."""
        if not has_offsets(answers_in_cell(row.cells.get("answer")), row.cells.get("answer_start")):
            return False
        answers = self._answers(row.cells.get("answer"), row.cells.get("answer_start"), row.cells["context"], row.place)
        return answers.are_in_place

    def _read_options(self, rows: list[Row], columns: Mapping[str, Name], gold_as: GoldAs) -> None:
        self._has_options = True
        self.reading.used_newer_rule = True
        if gold_as == "auto" and named(columns.values(), [COUNTS_FROM_1]):
            gold_as = "from_1"
        gold_form = choose_golds(rows, gold_as, self.source)
        self.reading.remarks.append(f"the gold is read as an option's {gold_form}")

    def _make_example(self, row: Row, default_id: str) -> None:
        """Keep the row as an example, or note why it is skipped."""
        place, cells = row
        reading = self.reading
        gaps = self._gaps(row)
        question_id = default_id if "id" in gaps else as_id(cells["id"], f"{place}, id")
        if "question" in gaps:
            reading.add_finding(NO_QUESTION, question_id)
            return

        context = self._context_above if "context" in gaps else cells["context"]
        gold = cells.get("answer", "")
        options = cells["options"] if self._has_options and gold else ()
        answers = Answers([gold], [], []) if options else self._answers(gold, cells.get("answer_start"), context, place)
        if WHOLE_WORD in answers.findings:
            reading.used_newer_rule = True

        if "context" in gaps:
            may_be_merged_cell = self.is_table and cells.get("context") is None
            if not (may_be_merged_cell and answers.are_in_place):
                if answers.spans:
                    reading.used_newer_rule = True
                reading.add_finding(NO_CONTEXT, question_id)
                return
            reading.add_finding(_FILLED, question_id)
        self._context_above = context

        for finding in answers.findings:
            reading.add_finding(finding, question_id)
        question = as_text(cells["question"], f"{place}, question")
        self._keep(Example(question_id, question, context, tuple(answers.texts), tuple(answers.spans), options), place)

    def _gaps(self, row: Row) -> set[str]:
        """Which of id, question and context the row lacks."""
        gaps = {column for column in ("id", "question", "context") if is_blank(row.cells.get(column))}
        empty_texts = {column for column in gaps if isinstance(row.cells.get(column), str)}  # "", and not null
        if self.is_perturbed:
            gaps -= empty_texts - {"id"}
        # Earlier releases took these empty texts for real ones.
        once_kept = empty_texts if self.is_nested else empty_texts & {"question"}
        if gaps & once_kept:
            self.reading.used_newer_rule = True
        return gaps

    def _answers(self, cell: object, starts: object, context: str, place: str) -> Answers:
        """The answers in a cell. There are none if the file marks the question as unanswerable."""
        # A cell such as "[1]" is the answer itself if the context has it, and otherwise may spell a list.
        if isinstance(cell, str) and cell not in context and not self.is_nested:
            cell = answers_in_cell(cell)
        found = cell if isinstance(cell, Answers) else find_answers(cell, from_literal(starts), context, place)
        real = [text for text in found.texts if text != _QUAC_MARKER]
        if not found.spans:
            real = [text for text in real if not _SAYS_NO_ANSWER.fullmatch(text)]
        if real != found.texts:
            self.reading.used_newer_rule = True
        if 2 * len(real) <= len(found.texts):  # by QuAC's rule, half of the annotators suffice to say there is none
            return Answers([], [], [UNANSWERABLE if found.texts else NO_ANSWER])
        return Answers(real, found.spans, found.findings)

    def _keep(self, example: Example, place: str) -> None:
        """A second row with the same id, question and context adds its answers to the first one's."""
        first = self._examples.get(example.id)
        if first is None:
            self._examples[example.id] = example
            self._places[example.id] = place
            return
        has_same_words = first.question.split() == example.question.split()
        if not has_same_words or first.context != example.context or first.options != example.options:
            first_place = self._within_file(self._places[example.id])
            raise PerturbQAError(f"{place}: id {example.id!r} is already used at {first_place}")
        self.reading.add_finding(_MERGED, example.id)
        merged = replace(first, answers=first.answers + example.answers, spans=first.spans + example.spans)
        self._examples[example.id] = merged

    def _accept_either_word(self) -> None:
        """Accept "yes" for true and "no" for false. In a file of only such questions, the reverse holds too."""
        examples = self.reading.examples
        plain_answers = [[answer.strip().casefold() for answer in example.answers] for example in examples]
        are_all_truth_values = all(answer in SAME_TRUTH for answers in plain_answers for answer in answers)
        is_yes_no_file = are_all_truth_values and not all(example.spans for example in examples)
        for index, (example, answers) in enumerate(zip(examples, plain_answers, strict=True)):
            is_true_or_false = not example.spans and set(answers) <= {"true", "false"}
            if example.options or not (is_yes_no_file or is_true_or_false):
                continue
            synonym = SAME_TRUTH[answers[0]]
            if synonym not in answers:
                examples[index] = replace(example, answers=(*example.answers, synonym))
                self.reading.used_newer_rule = True
                self.reading.add_finding(_EITHER_WORD, example.id)

    def _complete_findings(self) -> None:
        """Settle the findings that depend on all the rows."""
        examples = self.reading.examples
        findings = self.reading.findings
        answered = {example.id for example in examples}
        for reason in (NO_ANSWER, UNANSWERABLE):  # another annotator's row may have given an answer
            findings[reason] = [question_id for question_id in findings.get(reason, []) if question_id not in answered]
        findings[UNLOCATED] = [example.id for example in examples if not (example.spans or example.options)]
        self.reading.findings = {finding: ids for finding, ids in findings.items() if ids}

    def _one_copy(self, context: str) -> str:
        """All the rows that repeat a context share one copy of it, which saves memory."""
        return self._contexts.setdefault(context, context)

    def _within_file(self, place: str) -> str:
        return place.removeprefix(f"{self.source}, ")
