"""Every setting of a study, in one flat, frozen, validated class."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from perturbqa.data.options import GoldAs
from perturbqa.errors import PerturbQAError, suggestion
from perturbqa.masked_model import MaskedModel
from perturbqa.model.recipe import Limit, NonNegative, Number, Positive, Recipe
from perturbqa.penalties import ENTROPY, PENALTIES, penalty_identity
from perturbqa.perturbations.language import Language
from perturbqa.perturbations.registry import PAPER, PERTURBATIONS, is_natural, registered
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.plugins import Function
from perturbqa.setting_types import Listed, Name, Names, Paired, read_word_list, split_list
from perturbqa.upgrades import REMOVED_SETTINGS

BY_NAME = ("lambdas", "parameters")  # mappings, of which `lambdas.del_que=1` sets one entry

# The settings that records' keys hold: those that shape a forward pass, and those that shape the trained weights.
FORWARD_SETTINGS = ("max_length", "overlap", "max_question_length", "entropy_over", "pad_stand_ins", "precision")
TRAINING_SETTINGS = (*FORWARD_SETTINGS, "epochs", "batch_size", "learning_rate", "trainable_layers", "train_size")
ASKING = ("prompt", "max_prompt_length", "abstentions")  # how a model that writes is asked

DEFAULT_LAMBDA = 0.1  # what our search chose for each of the four. The paper does not list its lambdas.
DEFAULT_PROMPT_LENGTH = 2048


# These defaults depend on other settings. pydantic passes each the settings that `Config` defines before it.
def _default_perturbations(earlier: Mapping[str, Any]) -> tuple[str, ...]:
    return (*PAPER, *PERTURBATIONS.of_study(earlier.get("plugins", ())))


def _default_conditions(earlier: Mapping[str, Any]) -> tuple[str, ...]:
    conditions = ("none", *earlier.get("perturbations", ()))
    return (*conditions, "all") if earlier.get("terms_of_all") else conditions


def _default_search_size(earlier: Mapping[str, Any]) -> int:
    needs_held_out_questions = earlier.get("search") and earlier.get("search_rule") != "f1"
    return 200 if needs_held_out_questions else 0


class Config(Recipe):
    """The core's `Recipe`, and all else that a study needs. The defaults are the paper's. Use `load_config`."""

    models: Names = Field(
        ("FacebookAI/roberta-base",),
        description="The models to train or test, as Hugging Face hub names or folders.",
        min_length=1,
    )
    revisions: Annotated[dict[str, Name], Paired] = Field(
        {},
        description="For each hub model, the commit, tag or branch to load. A model that is not listed is loaded at "
        "its latest commit.",
    )
    plugins: Names = Field((), description="Python files that register perturbations or penalties of your own.")
    perturbations: Names = Field(
        default_factory=_default_perturbations,
        description="The perturbations that models are tested on, and can be trained to doubt. By default they are the "
        "paper's four, and any that you registered. You may also list `near_miss`, `near_miss_local`, `mlm_question` "
        "and `del_answer`.",
        min_length=1,
    )
    terms_of_all: Names = Field(
        tuple(PAPER),
        description="The perturbations that the condition `all` trains a model to doubt. If you set `perturbations` "
        "and not this, it is that list without our four natural perturbations.",
    )
    conditions: Names = Field(
        default_factory=_default_conditions,
        description="The ways in which a model is trained. `none` has no entropy term, a perturbation's name has that "
        "one's term, and `all` has several. By default there is one of each. Add `untrained` to test a model as it is.",
        min_length=1,
    )
    seeds: Annotated[tuple[NonNegative, ...], Listed] = Field(
        (0, 1, 2), description="Random seeds. Each model and condition is trained once with each.", min_length=1
    )
    lambdas: dict[str, Annotated[float, Number, Field(ge=0)]] = Field(
        {},
        description="The weight of each perturbation's entropy term in the loss, or one number for all of them. A "
        f"lambda that is neither given here nor found by `search` is {DEFAULT_LAMBDA}.",
    )
    penalty: Name = Field(
        ENTROPY,
        description="What the loss measures on perturbed inputs: `entropy`, as in the paper, or the name of "
        "a penalty that you registered.",
    )

    search: Names = Field(
        (),
        description="The perturbations whose lambda is chosen by a search, which trains once with each value of "
        "`lambda_grid`, on the first seed.",
    )
    lambda_grid: Annotated[tuple[Positive, ...], Listed] = Field(
        (0.01, 0.1, 1.0, 5.0), description="The lambdas that the search tries.", min_length=1
    )
    search_rule: Literal["f1", "guarded", "smallest"] = Field(
        "guarded",
        description="How the search chooses. `f1`, the paper's rule, takes the lambda with the best F1 on the dev set. "
        "`guarded` takes the largest that harms neither F1 nor entropy on clean held-out questions. `smallest` takes "
        "the smallest that teaches the doubt and leaves the entropy on those questions as it was; for `all`, it then "
        "scales the chosen lambdas down until that holds for them together.",
    )
    search_size: NonNegative = Field(
        default_factory=_default_search_size,
        description="How many dev questions are held out for the search and left out of the results, up to half of the "
        "dev set. By default it is 200 if the search's rule needs them, and otherwise 0.",
    )
    search_train_size: Limit = Field(
        None, description="Train the search's runs on only this many questions. `null` uses `train_size`."
    )

    train_data: Name = Field(
        "squad_train",
        description="The questions to train on: a data set's name, a file, `HUB_NAME:SPLIT`, a Dataset or a DataFrame.",
    )
    dev_data: Name = Field(
        "squad_dev",
        description="The test set of the same kind as the training data. Models are tested on it clean, and under each "
        "perturbation.",
    )
    ood_data: Names = Field(
        ("searchqa", "hotpotqa", "nq", "newsqa", "triviaqa"),
        description="Test sets from other domains than the training data.",
    )
    adversarial_data: Names = Field(
        ("addsent", "addonesent"),
        description="Test sets that have several variants of each question, such as with a distracting sentence added. "
        "A question scores as its worst variant does.",
    )
    train_size: Limit = Field(None, description="How many questions of `train_data` to train on. `null` takes all.")
    eval_size: Limit = Field(None, description="How many questions of `dev_data` to test on. `null` takes all.")
    ood_size: Limit = Field(
        None, description="How many questions to take from each set of `ood_data`. `null` uses `eval_size`."
    )
    adversarial_size: Limit = Field(
        None,
        description="How many questions, each with all its variants, to take from each set of `adversarial_data`. "
        "`null` uses `eval_size`.",
    )

    keep_answer: bool = Field(
        True, description="Whether `shuf_word` keeps the words of the right answer together and in order."
    )
    spacing: Literal["natural", "tokenized"] = Field(
        "natural",
        description="The spaces in perturbed text. `natural` leaves them as the perturbation wrote them. `tokenized` "
        "puts one on each side of every punctuation mark, as splitting text into tokens and joining them would.",
    )
    language: str = Field(
        "en",
        description="The language of the texts, as a code such as `de`. It decides where sentences end.",
        pattern="^[a-z]{2,3}$",
    )
    function_words: Names = Field(
        (),
        description="The words that `del_func` deletes, as a list or as a file's name. If it is empty, our English "
        "list is used.",
    )
    mlm_model: Name = Field(
        "FacebookAI/roberta-base",
        description="The masked language model with which the perturbation `mlm_question` replaces a word of the "
        "question.",
    )

    gold_as: GoldAs = Field(
        "auto",
        description="How a multiple-choice file gives the right option: as its `text`, as its `letter`, or as a number "
        "counted `from_0` or `from_1`. `auto` works that out from the file.",
    )
    prompt: Name | None = Field(
        None,
        description="The prompt for a model that writes its answers. It holds `{context}` and `{question}`, and "
        "`{options}` for multiple choice. `null` uses ours.",
    )
    max_prompt_length: Limit = Field(
        None,
        description="The most tokens in a prompt; a longer one loses the end of its passage. `null` uses the model's "
        f"own limit, or {DEFAULT_PROMPT_LENGTH:,} for a model that has none, such as T5.",
    )
    abstentions: Names = Field(
        (
            "unanswerable",
            "no answer",
            "cannot answer",
            "cannot be answered",
            "not enough information",
            "I don't know",
            "I do not know",
        ),
        description="A written answer that contains one of these phrases counts as declining to answer, unless it is "
        "the right answer.",
    )

    checkpoint_minutes: Positive = Field(
        5.0, description="Minutes between checkpoints. An interrupted run resumes from its last one."
    )
    checkpoint_steps: Limit = Field(
        None, description="Also save a checkpoint every so many steps. `null` goes by time alone."
    )
    report_to: Annotated[tuple[Literal["tensorboard", "wandb"], ...], Listed] = Field(
        (), description="Where to send the training curves while a run goes: `tensorboard`, `wandb` or both."
    )
    parameters: dict[str, Any] = Field(
        {},
        description="Values for the notebooks' own parameters, such as `curve_sizes`. A notebook uses one where its "
        "own value is `None`.",
    )

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        _require_known("perturbations", self.perturbations, registered())
        _require_known("terms_of_all", self.terms_of_all, registered())
        _require_known("conditions", self.conditions, self.known_conditions)
        _require_known("lambdas", self.lambdas, registered())
        _require_known("search", self.search, registered())
        _require_known("penalty", [self.penalty], [ENTROPY, *PENALTIES.known()])
        for name, value in self:
            if isinstance(value, tuple) and len(set(value)) < len(value):
                raise PerturbQAError(f"Setting {name!r} lists a value twice: {list(value)}")
        return self

    @classmethod
    def of(cls, recipe: Recipe) -> "Config":
        """The `Config` that a reader was loaded with. A plain `Recipe` gets the defaults for all that it lacks."""
        return recipe if isinstance(recipe, Config) else cls(**dict(recipe))

    @property
    def known_conditions(self) -> list[str]:
        """The names that `conditions` may list."""
        built_in = ["none", "all", "untrained"] if self.terms_of_all else ["none", "untrained"]
        return [*built_in, *self.perturbations]

    @property
    def text_language(self) -> Language:
        """The settings `language` and `function_words`, as the perturbations take them."""
        return Language.of(self.language, self.function_words)

    @property
    def users_penalty(self) -> Function | None:
        """The function that `penalty` names, or None for the paper's entropy."""
        return PENALTIES.known(self.plugins).get(self.penalty)

    def pinned_revision(self, model: str) -> str | None:
        """The model's entry in `revisions`, if it has one."""
        return self.revisions.get(model)

    def view(self, name: str) -> View:
        """The view that shows examples through the named perturbation, or `clean`, under these settings."""
        if name == CLEAN:
            return View(CLEAN)
        mlm = None
        if "mlm_question" in name.split("+") and is_natural("mlm_question", self.plugins):
            mlm = MaskedModel(self.mlm_model, self.pinned_revision(self.mlm_model))
        return View(name, self.keep_answer, self.spacing, self.text_language, self.plugins, mlm=mlm)

    def entropy_term_changes(self) -> dict[str, object]:
        """How the entropy terms differ from the paper's, for a record's key. By default it is empty."""
        changes: dict[str, object] = {}
        if self.entropy_share != 1:
            changes["entropy_share"] = self.entropy_share
        if self.users_penalty:
            changes["penalty"] = penalty_identity(self.users_penalty, self.max_length)
        return changes

    def changed(self, **settings: object) -> "Config":
        """A validated copy with these settings replaced."""
        require_settings(settings)
        return validated(**dict(self) | settings)


