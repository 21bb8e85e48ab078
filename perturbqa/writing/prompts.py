"""What a model that writes is asked, as tokens. Whatever a user's text holds, it stays text."""

import re
from string import ascii_uppercase as LETTERS
from typing import TYPE_CHECKING, Any, NamedTuple

from perturbqa.config import DEFAULT_PROMPT_LENGTH, Config
from perturbqa.data.example import Example, Span
from perturbqa.errors import PerturbQAError, refusing
from perturbqa.writing.replies import REASONING_START

if TYPE_CHECKING:
    from transformers import PreTrainedConfig

# A record's key holds only a prompt of the user's, so a change to these must raise ASKING_VERSION.
WRITE = (
    "Read the passage and answer the question in a few words.\n\nPassage: {context}\n\nQuestion: {question}\n\nAnswer:"
)
CHOOSE = (
    "Passage: {context}\n\nQuestion: {question}\n\n{options}\n\nAnswer with the letter of the best option.\n\nAnswer:"
)

_FIELD = re.compile(r"\{(context|question|options)\}")
_MESSAGE = "PERTURBQA-MESSAGE"
_OPEN_REASONING = re.compile(rf"{REASONING_START.pattern}(\s*)\Z")
# What configs call their number of positions: most of them, LED's, and MPT's.
_POSITIONS = ("max_position_embeddings", "max_encoder_position_embeddings", "max_seq_len")


class Prompt(NamedTuple):
    ids: list[int]
    is_cut: bool


def template_for(given: str | None, example: Example) -> str:
    return given or (CHOOSE if example.options else WRITE)


def prompt_for(example: Example, tokenizer: Any, architecture: "PreTrainedConfig", config: Config) -> Prompt:
    """The prompt of these settings, cut to what a model of this architecture takes."""
    has_encoder = architecture.is_encoder_decoder
    positions = _stated_positions(architecture)
    if positions is None:  # relative positions, as T5's, set no limit, whatever the tokenizer says
        room = config.max_prompt_length or DEFAULT_PROMPT_LENGTH
    else:
        if not has_encoder and not example.options:  # the answer takes positions too
            positions -= config.max_answer_length
        room = min(config.max_prompt_length or tokenizer.model_max_length, positions)
    return encode(tokenizer, config.prompt, example, room, is_continued=not has_encoder)


def encode(tokenizer: Any, template: str | None, example: Example, room: int, is_continued: bool = False) -> Prompt:
    """In the model's chat template, if it has one. The passage loses its end if there are over `room` tokens.

    A prompt that the model is to continue does not get the end token that some tokenizers append.
    """
    values = {"context": example.context, "question": example.question}
    if example.options:
        values["options"] = "\n".join(f"{LETTERS[n]}. {option}" for n, option in enumerate(example.options))
    template = template_for(template, example)
    if set(_FIELD.findall(template)) != set(values):
        raise PerturbQAError(f"For this data, the prompt should have just the fields {{{'}, {'.join(values)}}}")
    if tokenizer.chat_template:
        chat = chat_frame(tokenizer)
        template = chat.replace(_MESSAGE, template.strip()) + reasoning_end(chat)
    text, places = _filled(template, values)
    tokens = _tokens(tokenizer, text, places, is_continued)
    passage = [n for n, (_, field) in enumerate(tokens) if field == "context"]
    excess = max(len(tokens) - room, 0)
    if excess > len(passage):
        raise PerturbQAError(f"Question {example.id!r} does not fit in {room} tokens, even without its passage")
    dropped = set(passage[len(passage) - excess :])
    return Prompt([token for n, (token, _) in enumerate(tokens) if n not in dropped], bool(excess))


def chat_frame(tokenizer: Any) -> str:
    """What the chat template puts around one message, up to where the reply begins."""
    message = [{"role": "user", "content": _MESSAGE}]
    with refusing(f"The chat template of {tokenizer.name_or_path} fails"):
        return tokenizer.apply_chat_template(message, tokenize=False, add_generation_prompt=True, enable_thinking=False)


def reasoning_end(chat: str) -> str:
    """What closes a block of reasoning that the template leaves open, in the template's own spacing."""
    if not (opened := _OPEN_REASONING.search(chat)):
        return ""
    tag, space = opened.groups()
    return f"{space}</{tag}>{space}{space}"


def _stated_positions(architecture: "PreTrainedConfig") -> int | None:
    reader = getattr(architecture, "encoder", architecture).get_text_config()
    return next(filter(None, (getattr(reader, name, None) for name in _POSITIONS)), None)


def _filled(template: str, values: dict[str, str]) -> tuple[str, list[tuple[str, Span]]]:
    """The text, and where each field stands in it."""
    text, *parts = _FIELD.split(template)
    places = []
    for field, following in zip(parts[::2], parts[1::2], strict=True):
        places.append((field, (len(text), len(text) + len(values[field]))))
        text += values[field] + following
    return text, places


def _tokens(tokenizer: Any, text: str, places: list[tuple[str, Span]], is_continued: bool) -> list[tuple[int, str]]:
    """Each token with the field that it lies in."""
    whole = tokenizer(text, add_special_tokens=not tokenizer.chat_template, return_offsets_mapping=True, verbose=False)
    located = list(zip(whole.input_ids, whole.offset_mapping, strict=True))
    sequences = whole.sequence_ids()  # None for a token that the tokenizer added
    while is_continued and located and sequences[len(located) - 1] is None:
        located.pop()
    special = {n: added.content for n, added in tokenizer.added_tokens_decoder.items() if added.special}
    tokens = []
    for token, (start, end) in located:
        # Some tokenizers give a token of spaces no width, and put it where the spaces end.
        start = min(start, end - 1)
        field = next((name for name, (first, last) in places if max(start, first) < min(end, last)), "")
        name = special.get(token, "")
        if field and name and (token != tokenizer.unk_token_id or name in text[start:end]):
            # Spelt in two parts: `split_special_tokens` would not do, as T5's vocabulary has such tokens as words too.
            parts = tokenizer([name[:1], name[1:]], add_special_tokens=False).input_ids
            tokens += [(piece, field) for part in parts for piece in part]
        else:
            tokens.append((token, field))
    return tokens
