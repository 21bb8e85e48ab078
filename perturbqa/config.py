"""Every setting of a study, in one flat, frozen, validated class."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from perturbqa.errors import PerturbQAError, first_line, suggestion
from perturbqa.model.masked import MaskedModel
from perturbqa.penalties import ENTROPY, PENALTIES, penalty_identity
from perturbqa.perturbations.language import Language, read_word_list
from perturbqa.perturbations.registry import PAPER, PERTURBATIONS, is_natural, registered
from perturbqa.perturbations.view import CLEAN, View
from perturbqa.plugins import Function, load_for_study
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
    split_list,
    split_pairs,
)

PUBLISHED = "published"  # the first study, which continues a QA checkpoint
MAIN_STUDY = "published/minilm"  # what most chapters show
MANIFEST = "manifest.json"
PRESET_FOLDER = Path(__file__).parent / "presets"
TRAINING_PRESETS = ("demo", "cpu", "colab", "paper", "minilm", "natural", "t4", "base", "spacing")

# The settings that shape a model's inputs and outputs, and with the rest of the recipe, its weights.
READING = ("max_length", "overlap", "max_question_length", "entropy_over", "pad_stand_ins", "precision")
RECIPE = (*READING, "epochs", "batch_size", "learning_rate", "trainable_layers", "train_size")

# The winners of the first study's search. The paper does not list its own.
DEFAULT_LAMBDAS = {"del_func": 5.0, "del_que": 0.1, "shuf_word": 5.0, "shuf_sent": 0.1}


def _setting(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default=default, description=description, **bounds)


def _terms_of_all(perturbations: Iterable[str], plugins: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in perturbations if not is_natural(name, plugins))


def _conditions(perturbations: Iterable[str], plugins: Iterable[str]) -> tuple[str, ...]:
    return ("none", *perturbations, *(["all"] if _terms_of_all(perturbations, plugins) else []))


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
        description="What `all` trains against and the dev set is viewed through: the paper's four, and yours. "
        "You may add `near_miss`, `near_miss_local`, `mlm_question` and `del_answer`, which stay out of `all`.",
        min_length=1,
    )
    conditions: Names = Field(
        default_factory=lambda given: _conditions(given.get("perturbations", ()), given.get("plugins", ())),
        description="`none`, each perturbation and `all`. Add `untrained` to evaluate a model as it is.",
        min_length=1,
    )
    seeds: Annotated[tuple[Natural, ...], Listed] = _setting((0, 1, 2), "One run per seed.", min_length=1)
    lambdas: dict[str, Annotated[float, Number, Field(ge=0)]] = _setting(
        {},
        "The weight of each entropy term, or one number for all. It overrides the search and the defaults: "
        + "".join(f"{weight:g} for `{name}`, " for name, weight in DEFAULT_LAMBDAS.items())
        + "and 1 for any other.",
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
    search_size: Count = _setting(200, "Dev questions, at most half of all, that only the search sees, unless by `f1`.")
    search_train_size: Limit = _setting(None, "Training questions of the search's runs, if fewer than `train_size`.")
    pilot: Names = _setting(
        (), "Perturbations tried as in the search, but also scored with a distracting sentence of ours. You choose."
    )
    check_share: bool = _setting(False, "Repeat the search's run of `all` with `entropy_share=1`, to compare the two.")
    curve_sizes: Annotated[tuple[Count, ...], Listed] = _setting(
        (), "Smaller values of `train_size` at which `none` and `all` are also trained, and tested on the dev set."
    )

    train_data: Name = _setting("squad_train", "A named data set, a file, `HUB_NAME:SPLIT`, a Dataset or a DataFrame.")
    dev_data: Name = _setting("squad_dev", "The in-domain test set, seen clean and through each perturbation.")
    ood_data: Names = _setting(("searchqa", "hotpotqa", "nq", "newsqa", "triviaqa"), "Test sets of other domains.")
    adversarial_data: Names = _setting(("addsent", "addonesent"), "Test sets scored by each group's worst variant.")
    train_size: Limit = _setting(None, "Training questions; `null` takes all.")
    eval_size: Limit = _setting(None, "Dev questions, and the most that any other test set gets; `null` takes all.")
    ood_size: Limit = _setting(None, "Questions from each other domain, if fewer than `eval_size`.")
    adversarial_size: Limit = _setting(None, "Groups from each adversarial set, if fewer than `eval_size`.")
    headline: Names = _setting((), "Conditions that get `eval_size` questions from every test set, not just from dev.")

    follow_up: Names = _setting(
        (),
        "If set, the models after the first are a smaller check: they take its lambdas, have no `headline` and no "
        "spacing experiment, and only these conditions get every seed and, if searched for, the lambda grid.",
    )
    reference_models: Names = _setting((), "QA checkpoints to test as they are, with each reading of `shuf_word`.")
    reference_scale: Count = _setting(2, "Those need no training, so they get this many times `eval_size` questions.")

    keep_answer: bool = _setting(True, "`shuf_word` moves each gold span as one unit.")
    spacing: Literal["natural", "tokenized"] = _setting("natural", "`tokenized` applies `respace` after perturbing.")
    language: str = _setting("en", "The code of the texts' language, for sentence boundaries.", pattern="^[a-z]{2,3}$")
    function_words: Names = _setting((), "What `del_func` deletes, in place of our English list: a file, or the words.")
    mlm_model: Name = _setting("FacebookAI/roberta-base", "The masked language model of `mlm_question`.")
    entropy_over: Literal["padded", "context"] = _setting(
        "padded", "Entropy covers all `max_length` positions if `padded`, and only the passage if `context`."
    )

    spacing_data: Names = _setting(("nq",), "Pre-tokenized test sets for the spacing experiment; `[]` skips it.")
    spacing_lambda: Positive = _setting(1.0, "The lambda of `shuf_sent` in the spacing experiment.")
    tokenizers: Names = _setting(
        ("FacebookAI/roberta-base", "google-bert/bert-base-uncased"), "Whose token ids the spacing experiment compares."
    )

    epochs: Count = _setting(2, "Passes over the training questions.")
    batch_size: Count = _setting(32, "Examples per step, over all processes.")
    learning_rate: Positive = _setting(3e-5, "Adam's rate at the first step; it falls linearly to zero.")
    trainable_layers: Limit = _setting(None, "Train only this many top layers and the head; `null` trains everything.")
    max_length: Count = _setting(384, "Tokens in a window.")
    overlap: Natural = _setting(128, "Context tokens that neighbouring windows share.")
    max_question_length: Count = _setting(64, "Tokens of the question that are kept.")
    max_answer_length: Count = _setting(30, "Tokens in the longest span that can be predicted.")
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

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        _require_known("perturbations", self.perturbations, registered())
        _require_known("conditions", self.conditions, self.known_conditions)
        for setting in ("headline", "follow_up"):  # a preset may list one that `perturbations` now leaves out
            _require_known(setting, getattr(self, setting), ["none", "all", *registered()])
        _require_known("lambdas", self.lambdas, registered())
        _require_known("search", self.search, registered())
        _require_known("pilot", self.pilot, registered())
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
    def terms_of_all(self) -> tuple[str, ...]:
        return _terms_of_all(self.perturbations, self.plugins)

    @property
    def text_language(self) -> Language:
        return Language.of(self.language, self.function_words)

    @property
    def masked_model(self) -> MaskedModel:
        return MaskedModel(self.mlm_model, self.revisions.get(self.mlm_model))

    def view(self, name: str) -> View:
        """How these settings show an example through a perturbation, or `clean`."""
        if name == CLEAN:
            return View(CLEAN)
        needs_model = "mlm_question" in name.split("+") and is_natural("mlm_question", self.plugins)
        mlm = self.masked_model if needs_model else None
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

    def stated_lambda(self, perturbation: str) -> float:
        """The lambda of a perturbation that is not searched for."""
        return self.lambdas.get(perturbation, DEFAULT_LAMBDAS.get(perturbation, 1.0))


def load_config(preset: str | Path = "demo", file: str | Path | None = None, **overrides: Any) -> Config:
    """A preset's settings, overridden by a YAML file and then by keywords. `lambdas` merge name by name."""
    layers = [_preset_settings(preset), settings_in(file), overrides]
    require_settings(overrides)
    settings = {key: value for layer in layers for key, value in layer.items() if not key.startswith("lambdas")}
    for plugin in _validated(plugins=settings.get("plugins", ())).plugins:
        load_for_study(plugin)
    if isinstance(words := settings.get("function_words"), str | Path) and _is_file_name(str(words)):
        settings["function_words"] = read_word_list(str(words))  # records then hold the words, not a name
    names = _validated(**settings).perturbations
    lambdas = {name: value for layer in layers for name, value in _lambdas_in(layer, names).items()}
    return _validated(**settings, lambdas=lambdas)


