"""Every setting of a study, in one flat, frozen, validated class."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from perturbqa.data.options import GoldAs
from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.masked_model import MaskedModel
from perturbqa.penalties import ENTROPY, PENALTIES, penalty_identity
from perturbqa.perturbations.language import Language, read_word_list
from perturbqa.perturbations.registry import PAPER, PERTURBATIONS, is_natural, registered
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.plugins import Function
from perturbqa.setting_types import (
    Count,
    Limit,
    Listed,
    Name,
    Names,
    Natural,
    Number,
    Paired,
    Positive,
    refusal,
    split_list,
)
from perturbqa.upgrades import STEPS

BY_NAME = ("lambdas", "parameters")  # mappings, of which `lambdas.del_que=1` sets one entry

# The settings that shape a model's inputs and outputs, and with the rest of the recipe, its weights.
READING = ("max_length", "overlap", "max_question_length", "entropy_over", "pad_stand_ins", "precision")
RECIPE = (*READING, "epochs", "batch_size", "learning_rate", "trainable_layers", "train_size")
ASKING = ("prompt", "max_prompt_length", "abstentions")  # of a model that writes

DEFAULT_LAMBDA = 0.1  # what our search chose for each of the four. The paper does not list its own.
DEFAULT_PROMPT_LENGTH = 2048


def _setting(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default=default, description=description, **bounds)


def _conditions(given: Mapping[str, Any]) -> tuple[str, ...]:
    return ("none", *given.get("perturbations", ()), *(["all"] if given.get("terms_of_all") else []))


class Config(BaseModel):
    """The defaults are the paper's recipe. Build one with `load_config`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    models: Names = _setting(("FacebookAI/roberta-base",), "Hub names or folders of encoders.", min_length=1)
    revisions: Annotated[dict[str, Name], Paired] = _setting(
        {}, "For each hub model, the commit, tag or branch to take. Any other model is taken at its latest commit."
    )
    plugins: Names = _setting((), "Python files that register perturbations or penalties of your own.")
    perturbations: Names = Field(
        default_factory=lambda given: (*PAPER, *PERTURBATIONS.own(given.get("plugins", ()))),
        description="The views of the dev set, each of which is a condition too: the paper's four, and those that you "
        "registered. You may list `near_miss`, `near_miss_local`, `mlm_question` and `del_answer`.",
        min_length=1,
    )
    terms_of_all: Names = _setting(
        tuple(PAPER), "What `all` trains against. If you list `perturbations`, it is those, less our natural ones."
    )
    conditions: Names = Field(
        default_factory=_conditions,
        description="`none`, each perturbation and `all`. Add `untrained` to evaluate a model as it is.",
        min_length=1,
    )
    seeds: Annotated[tuple[Natural, ...], Listed] = _setting((0, 1, 2), "One run per seed.", min_length=1)
    lambdas: dict[str, Annotated[float, Number, Field(ge=0)]] = _setting(
        {},
        f"The weight of each entropy term, or one number for all. One that is neither stated nor searched for is "
        f"{DEFAULT_LAMBDA}.",
    )
    penalty: Name = _setting(ENTROPY, "`entropy`, or the name of a penalty that you registered in its place.")
    entropy_share: Annotated[Positive, Field(le=1)] = _setting(
        1.0, "The share of a step's examples that each entropy term sees. Less is faster, with the same mean gradient."
    )

    search: Names = _setting((), "Perturbations whose lambda is searched for, on the first seed.")
    lambda_grid: Annotated[tuple[Positive, ...], Listed] = _setting(
        (0.01, 0.1, 1.0, 5.0), "The lambdas that the search tries.", min_length=1
    )
    search_rule: Literal["f1", "guarded", "smallest"] = _setting(
        "guarded",
        "`f1`: best F1 on the dev set. `guarded`: largest lambda that spares clean held-out questions. "
        "`smallest`: smallest that is learnt and spares them, scaled down for `all` until that spares them too.",
    )
    search_size: Natural = Field(
        default_factory=lambda given: 200 if given.get("search") and given.get("search_rule") != "f1" else 0,
        description="Dev questions, at most half of all, that are held out: they guide choices, and no result reports "
        "them. It is 200 if a search needs them, and else 0.",
    )
    search_train_size: Limit = _setting(None, "Training questions of the search's runs, if fewer than `train_size`.")

    train_data: Name = _setting("squad_train", "A named data set, a file, `HUB_NAME:SPLIT`, a Dataset or a DataFrame.")
    dev_data: Name = _setting("squad_dev", "The in-domain test set, seen clean and through each perturbation.")
    ood_data: Names = _setting(("searchqa", "hotpotqa", "nq", "newsqa", "triviaqa"), "Test sets of other domains.")
    adversarial_data: Names = _setting(("addsent", "addonesent"), "Test sets scored by each group's worst variant.")
    train_size: Limit = _setting(None, "Training questions; `null` takes all.")
    eval_size: Limit = _setting(None, "Dev questions; `null` takes all.")
    ood_size: Limit = _setting(None, "Questions from each other domain; `null` takes `eval_size`.")
    adversarial_size: Limit = _setting(None, "Groups from each adversarial set; `null` takes `eval_size`.")

    keep_answer: bool = _setting(True, "`shuf_word` moves each gold span as one unit.")
    spacing: Literal["natural", "tokenized"] = _setting("natural", "`tokenized` applies `respace` after perturbing.")
    language: str = _setting("en", "The code of the texts' language, for sentence boundaries.", pattern="^[a-z]{2,3}$")
    function_words: Names = _setting((), "What `del_func` deletes, in place of our English list: a file, or the words.")
    mlm_model: Name = _setting("FacebookAI/roberta-base", "The masked language model of `mlm_question`.")
    entropy_over: Literal["padded", "context"] = _setting(
        "padded", "Entropy covers all `max_length` positions if `padded`, and only the passage if `context`."
    )

    gold_as: GoldAs = _setting(
        "auto", "How a file with options names the right one: `text`, `letter`, or a number `from_0` or `from_1`."
    )
    prompt: Name | None = _setting(
        None,
        "What a model that writes is asked, with `{context}`, `{question}` and any `{options}`; `null` takes ours.",
    )
    max_prompt_length: Limit = _setting(
        None,
        f"Tokens in a prompt; `null` takes as many as the model's config states, or {DEFAULT_PROMPT_LENGTH:,} if it "
        "states no limit, as T5's.",
    )
    abstentions: Names = _setting(
        (
            "unanswerable",
            "no answer",
            "cannot answer",
            "cannot be answered",
            "not enough information",
            "I don't know",
            "I do not know",
        ),
        "A written answer that holds one of these phrases abstains, unless it is the right answer.",
    )

    epochs: Count = _setting(2, "Passes over the training questions.")
    batch_size: Count = _setting(32, "Examples per step, over all processes.")
    learning_rate: Positive = _setting(3e-5, "Adam's rate at the first step; it falls linearly to zero.")
    trainable_layers: Limit = _setting(None, "Train only this many top layers and the head; `null` trains everything.")
    max_length: Count = _setting(384, "Tokens in a window.")
    overlap: Natural = _setting(128, "Context tokens that neighbouring windows share.")
    max_question_length: Count = _setting(64, "Tokens of the question that are kept.")
    max_answer_length: Count = _setting(30, "Tokens in the longest answer that can be predicted.")
    pad_stand_ins: Limit = _setting(8, "Pad positions computed in place of all of them; `null` pads in full.")
    precision: Literal["auto", "fp32", "bf16", "fp16"] = _setting(
        "auto", "`fp32`, `bf16`, `fp16`, or `auto` for what the hardware does natively."
    )

    token_budget: Limit = _setting(
        None, "Tokens in one forward pass; `null` chooses by device. Changing it retrains nothing."
    )
    checkpoint_minutes: Positive = _setting(5.0, "Time between the checkpoints from which a run resumes.")
    checkpoint_steps: Limit = _setting(None, "Also checkpoint after every so many steps.")
    report_to: Annotated[tuple[Literal["tensorboard", "wandb"], ...], Listed] = _setting(
        (), "Where to send the curves while a run goes: `tensorboard`, `wandb` or both."
    )
    parameters: dict[str, Any] = _setting(
        {}, "Values for the notebooks' own parameters, such as `curve_sizes`, where a notebook leaves them at `None`."
    )

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        _require_known("perturbations", self.perturbations, registered())
        _require_known("terms_of_all", self.terms_of_all, registered())
        _require_known("conditions", self.conditions, self.known_conditions)
        for setting in ("lambdas", "search"):
            _require_known(setting, getattr(self, setting), registered())
        _require_known("penalty", [self.penalty], [ENTROPY, *PENALTIES.known()])
        for name, value in self:
            if isinstance(value, tuple) and len(set(value)) < len(value):
                raise PerturbQAError(f"Setting {name!r} lists a value twice: {list(value)}")
        if self.overlap + self.max_question_length >= self.max_length:
            raise PerturbQAError(
                f"max_length={self.max_length} leaves no room for overlap={self.overlap} beside a question of "
                f"max_question_length={self.max_question_length} tokens; lower one of the two"
            )
        return self

    @property
    def known_conditions(self) -> list[str]:
        return ["none", *(["all"] if self.terms_of_all else []), "untrained", *self.perturbations]

    @property
    def text_language(self) -> Language:
        return Language.of(self.language, self.function_words)

    def view(self, name: str) -> View:
        """How these settings show an example through a perturbation, or `clean`."""
        if name == CLEAN:
            return View(CLEAN)
        needs_model = "mlm_question" in name.split("+") and is_natural("mlm_question", self.plugins)
        mlm = MaskedModel(self.mlm_model, self.revisions.get(self.mlm_model)) if needs_model else None
        return View(name, self.keep_answer, self.spacing, self.text_language, self.plugins, mlm=mlm)

    @property
    def users_penalty(self) -> Function | None:
        return PENALTIES.known(self.plugins).get(self.penalty)

    def departures(self) -> dict[str, Any]:
        """How the entropy terms differ from the paper's. Empty by default, so that a run's key is as it always was."""
        changes: dict[str, Any] = {} if self.entropy_share == 1 else {"entropy_share": self.entropy_share}
        if self.users_penalty:
            changes["penalty"] = penalty_identity(self.users_penalty, self.max_length)
        return changes

    def select(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def changed(self, **settings: Any) -> "Config":
        require_settings(settings)
        return validated(**dict(self) | settings)


def validated(**settings: Any) -> Config:
    if isinstance(words := settings.get("function_words"), str | Path) and _is_file_name(str(words)):
        settings["function_words"] = read_word_list(str(words))  # records then hold the words, not a name
    try:
        return Config(**settings)
    except ValidationError as error:
        raise refusal(f"Setting {error.errors()[0]['loc'][0]!r}", error) from None


def require_settings(names: Iterable[str], place: str = "") -> None:
    for name in map(str, names):
        if name in STEPS:
            raise PerturbQAError(f"{place}The setting {name!r} is gone: {STEPS[name]}")
        if name not in Config.model_fields and name.partition(".")[0] not in BY_NAME:
            raise PerturbQAError(f"{place}Unknown setting {name!r}; {suggestion(name, Config.model_fields)}")


def _is_file_name(text: str) -> bool:
    """Anything but a list, so that a mistyped file is an error and not a list of one word."""
    return bool(text) and not text.startswith("[") and split_list(text) == [text]


def _require_known(setting: str, values: Iterable[str], known: Iterable[str]) -> None:
    for value in values:
        if value not in known:
            raise PerturbQAError(f"Unknown name {value!r} in {setting!r}; {suggestion(str(value), known)}")
