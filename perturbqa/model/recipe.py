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
    batch_size: Count = Field(32, description="Examples per step, over all processes.")
    learning_rate: Positive = Field(3e-5, description="Adam's rate at the first step; it falls linearly to zero.")
    trainable_layers: Limit = Field(
        None, description="Train only this many top layers and the head; `null` trains everything."
    )
    entropy_share: Annotated[Positive, Field(le=1)] = Field(
        1.0,
        description="The share of a step's examples that each entropy term sees. Less is faster, with the same mean "
        "gradient.",
    )
    entropy_over: Literal["padded", "context"] = Field(
        "padded",
        description="Entropy covers all `max_length` positions if `padded`, and only the passage if `context`.",
    )

    max_length: Count = Field(384, description="Tokens in a window.")
    overlap: NonNegative = Field(128, description="Context tokens that neighbouring windows share.")
    max_question_length: Count = Field(64, description="Tokens of the question that are kept.")
    max_answer_length: Count = Field(30, description="Tokens in the longest answer that can be predicted.")

    pad_stand_ins: Limit = Field(8, description="Pad positions computed in place of all of them; `null` pads in full.")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = Field(
        "auto", description="`fp32`, `bf16`, `fp16`, or `auto` for what the hardware does natively."
    )
    token_budget: Limit = Field(
        None, description="Tokens in one forward pass; `null` chooses by device. Changing it retrains nothing."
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