def settings_in(file: str | Path | None) -> dict[str, Any]:
    settings = _read_yaml(Path(file).expanduser()) if file else {}
    require_settings(settings, place=f"{file}: ")
    return settings


def require_settings(names: Iterable[str], place: str = "") -> None:
    for name in map(str, names):
        if name not in Config.model_fields and not name.startswith("lambdas."):
            raise PerturbQAError(f"{place}Unknown setting {name!r}; {suggestion(name, Config.model_fields)}")


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """`KEY=VALUE` pairs from the command line. Values stay text until their setting gives them a type."""
    pairs = [assignment.partition("=") for assignment in assignments]
    for key, equals, _ in pairs:
        if not equals:
            raise PerturbQAError(f"--set takes KEY=VALUE, not {key!r}")
    require_settings(key.strip() for key, _, _ in pairs)
    return {key.strip(): value.strip() for key, _, value in pairs}


def _is_file_name(text: str) -> bool:
    """Anything but a list, so that a mistyped file is an error and not a list of one word."""
    return bool(text) and not text.startswith("[") and split_list(text) == [text]


def _require_known(setting: str, values: Iterable[str], known: Iterable[str]) -> None:
    for value in values:
        if value not in known:
            raise PerturbQAError(f"Unknown name {value!r} in {setting!r}; {suggestion(str(value), known)}")


