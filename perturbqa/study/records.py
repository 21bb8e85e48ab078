"""The format of run records. Each is one gzipped JSON object; the guide's records page describes the fields."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

FORMAT = 1


class Part(BaseModel):
    """The base of a record and of everything in it."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class DataUsed(Part):
    """The file that a record was made from, and how many of its questions were `used`."""

    name: str
    sha256: str  # of the decompressed file
    official: bool | None  # None for a file that has no official version
    questions: int  # in the file
    used: int
    notes: list[str]


class Provenance(Part):
    """Which code, libraries and machine made a record."""

    commit: str | None
    versions: dict[str, str]
    hardware: str
    precision: str
    seconds: float
    finished: str


class Record(Part):
    """What every record holds."""

    format: int = FORMAT
    inputs: dict[str, Any]  # all that determined the record; its name ends in their digest
    provenance: Provenance


class RunRecord(Record):
    """A record that belongs to one run's weights."""

    weights: str  # a digest of the checkpoint, or the model's revision if it is untrained


class TrainingRecord(RunRecord):
    """How a run was trained. Each of its `curves` has a value for every step."""

    settings: dict[str, Any]
    data: DataUsed
    curves: dict[str, list[float | None]]
    counts: dict[str, int]


class Rows(Part):
    """A list for each column, with an entry for each question. It holds no text, so no data set's licence applies."""

    id: list[str]
    start: list[int]
    end: list[int]
    em: list[float]
    f1: list[float]
    entropy: list[float]
    ceiling: list[float]
    confidence: list[float]
    first_position: list[float]
    effect: list[float | None]  # Eq. 6; None in the clean view, and where the clean prediction did not survive
    changed: list[bool]

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, object]]) -> Self:
        """Turn a mapping for each question into columns."""
        return cls.model_validate({name: [_rounded(row[name]) for row in rows] for name in cls.model_fields})

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if any(len(column) != len(self.id) for _, column in self):
            raise ValueError("its columns differ in length")
        return self


class ReplyRows(Rows):
    """The rows of a model that writes or chooses. `start` is the index of the chosen option, or -1."""

    answer: list[str]  # publishing empties these
    abstains: list[bool]
    cut: list[bool]  # the passage lost its end, to fit the model
    unfinished: list[bool]  # the answer did not end within `max_answer_length`


class EvaluationRecord(RunRecord):
    """A run's answers to one test."""

    data: DataUsed
    rows: ReplyRows | Rows


class Distribution(Part):
    """Probabilities of the context's tokens. What they leave of 1 lies on the question, separators and padding."""

    id: str
    view: str
    question: str
    tokens: list[str]
    start: list[float]
    end: list[float]
    entropy: float


class DistributionsRecord(RunRecord):
    """A run's whole distributions on a few sample questions, in each view."""

    distributions: list[Distribution]


class MeasurementRecord(Record):
    """What a notebook's function found in a test's text. Each finding is a further field."""

    model_config = ConfigDict(extra="allow")

    data: DataUsed

    @property
    def found(self) -> dict[str, Any]:
        """The mapping that the function returned."""
        return dict(self.model_extra or {})


class Manifest(Part):
    """What a finished study consists of. It lets the records be found again without any data or model."""

    format: int = FORMAT
    preset: str
    overrides: dict[str, Any]
    label: str = ""
    settings: dict[str, Any]
    lambdas: dict[str, dict[str, float]] = {}  # of each run, by its folder
    identities: dict[str, Any]
    records: list[str]


def _rounded(value: object) -> object:
    """Six digits are all that fp32 holds, and they keep records small."""
    return float(f"{value:.6g}") if isinstance(value, float) else value
