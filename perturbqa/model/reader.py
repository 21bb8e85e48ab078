"""A Hugging Face encoder with a QA head, together with its windows and padding."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from perturbqa.errors import PerturbQAError, first_line
from perturbqa.model.batching import OWN_PAD_POSITIONS, SHARED_PAD_POSITION, Batch, Padding, Row, collate, micro_batches
from perturbqa.model.checks import qa_head, require_embeddings, require_positions, unsupported
from perturbqa.model.hardware import Hardware
from perturbqa.model.loading import load_model, load_tokenizer, quietly, turn_off_hub_kernels, writes
from perturbqa.model.recipe import Recipe
from perturbqa.model.saving import save_model, write_card
from perturbqa.model.windows import Window, Windower


class Reader:
    """A model that marks its answer in a passage. Its `config` is a `Recipe`, or a study's `Config`, which is one."""

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        config: Recipe,
        hardware: Hardware | None = None,
    ) -> None:
        self.config = config
        self.hardware = hardware or Hardware.detect(config)
        self.model = model.to(self.hardware.device)
        turn_off_hub_kernels(model)
        self.tokenizer = tokenizer
        self.windows = Windower(tokenizer, config)
        self.padding = _padding_of(model, tokenizer, config)
        self.trainings: list[dict[str, object]] = []  # those that finished, for the model card
        qa_head(model).register_forward_hook(_repeat_in_fp32)

    @classmethod
    def load(
        cls,
        name: str | Path,
        config: Recipe,
        *,
        revision: str | None = None,
        new_head_seed: int | None = None,
        hardware: Hardware | None = None,
    ) -> "Reader":
        """Load a hub model or a folder. Without `new_head_seed`, its QA head must be trained already."""
        revision = revision or config.pinned_revision(str(name))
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
        require_embeddings(model, tokenizer, reader._smallest_window(), reader.padding.takes_type_ids)
        try:
            with torch.no_grad(), quietly():
                reader.forward(reader.smallest_batch().inputs)
        except Exception as error:  # an architecture may need more, such as an image or a table's columns
            raise unsupported(model, f"on a question and a passage alone it fails with: {first_line(error)}") from error
        return reader

    def save(self, folder: str | Path, data: str = "") -> None:
        """Write a checkpoint that `AutoModelForQuestionAnswering` loads. Its card names `data` as the training data."""
        save_model(self.model, self.tokenizer, Path(folder))
        write_card(Path(folder), self.model.name_or_path, data, self.trainings)

    def freeze_lower_layers(self) -> None:
        """Leave only the head and the top `trainable_layers` to be trained, if that setting is given."""
        count = self.config.trainable_layers
        if count is None:
            return
        encoder = self.model.base_model
        depth = self.model.config.num_hidden_layers
        # Architectures give their layers different names, but all keep them in a list as long as the model is deep.
        lists = [module for module in encoder.modules() if isinstance(module, torch.nn.ModuleList)]
        layers = next((modules for modules in lists if len(modules) == depth), None)
        if layers is None or count > depth:
            what_it_has = "no separate layers" if layers is None else f"{depth} layers"
            raise PerturbQAError(f"trainable_layers={count}, but {self.model.name_or_path} has {what_it_has}")
        encoder.requires_grad_(False)
        layers[-count:].requires_grad_(True)

    def batches(self, rows: Sequence[Row]) -> Iterator[tuple[list[Row], Batch]]:
        """Yield the rows in groups of similar width, each with its batch on the device."""
        for group in micro_batches(rows, self.hardware.token_budget, self.hardware.pass_cost):
            yield group, collate(group, self.padding, self.hardware.device)

    def smallest_batch(self) -> Batch:
        """One window whose question and context are a letter each."""
        window = self._smallest_window()
        row = Row(window, self.padding.choose(len(window.input_ids)))
        return collate([row], self.padding, self.hardware.device)

    def logits(self, batch: Batch) -> Tensor:
        """Compute start and end logits, of shape (windows, 2, positions), in the hardware's precision."""
        with self.hardware.autocast():
            return self.forward(batch.inputs)

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        """Compute the same logits in whatever precision the caller has set."""
        with self.hardware.kernels():
            output = self.model(**inputs, return_dict=True)
        return torch.stack([output.start_logits, output.end_logits], dim=1)

    def training_attention(self) -> AbstractContextManager[None]:
        """Meanwhile the model uses an attention that this device can train with dropout."""
        # On a CPU, `FastDropout` can reach only plain attention. Apple's MPS has no fused attention with dropout.
        if self.hardware.device.type in ("cpu", "mps"):
            return self.attention("eager")
        return nullcontext()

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

    def _smallest_window(self) -> Window:
        return self.windows([("a", "b")])[0][0]


def _padding_of(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, recipe: Recipe) -> Padding:
    """Decide how many pad positions this architecture needs to have computed. See `batching.py`."""
    architecture = model.config.model_type
    arguments = inspect.signature(model.forward).parameters
    takes_positions = architecture in OWN_PAD_POSITIONS and "position_ids" in arguments
    takes_type_ids = "token_type_ids" in arguments and "token_type_ids" in tokenizer.model_input_names
    if architecture in SHARED_PAD_POSITION and recipe.pad_stand_ins:
        stand_ins: int | None = 1
    elif takes_positions:
        stand_ins = recipe.pad_stand_ins
    else:
        stand_ins = None
    return Padding(tokenizer.pad_token_id, recipe.max_length, stand_ins, takes_positions, takes_type_ids)


def _repeat_in_fp32(head: torch.nn.Linear, inputs: tuple[Tensor, ...], _: Tensor) -> Tensor:
    """Run the tiny QA head again in fp32. Half-precision logits are too coarse for an entropy near its ceiling."""
    hidden = inputs[0]
    with torch.autocast(hidden.device.type, enabled=False):
        return torch.nn.functional.linear(hidden.float(), head.weight, head.bias)
