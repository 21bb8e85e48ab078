"""A Hugging Face encoder with a QA head, together with its windows and padding."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError, first_line
from perturbqa.model.batching import Batch, Padding, Row, collate, micro_batches
from perturbqa.model.hardware import Hardware
from perturbqa.model.windows import Windower

# Every pad has the same position, so one stand-in is exact.
_SHARED_PAD_POSITION = {"roberta", "xlm-roberta", "camembert"}
# Each pad has its own position, so stand-ins are an estimate. Any other architecture is padded in full.
_OWN_PAD_POSITIONS = {"bert", "distilbert", "electra", "albert"}


class Reader:
    def __init__(self, model: Any, tokenizer: Any, config: Config, hardware: Hardware | None = None) -> None:
        self.config = config
        self.hardware = hardware or Hardware.detect(config)
        self.model = model.to(self.hardware.device)
        self.tokenizer = tokenizer
        self.windows = Windower(tokenizer, config)
        self.padding = _padding(model, tokenizer, config)
        self.last_start: list[float] = []  # see RunIdentity
        heads = [m for m in model.modules() if isinstance(m, torch.nn.Linear) and m.out_features == 2]
        heads[-1].register_forward_hook(_in_fp32)

    @classmethod
    def load(
        cls,
        name: str | Path,
        config: Config,
        *,
        revision: str | None = None,
        new_head_seed: int | None = None,
        hardware: Hardware | None = None,
    ) -> "Reader":
        """Load a hub model or a folder. Without `new_head_seed`, its QA head must be trained already."""
        revision = revision or config.revisions.get(str(name))
        tokenizer = load_tokenizer(name, revision)
        torch.manual_seed(new_head_seed or 0)
        with _loading(name):
            model, report = AutoModelForQuestionAnswering.from_pretrained(
                name,
                revision=revision,
                num_labels=2,  # start and end, whatever a classifier or a ranker had
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
            )
        missing = sorted(report["missing_keys"])
        if any(key.startswith(f"{model.base_model_prefix}.") and "pooler" not in key for key in missing):
            raise PerturbQAError(f"{name}: the checkpoint lacks weights of its encoder, such as {missing[0]}")
        if missing and new_head_seed is None:
            raise PerturbQAError(f"{name} has no trained QA head, so it cannot be evaluated as it is; train it first")
        positions = getattr(model.config, "max_position_embeddings", config.max_length)
        if model.config.model_type in _SHARED_PAD_POSITION:
            positions -= model.config.pad_token_id + 1
        if config.max_length > positions:
            raise PerturbQAError(
                f"{name} has {positions} positions, fewer than max_length={config.max_length}; set max_length="
                f"{positions}, overlap={positions // 3} and max_question_length={positions // 4}"
            )
        return cls(model, tokenizer, config, hardware)

    def save(self, folder: Path) -> None:
        """Write a checkpoint that `AutoModelForQuestionAnswering` loads."""
        with _quietly():
            self.model.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    def freeze_lower_layers(self) -> None:
        """Apply `trainable_layers`."""
        count = self.config.trainable_layers
        if count is None:
            return
        depth = self.model.config.num_hidden_layers
        stacks = [m for m in self.model.base_model.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == depth]
        if not stacks or count > depth:
            layers = f"{depth} layers" if stacks else "no separate layers"
            raise PerturbQAError(f"trainable_layers={count}, but {self.model.name_or_path} has {layers}")
        self.model.base_model.requires_grad_(False)
        stacks[0][-count:].requires_grad_(True)

    def batches(self, rows: Sequence[Row]) -> Iterator[tuple[list[Row], Batch]]:
        for group in micro_batches(rows, self.hardware.token_budget, self.hardware.pass_cost):
            yield group, collate(group, self.padding, self.hardware.device)

    def logits(self, batch: Batch) -> torch.Tensor:
        """Start and end logits, of shape (windows, 2, positions)."""
        with self.hardware.autocast():
            return self.forward(batch.inputs)

    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        """The same, in the caller's precision."""
        with self.hardware.kernels():
            output = self.model(**inputs)
        return torch.stack([output.start_logits, output.end_logits], dim=1)

    @contextmanager
    def training(self) -> Iterator[None]:
        """Plain attention, except on NVIDIA's GPUs: FastDropout needs it, and MPS has no fused one with dropout."""
        before = self.model.config._attn_implementation
        if self.hardware.device.type in ("cpu", "mps"):
            self.model.set_attn_implementation("eager")
        try:
            yield
        finally:
            self.model.set_attn_implementation(before)


def load_tokenizer(name: str | Path, revision: str | None = None) -> Any:
    with _loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise PerturbQAError(f"{name} has no fast tokenizer, which character offsets need")
    if tokenizer.pad_token_id is None or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise PerturbQAError(f"{name}: its tokenizer is missing, or has no padding token")
    return tokenizer


def _padding(model: Any, tokenizer: Any, config: Config) -> Padding:
    kind, arguments = model.config.model_type, inspect.signature(model.forward).parameters
    by_position = kind in _OWN_PAD_POSITIONS and "position_ids" in arguments
    stand_ins = config.pad_stand_ins if by_position else None
    if kind in _SHARED_PAD_POSITION and config.pad_stand_ins:
        stand_ins = 1
    takes_type_ids = "token_type_ids" in arguments and "token_type_ids" in tokenizer.model_input_names
    return Padding(tokenizer.pad_token_id, config.max_length, stand_ins, by_position, takes_type_ids)


def _in_fp32(head: Any, inputs: tuple[torch.Tensor, ...], _: torch.Tensor) -> torch.Tensor:
    """Half-precision logits are too coarse for an entropy near its ceiling. The head is tiny, so run it again."""
    with torch.autocast(inputs[0].device.type, enabled=False):
        return torch.nn.functional.linear(inputs[0].float(), head.weight, head.bias)


@contextmanager
def _loading(name: str | Path) -> Iterator[None]:
    try:
        with _quietly():
            yield
    except Exception as error:  # the hub, the file formats and each architecture raise their own kinds
        if "trust_remote_code" in str(error):
            raise PerturbQAError(f"{name} needs code of its own, which perturbqa never runs") from error
        raise PerturbQAError(f"Cannot load the model {name}: {first_line(error)}") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """transformers reports a new QA head as a problem; `Reader.load` checks for the real ones."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
