"""A Hugging Face encoder with a QA head, together with its windows and padding."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError, first_line
from perturbqa.model.batching import OWN_PAD_POSITIONS, SHARED_PAD_POSITION, Batch, Padding, Row, collate, micro_batches
from perturbqa.model.checks import qa_head, require_embeddings, require_positions, unsupported
from perturbqa.model.hardware import Hardware
from perturbqa.model.loading import load_model, load_tokenizer, quietly, writes
from perturbqa.model.saving import save_model, write_card
from perturbqa.model.windows import Windower


class Reader:
    def __init__(self, model: Any, tokenizer: Any, config: Config, hardware: Hardware | None = None) -> None:
        self.config = config
        self.hardware = hardware or Hardware.detect(config)
        self.model = model.to(self.hardware.device)
        # On a GPU, later releases of transformers would download kernels and swap them in at each `train` or `eval`.
        # We run no code from the hub, and those kernels may not compile, or have no gradient.
        if getattr(model, "use_kernels", False):
            model.use_kernels = False
        self.tokenizer = tokenizer
        self.windows = Windower(tokenizer, config)
        self.padding = _padding(model, tokenizer, config)
        self.last_start: list[float] = []  # see RunIdentity
        self.trainings: list[dict[str, Any]] = []  # the settings of each that finished, for the model card
        qa_head(model).register_forward_hook(_in_fp32)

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
        if writes(name, revision):
            raise PerturbQAError(
                f"{name} writes its answers, and this needs an encoder that marks them, such as "
                "FacebookAI/roberta-base; `perturbqa audit` tests a model that writes, as it is"
            )
        tokenizer = load_tokenizer(name, revision)
        if tokenizer.pad_token_id is None:
            raise PerturbQAError(f"{name}: its tokenizer has no padding token")
        model = load_model(name, revision, new_head_seed)
        require_positions(model, config)
        reader = cls(model, tokenizer, config, hardware)
        require_embeddings(model, tokenizer, reader.windows([("a", "b")])[0][0], reader.padding.takes_type_ids)
        try:
            with torch.no_grad(), quietly():
                reader.forward(reader.smallest_batch().inputs)
        except Exception as error:  # each architecture has its own needs, such as an image or a table's columns
            raise unsupported(model, f"on a question and a passage alone it fails with: {first_line(error)}") from error
        return reader

    def save(self, folder: str | Path, data: str = "") -> None:
        """Write a checkpoint that `AutoModelForQuestionAnswering` loads. Its card names `data` as the training data."""
        save_model(self.model, self.tokenizer, Path(folder))
        write_card(Path(folder), self.model.name_or_path, data, self.trainings)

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

    def smallest_batch(self) -> Batch:
        ((window,),) = self.windows([("a", "b")])
        return collate([Row(window, self.padding.choose(len(window.input_ids)))], self.padding, self.hardware.device)

    def logits(self, batch: Batch) -> torch.Tensor:
        """Start and end logits, of shape (windows, 2, positions)."""
        with self.hardware.autocast():
            return self.forward(batch.inputs)

    def forward(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        """The same, in the caller's precision."""
        with self.hardware.kernels():
            output = self.model(**inputs, return_dict=True)
        return torch.stack([output.start_logits, output.end_logits], dim=1)

    def training(self) -> AbstractContextManager[None]:
        """Plain attention, except on NVIDIA's GPUs: FastDropout needs it, and MPS has no fused one with dropout."""
        return self.attention("eager") if self.hardware.device.type in ("cpu", "mps") else nullcontext()

    @contextmanager
    def attention(self, name: str) -> Iterator[None]:
        """Meanwhile the model uses the attention that transformers knows by this name."""
        before = self.model.config._attn_implementation
        if before == name:
            yield
            return
        self.model.set_attn_implementation(name)
        try:
            yield
        finally:
            self.model.set_attn_implementation(before)


def _padding(model: Any, tokenizer: Any, config: Config) -> Padding:
    kind, arguments = model.config.model_type, inspect.signature(model.forward).parameters
    by_position = kind in OWN_PAD_POSITIONS and "position_ids" in arguments
    stand_ins = config.pad_stand_ins if by_position else None
    if kind in SHARED_PAD_POSITION and config.pad_stand_ins:
        stand_ins = 1
    takes_type_ids = "token_type_ids" in arguments and "token_type_ids" in tokenizer.model_input_names
    return Padding(tokenizer.pad_token_id, config.max_length, stand_ins, by_position, takes_type_ids)


def _in_fp32(head: Any, inputs: tuple[torch.Tensor, ...], _: torch.Tensor) -> torch.Tensor:
    """Half-precision logits are too coarse for an entropy near its ceiling. The head is tiny, so run it again."""
    with torch.autocast(inputs[0].device.type, enabled=False):
        return torch.nn.functional.linear(inputs[0].float(), head.weight, head.bias)