def _validated(**settings: Any) -> Config:
    try:
        return Config(**settings)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        raise PerturbQAError(f"Setting {problem['loc'][0]!r} cannot be {problem['input']!r}: {cause}") from None


def _lambdas_in(layer: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    given = split_pairs(layer.get("lambdas", {}))
    lambdas = dict(given) if isinstance(given, Mapping) else dict.fromkeys(names, given)
    return lambdas | {key.partition(".")[2]: value for key, value in layer.items() if key.startswith("lambdas.")}


def _preset_settings(preset: str | Path) -> dict[str, Any]:
    if preset in TRAINING_PRESETS:
        return _read_yaml(PRESET_FOLDER / f"{preset}.yaml")
    manifest = published_folder(preset) / MANIFEST
    try:
        content = json.loads(manifest.read_bytes())
        if "revisions" not in content["settings"]:  # an early manifest has them only among its identities
            pinned = _preset_settings(content["preset"]).get("revisions", {})
            used = {model: content["identities"].get(f"the model {model}", own) for model, own in pinned.items()}
            return content["settings"] | {"revisions": used}
        return content["settings"]
    except (OSError, ValueError, KeyError) as error:
        raise PerturbQAError(f"{manifest} is missing or damaged: {first_line(error)}") from error


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        settings = yaml.safe_load(content)
    except OSError as error:
        raise PerturbQAError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise PerturbQAError(f"{path}{line}: not valid YAML ({error.problem})") from error
    except yaml.YAMLError as error:
        raise PerturbQAError(f"{path}: not UTF-8 or UTF-16 text ({first_line(error)})") from error
    if not isinstance(settings, dict | None):
        raise PerturbQAError(f"{path}: expected lines of `setting: value`")
    document = yaml.compose(content, yaml.SafeLoader)
    names = [key for key, _ in document.value] if settings and document else []
    for index, name in enumerate(names):
        if name.value in (earlier.value for earlier in names[:index]):  # YAML would keep the last in silence
            raise PerturbQAError(f"{path}, line {name.start_mark.line + 1}: {name.value!r} is set twice")
    return settings or {}


def sources_folder() -> Path:
    """Where the book's sources and notebooks are: inside an installed package, or beside a checked-out one."""
    package = Path(__file__).parent
    return package / "_sources" if (package / "_sources").is_dir() else package.parent


def published_folder(preset: str | Path = PUBLISHED) -> Path:
    """The records that a preset only reads: `published`, `published/NAME`, or any folder that `publish` wrote."""
    book = sources_folder() / "book"
    others = {f"{PUBLISHED}/{path.parent.name}": path.parent for path in sorted(book.glob(f"studies/*/{MANIFEST}"))}
    named, folder = {PUBLISHED: book / "results"} | others, Path(str(preset)).expanduser()
    if preset in named:
        return named[str(preset)]
    if not folder.is_dir():
        _require_known("preset", [str(preset)], [*named, *TRAINING_PRESETS])
    if not (folder / MANIFEST).is_file():
        raise PerturbQAError(f"The preset {preset} is a folder without a {MANIFEST}; `perturbqa publish` makes one")
    return folder.resolve()