def validated(**settings: Any) -> Config:
    """Make a `Config` from a user's settings. A file of function words is read, so records hold the words."""
    words = settings.get("function_words")
    if isinstance(words, str | Path) and _is_file_name(str(words)):
        settings["function_words"] = read_word_list(str(words))
    return Config(**settings)


def require_settings(names: Iterable[str], place: str = "") -> None:
    """Refuse the name of an unknown or removed setting. The error begins with `place`."""
    for name in map(str, names):
        if name in REMOVED_SETTINGS:
            raise PerturbQAError(f"{place}The setting {name!r} is gone: {REMOVED_SETTINGS[name]}")
        if name not in Config.model_fields and name.partition(".")[0] not in BY_NAME:
            raise PerturbQAError(f"{place}Unknown setting {name!r}; {suggestion(name, Config.model_fields)}")


def _is_file_name(text: str) -> bool:
    """Any text that is not a list counts as a file's name, so that a mistyped name is not taken for one word."""
    return bool(text) and not text.startswith("[") and split_list(text) == [text]


def _require_known(setting: str, values: Iterable[str], known: Iterable[str]) -> None:
    for value in values:
        if value not in known:
            raise PerturbQAError(f"Unknown name {value!r} in {setting!r}; {suggestion(str(value), known)}")
