"""Check that a loaded model fits its tokenizer and our settings, and raise a one-line error if it does not."""

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from perturbqa.errors import PerturbQAError
from perturbqa.model.batching import SHARED_PAD_POSITION
from perturbqa.model.recipe import Recipe
from perturbqa.model.windows import Window


def qa_head(model: PreTrainedModel) -> torch.nn.Linear:
    """Find the layer that gives the start and end logits: the last linear one with two outputs."""
    heads = [module for module in model.modules() if isinstance(module, torch.nn.Linear) and module.out_features == 2]
    if not heads:
        raise unsupported(model, "its QA head is not one linear layer that gives start and end")
    return heads[-1]


def require_positions(model: PreTrainedModel, recipe: Recipe) -> None:
    """Refuse a model that has fewer positions than a window has tokens."""
    positions = getattr(model.config, "max_position_embeddings", None) or -1  # XLNet says -1 for no limit
    if model.config.model_type in SHARED_PAD_POSITION:  # their first token comes after the padding's position
        positions -= model.config.pad_token_id + 1
    if 0 < positions < recipe.max_length:
        raise PerturbQAError(
            f"{model.name_or_path} has {positions} positions, fewer than max_length={recipe.max_length}; set "
            f"max_length={positions}, overlap={positions // 3} and max_question_length={positions // 4}"
        )


def require_embeddings(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, window: Window, takes_type_ids: bool
) -> None:
    """Refuse a model that lacks an embedding for a token or a segment that its tokenizer can give.

    `window` is any window, and shows which separators and segments the tokenizer uses.
    """
    embeddings = len(model.get_input_embeddings().get_parameter("weight"))
    # A special token is never read from a text, so only those in the window and the padding count.
    special_ids = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    text_ids = set(tokenizer.get_vocab().values()) - special_ids
    if max(*text_ids, *window.input_ids, tokenizer.pad_token_id) >= embeddings:
        raise PerturbQAError(
            f"{model.name_or_path}: its tokenizer has {len(tokenizer)} tokens, but the model has embeddings for "
            f"{embeddings}; call model.resize_token_embeddings(len(tokenizer)) and save it again"
        )
    segments = getattr(model.config, "type_vocab_size", 0)
    if takes_type_ids and 0 < segments <= max(window.type_ids):
        raise PerturbQAError(
            f"{model.name_or_path}: its tokenizer marks {max(window.type_ids) + 1} segments, but the model has "
            f"type_vocab_size={segments}; they do not belong together"
        )


def unsupported(model: PreTrainedModel, cause: str) -> PerturbQAError:
    """The error for an architecture that we cannot run."""
    return PerturbQAError(f"Cannot run {model.name_or_path}, a {type(model).__name__}: {cause}")
