"""The few settings that training and prediction read. Importing this does not import torch."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from perturbqa.errors import PerturbQAError


def _refuse_flag(value: object) -> object:
    if isinstance(value, bool):  # pydantic would read it as 0 or 1
        raise ValueError("Input should be a number")
    return value


def _number_or_none(value: object) -> object:
    """A command line has no `None`, so some words stand for it."""
    if isinstance(value, str) and value.lower() in ("null", "none", "all", ""):
        return None
    return _refuse_flag(value)


Number = BeforeValidator(_refuse_flag)
Count = Annotated[int, Number, Field(gt=0)]
NonNegative = Annotated[int, Number, Field(ge=0)]
Positive = Annotated[float, Number, Field(gt=0)]
Limit = Annotated[Count | None, BeforeValidator(_number_or_none)]


class Recipe(BaseModel):
    """How a model is trained and how it reads. The defaults are the paper's."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    epochs: Count = Field(2, description="Passes over the training questions.")
    batch_size: Count = Field(32, description="Questions in one training step, over all processes.")
    learning_rate: Positive = Field(
        3e-5, description="Adam's learning rate at the first step. It falls linearly to zero."
    )
    trainable_layers: Limit = Field(
        None, description="Train only the QA head and this many of the model's top layers. `null` trains everything."
    )
    entropy_share: Annotated[Positive, Field(le=1)] = Field(
        1.0,
        description="The share of a step's questions, drawn at random, that each entropy term is computed on. Less "
        "than 1 is faster, and gives the same gradient on average.",
    )
    entropy_over: Literal["padded", "context"] = Field(
        "padded",
        description="The positions that the entropy is taken over. `padded` is all `max_length` of them, as in the "
        "paper. `context` is only the passage.",
    )

    max_length: Count = Field(
        384,
        description="Tokens that the model reads at once: the question and a part of the passage. That is a *window*, "
        "and a long passage needs several.",
    )
    overlap: NonNegative = Field(128, description="Tokens of the passage that neighbouring windows share.")
    max_question_length: Count = Field(64, description="A longer question is cut to this many tokens.")
    max_answer_length: Count = Field(30, description="Tokens in the longest answer that can be predicted.")

    pad_stand_ins: Limit = Field(
        8,
        description="To save time, at most this many of a window's padding positions are computed, and they stand in "
        "for the rest. `null` computes them all.",
    )
    precision: Literal["auto", "fp32", "bf16", "fp16"] = Field(
        "auto",
        description="The number format that the model computes in: `fp32`, `bf16`, `fp16`, or `auto` for what the "
        "hardware does natively.",
    )
    token_budget: Limit = Field(
        None,
        description="The most tokens in one forward pass; lower it to use less memory. `null` chooses by device. "
        "Stored runs are still reused if you change it.",
    )

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            name = error.errors()[0]["loc"][0]
            raise refusal(f"Setting {name!r}", error) from None

    @model_validator(mode="after")
    def _check_room_for_context(self) -> Self:
        if self.overlap + self.max_question_length >= self.max_length:
            raise PerturbQAError(
                f"max_length={self.max_length} leaves no room for overlap={self.overlap} beside a question of "
                f"max_question_length={self.max_question_length} tokens; lower one of the two"
            )
        return self

    def pinned_revision(self, model: str) -> str | None:
        """The revision at which a hub model is loaded. A recipe takes the latest, but a study's `Config` may not."""
        return None

    def select(self, *names: str) -> dict[str, Any]:
        """The values of these settings, by name."""
        return {name: getattr(self, name) for name in names}


def refusal(what: str, error: ValidationError) -> PerturbQAError:
    """The first of pydantic's complaints about `what`, as one line."""
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ")
    return PerturbQAError(f"{what} cannot be {problem['input']!r}: {cause}")
