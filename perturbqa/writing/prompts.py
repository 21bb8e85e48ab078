"""Make the prompt for a model that writes, as tokens. A special token's name in a user's text stays plain text."""

import re
from string import ascii_uppercase as LETTERS
from typing import TYPE_CHECKING, NamedTuple, cast

from perturbqa.config import DEFAULT_PROMPT_LENGTH, Config
from perturbqa.data.example import Example, Span
from perturbqa.errors import PerturbQAError, refusing
from perturbqa.writing.replies import REASONING_START

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedTokenizerBase

# A record's key holds only a prompt of the user's, so a change to these must raise ASKING_VERSION.
WRITE = (
    "Read the passage and answer the question in a few words.\n\nPassage: {context}\n\nQuestion: {question}\n\nAnswer:"
)
CHOOSE = (
    "Passage: {context}\n\nQuestion: {question}\n\n{options}\n\nAnswer with the letter of the best option.\n\nAnswer:"
)

_FIELD = re.compile(r"\{(context|question|options)\}")
_MESSAGE = "PERTURBQA-MESSAGE"  # marks where a chat template puts the user's message
_OPEN_REASONING = re.compile(rf"{REASONING_START.pattern}(\s*)\Z")
# What configs call their number of positions: most of them, LED's, and MPT's.
_POSITIONS = ("max_position_embeddings", "max_encoder_position_embeddings", "max_seq_len")


class Prompt(NamedTuple):
    """The tokens that a model is given for one question."""

    ids: list[int]
    is_cut: bool  # whether the passage lost its end


class _Token(NamedTuple):
    id: int
    field: str  # the field of the template that it lies in, such as "context", or else ""


def template_for(users_template: str | None, example: Example) -> str:
    """Return the user's template if there is one, and else ours for this kind of question."""
    return users_template or (CHOOSE if example.options else WRITE)


def prompt_for(
    example: Example, tokenizer: "PreTrainedTokenizerBase", architecture: "PreTrainedConfig", config: Config
) -> Prompt:
    """Make an example's prompt under these settings, cut to what a model of this architecture takes."""
    has_encoder = architecture.is_encoder_decoder
    positions = _stated_positions(architecture)
    if positions is None:  # relative positions, as T5's, set no limit, whatever the tokenizer says
        room = config.max_prompt_length or DEFAULT_PROMPT_LENGTH
    else:
        if not has_encoder and not example.options:  # the answer takes positions too
            positions -= config.max_answer_length
        room = min(config.max_prompt_length or tokenizer.model_max_length, positions)
    return encode(tokenizer, config.prompt, example, room, is_continued=not has_encoder)


def encode(
    tokenizer: "PreTrainedTokenizerBase", template: str | None, example: Example, room: int, is_continued: bool = False
) -> Prompt:
    """Fill in the template, put it in the model's chat template if there is one, and tokenize it.

    If there are more than `room` tokens, the passage loses its end. `is_continued` says that the model goes on from
    the prompt's last token, so the prompt must not get the end token that some tokenizers append.
    """
    values = {"context": example.context, "question": example.question}
    if example.options:
        values["options"] = "\n".join(f"{LETTERS[index]}. {option}" for index, option in enumerate(example.options))
    template = template_for(template, example)
    if set(_FIELD.findall(template)) != set(values):
        fields = ", ".join("{" + name + "}" for name in values)
        raise PerturbQAError(f"For this data, the prompt should have just the fields {fields}")
    if tokenizer.chat_template:
        chat = chat_frame(tokenizer)
        template = chat.replace(_MESSAGE, template.strip()) + reasoning_end(chat)
    text, places = _filled(template, values)
    tokens = _tokens(tokenizer, text, places, is_continued)

    passage = [position for position, token in enumerate(tokens) if token.field == "context"]
    excess = max(len(tokens) - room, 0)
    if excess > len(passage):
        raise PerturbQAError(f"Question {example.id!r} does not fit in {room} tokens, even without its passage")
    dropped = set(passage[len(passage) - excess :])
    ids = [token.id for position, token in enumerate(tokens) if position not in dropped]
    return Prompt(ids, is_cut=excess > 0)


def chat_frame(tokenizer: "PreTrainedTokenizerBase") -> str:
    """Return the text that the chat template puts around one message, up to where the reply begins."""
    message = [{"role": "user", "content": _MESSAGE}]
    with refusing(f"The chat template of {tokenizer.name_or_path} fails"):
        chat = tokenizer.apply_chat_template(message, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    return cast(str, chat)


def reasoning_end(chat: str) -> str:
    """Return the text that closes a block of reasoning which the template leaves open, spaced as the template is."""
    if not (opened := _OPEN_REASONING.search(chat)):
        return ""
    tag, space = opened.groups()
    return f"{space}</{tag}>{space}{space}"


def _stated_positions(architecture: "PreTrainedConfig") -> int | None:
    """How many positions the part of the model that reads the prompt has, if its config says so."""
    text_config = getattr(architecture, "encoder", architecture).get_text_config()
    for name in _POSITIONS:
        if positions := getattr(text_config, name, None):
            return positions
    return None


def _filled(template: str, values: dict[str, str]) -> tuple[str, list[tuple[str, Span]]]:
    """Fill in the template. Returns the text, and where each field stands in it."""
    text, *parts = _FIELD.split(template)  # the parts alternate: a field's name, then the text that follows it
    places = []
    for field, following in zip(parts[::2], parts[1::2], strict=True):
        span = (len(text), len(text) + len(values[field]))
        places.append((field, span))
        text += values[field] + following
    return text, places


def _tokens(
    tokenizer: "PreTrainedTokenizerBase", text: str, places: list[tuple[str, Span]], is_continued: bool
) -> list[_Token]:
    """Tokenize the text. A special token that comes from a field is spelt out, so that it has no special effect."""
    encoding = tokenizer(
        text, add_special_tokens=not tokenizer.chat_template, return_offsets_mapping=True, verbose=False
    )
    located = list(zip(encoding.input_ids, encoding.offset_mapping, strict=True))
    sequences = encoding.sequence_ids()  # None for a token that the tokenizer added
    while is_continued and located and sequences[len(located) - 1] is None:
        located.pop()

    special_names = {
        token_id: added.content for token_id, added in tokenizer.added_tokens_decoder.items() if added.special
    }
    tokens = []
    for token_id, (start, end) in located:
        # Some tokenizers give a token of spaces no width, and put it where the spaces end.
        start = min(start, end - 1)
        field = _field_at(start, end, places)
        name = special_names.get(token_id, "")
        # The unknown token also stands for a character that the vocabulary lacks, and then it must stay.
        if field and name and (token_id != tokenizer.unk_token_id or name in text[start:end]):
            # Spelt in two parts: `split_special_tokens` would not do, as T5's vocabulary has such tokens as words too.
            parts = tokenizer([name[:1], name[1:]], add_special_tokens=False).input_ids
            tokens += [_Token(piece, field) for part in parts for piece in part]
        else:
            tokens.append(_Token(token_id, field))
    return tokens


def _field_at(start: int, end: int, places: list[tuple[str, Span]]) -> str:
    """The field that these characters overlap, or "" if they are the template's."""
    for field, (field_start, field_end) in places:
        if max(start, field_start) < min(end, field_end):
            return field
    return ""
