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
from perturbqa.upgrades import STEPS

BY_NAME = ("lambdas", "parameters")  # mappings, of which `lambdas.del_que=1` sets one entry

# The settings that records' keys hold: those that shape a forward pass, and those that shape the trained weights.
FORWARD_SETTINGS = ("max_length", "overlap", "max_question_length", "entropy_over", "pad_stand_ins", "precision")
TRAINING_SETTINGS = (*FORWARD_SETTINGS, "epochs", "batch_size", "learning_rate", "trainable_layers", "train_size")
ASKING = ("prompt", "max_prompt_length", "abstentions")  # how a model that writes is asked

DEFAULT_LAMBDA = 0.1  # what our search chose for each of the four. The paper does not list its lambdas.
DEFAULT_PROMPT_LENGTH = 2048


# A default that depends on other settings gets those that are defined before it.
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

    models: Names = Field(("FacebookAI/roberta-base",), description="Hub names or folders of encoders.", min_length=1)
    revisions: Annotated[dict[str, Name], Paired] = Field(
        {},
        description="For each hub model, the commit, tag or branch to take. Any other model is taken at its latest "
        "commit.",
    )
    plugins: Names = Field((), description="Python files that register perturbations or penalties of your own.")
    perturbations: Names = Field(
        default_factory=_default_perturbations,
        description="The views of the dev set, each of which is a condition too: the paper's four, and those that you "
        "registered. You may list `near_miss`, `near_miss_local`, `mlm_question` and `del_answer`.",
        min_length=1,
    )
    terms_of_all: Names = Field(
        tuple(PAPER),
        description="What `all` trains against. If you list `perturbations`, it is those, less our natural ones.",
    )
    conditions: Names = Field(
        default_factory=_default_conditions,
        description="`none`, each perturbation and `all`. Add `untrained` to evaluate a model as it is.",
        min_length=1,
    )
    seeds: Annotated[tuple[NonNegative, ...], Listed] = Field((0, 1, 2), description="One run per seed.", min_length=1)
    lambdas: dict[str, Annotated[float, Number, Field(ge=0)]] = Field(
        {},
        description="The weight of each entropy term, or one number for all. One that is neither stated nor searched "
        f"for is {DEFAULT_LAMBDA}.",
    )
    penalty: Name = Field(ENTROPY, description="`entropy`, or the name of a penalty that you registered in its place.")

    search: Names = Field((), description="Perturbations whose lambda is searched for, on the first seed.")
    lambda_grid: Annotated[tuple[Positive, ...], Listed] = Field(
        (0.01, 0.1, 1.0, 5.0), description="The lambdas that the search tries.", min_length=1
    )
    search_rule: Literal["f1", "guarded", "smallest"] = Field(
        "guarded",
        description="`f1`: best F1 on the dev set. `guarded`: largest lambda that spares clean held-out questions. "
        "`smallest`: smallest that is learnt and spares them, scaled down for `all` until that spares them too.",
    )
    search_size: NonNegative = Field(
        default_factory=_default_search_size,
        description="Dev questions, at most half of all, that are held out: they guide choices, and no result reports "
        "them. It is 200 if a search needs them, and else 0.",
    )
    search_train_size: Limit = Field(
        None, description="Training questions of the search's runs, if fewer than `train_size`."
    )

    train_data: Name = Field(
        "squad_train", description="A named data set, a file, `HUB_NAME:SPLIT`, a Dataset or a DataFrame."
    )
    dev_data: Name = Field("squad_dev", description="The in-domain test set, seen clean and through each perturbation.")
    ood_data: Names = Field(
        ("searchqa", "hotpotqa", "nq", "newsqa", "triviaqa"), description="Test sets of other domains."
    )
    adversarial_data: Names = Field(
        ("addsent", "addonesent"), description="Test sets scored by each group's worst variant."
    )
    train_size: Limit = Field(None, description="Training questions; `null` takes all.")
    eval_size: Limit = Field(None, description="Dev questions; `null` takes all.")
    ood_size: Limit = Field(None, description="Questions from each other domain; `null` takes `eval_size`.")
    adversarial_size: Limit = Field(None, description="Groups from each adversarial set; `null` takes `eval_size`.")

    keep_answer: bool = Field(True, description="`shuf_word` moves each gold span as one unit.")
    spacing: Literal["natural", "tokenized"] = Field(
        "natural", description="`tokenized` applies `respace` after perturbing."
    )
    language: str = Field(
        "en", description="The code of the texts' language, for sentence boundaries.", pattern="^[a-z]{2,3}$"
    )
    function_words: Names = Field(
        (), description="What `del_func` deletes, in place of our English list: a file, or the words."
    )
    mlm_model: Name = Field("FacebookAI/roberta-base", description="The masked language model of `mlm_question`.")

    gold_as: GoldAs = Field(
        "auto",
        description="How a file with options names the right one: `text`, `letter`, or a number `from_0` or `from_1`.",
    )
    prompt: Name | None = Field(
        None,
        description="What a model that writes is asked, with `{context}`, `{question}` and any `{options}`; `null` "
        "takes ours.",
    )
    max_prompt_length: Limit = Field(
        None,
        description="Tokens in a prompt; `null` takes as many as the model's config states, or "
        f"{DEFAULT_PROMPT_LENGTH:,} if it states no limit, as T5's.",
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
        description="A written answer that holds one of these phrases abstains, unless it is the right answer.",
    )

    checkpoint_minutes: Positive = Field(5.0, description="Time between the checkpoints from which a run resumes.")
    checkpoint_steps: Limit = Field(None, description="Also checkpoint after every so many steps.")
    report_to: Annotated[tuple[Literal["tensorboard", "wandb"], ...], Listed] = Field(
        (), description="Where to send the curves while a run goes: `tensorboard`, `wandb` or both."
    )
    parameters: dict[str, Any] = Field(
        {},
        description="Values for the notebooks' own parameters, such as `curve_sizes`, where a notebook leaves them at "
        "`None`.",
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
        fixed = ["none", "all", "untrained"] if self.terms_of_all else ["none", "untrained"]
        return [*fixed, *self.perturbations]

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
        """How the entropy terms differ from the paper's. It is empty by default, and then adds nothing to a key."""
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
    """Make a `Config` of what a user gave. A file of function words is read, so that records hold the words."""
    words = settings.get("function_words")
    if isinstance(words, str | Path) and _is_file_name(str(words)):
        settings["function_words"] = read_word_list(str(words))
    return Config(**settings)


def require_settings(names: Iterable[str], place: str = "") -> None:
    """Refuse a name that is no setting, or that no longer is one. The error begins with `place`."""
    for name in map(str, names):
        if name in STEPS:
            raise PerturbQAError(f"{place}The setting {name!r} is gone: {STEPS[name]}")
        if name not in Config.model_fields and name.partition(".")[0] not in BY_NAME:
            raise PerturbQAError(f"{place}Unknown setting {name!r}; {suggestion(name, Config.model_fields)}")


def _is_file_name(text: str) -> bool:
    """Any text but a list counts as one, so that a mistyped file is an error and not a list of one word."""
    return bool(text) and not text.startswith("[") and split_list(text) == [text]


def _require_known(setting: str, values: Iterable[str], known: Iterable[str]) -> None:
    for value in values:
        if value not in known:
            raise PerturbQAError(f"Unknown name {value!r} in {setting!r}; {suggestion(str(value), known)}")
