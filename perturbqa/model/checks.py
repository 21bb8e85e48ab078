"""Whether a loaded model can read with its tokenizer and our settings. If not, it is refused in one line."""

from typing import Any

import torch

from perturbqa.config import Config
from perturbqa.errors import PerturbQAError
from perturbqa.model.batching import SHARED_PAD_POSITION
from perturbqa.model.windows import Window


def qa_head(model: Any) -> torch.nn.Linear:
    heads = [m for m in model.modules() if isinstance(m, torch.nn.Linear) and m.out_features == 2]
    if not heads:
        raise unsupported(model, "its QA head is not one linear layer that gives start and end")
    return heads[-1]


def require_positions(model: Any, config: Config) -> None:
    positions = getattr(model.config, "max_position_embeddings", None) or -1  # XLNet says -1 for no limit
    if model.config.model_type in SHARED_PAD_POSITION:
        positions -= model.config.pad_token_id + 1
    if 0 < positions < config.max_length:
        raise PerturbQAError(
            f"{model.name_or_path} has {positions} positions, fewer than max_length={config.max_length}; set "
            f"max_length={positions}, overlap={positions // 3} and max_question_length={positions // 4}"
        )


def require_embeddings(model: Any, tokenizer: Any, window: Window, takes_type_ids: bool) -> None:
    """Every id that the tokenizer can give needs a row in the model. `window` shows its separators and segments."""
    rows = len(model.get_input_embeddings().weight)
    special = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}  # never read in text
    if max(*set(tokenizer.get_vocab().values()) - special, *window.input_ids, tokenizer.pad_token_id) >= rows:
        raise PerturbQAError(
            f"{model.name_or_path}: its tokenizer has {len(tokenizer)} tokens, but the model has embeddings for "
            f"{rows}; call model.resize_token_embeddings(len(tokenizer)) and save it again"
        )
    segments = getattr(model.config, "type_vocab_size", 0)
    if takes_type_ids and 0 < segments <= max(window.type_ids):
        raise PerturbQAError(
            f"{model.name_or_path}: its tokenizer marks {max(window.type_ids) + 1} segments, but the model has "
            f"type_vocab_size={segments}; they do not belong together"
        )


def unsupported(model: Any, cause: str) -> PerturbQAError:
    return PerturbQAError(f"Cannot run {model.name_or_path}, a {type(model).__name__}: {cause}")
