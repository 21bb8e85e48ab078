"""A context that a file gives as several passages, as retrievers and HotpotQA do."""

from perturbqa.data.values import get, has, is_blank

_TEXT_KEYS = ("text", "sentences", "content", "page_content", "paragraph_text", "passage_text", "contexts")


def joined_passages(value: object) -> str | None:
    """Join a list of passages into one text, with empty lines between them. Return None for any other value.

    [["Ferry", ["It is old.", " It leaves."]], "The mill burned."] gives "Ferry\\nIt is old. It leaves.\\n\\nThe mill
    burned."
    """
    if isinstance(value, dict):
        value = _from_columns(value)
    if not isinstance(value, list):
        return None
    passages = [_passage(item) for item in value if not is_blank(item)]
    return None if None in passages else "\n\n".join(filter(None, passages))


def _from_columns(columns: dict[str, object]) -> list[object] | None:
    """The list of passages in an object. `datasets` holds a list of objects as an object of lists."""
    texts = _text_in(columns)
    titles = get(columns, "title")
    if not isinstance(texts, list):
        return None
    if not isinstance(titles, list) or len(titles) != len(texts):
        return texts
    return [{"title": title, "text": text} for title, text in zip(titles, texts, strict=True)]


def _passage(item: object) -> str | None:
    """The text of a passage, which is a text, a list of sentences, a title with its sentences, or an object."""
    title = None
    body = item
    if isinstance(item, dict):
        title = get(item, "title")
        body = _text_in(item)
    elif isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[1], list):
        title, body = item
    sentences = [body] if isinstance(body, str) else body
    if not isinstance(sentences, list | tuple) or not all(type(sentence) is str for sentence in sentences):
        return None
    # HotpotQA's sentences bring the space before them, and those of other data sets do not.
    spaced = (sentence if sentence[:1].isspace() else f" {sentence}" for sentence in sentences[1:])
    text = "".join([*sentences[:1], *spaced])
    return text if is_blank(title) else f"{title}\n{text}"


def _text_in(passage: dict[str, object]) -> object:
    return next((get(passage, key) for key in _TEXT_KEYS if has(passage, key)), None)
