"""Which records of a model that writes still hold, of those that were made before keys had an `ASKING_VERSION`."""

from collections.abc import Iterable
from pathlib import Path

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.study.records import ReplyRows
from perturbqa.writing.prompts import chat_frame, prompt_for, reasoning_end
from perturbqa.writing.replies import after_reasoning


def still_hold(
    rows: ReplyRows, shown: Iterable[Example], model: str | Path, revision: str | None, config: Config
) -> bool:
    """Whether asking the model about the `shown` examples today would give these rows. It loads no weights."""
    were_choices = max(rows.start) >= 0  # they counted one spelling of a letter, however unlikely all letters were
    if were_choices or any(rows.cut) or any(after_reasoning(answer) != answer for answer in rows.answer):
        return False
    # Imported here, so that only a study with such a record waits for torch.
    from perturbqa.model.loading import load_architecture, load_tokenizer
    from perturbqa.writing.writer import ignores_padding

    architecture = load_architecture(model, revision)
    if not ignores_padding(architecture):  # every model was asked in batches
        return False
    tokenizer = load_tokenizer(model, revision)
    if tokenizer.chat_template:
        if reasoning_end(chat_frame(tokenizer)):
            return False
    elif not architecture.is_encoder_decoder:
        got_end_token = tokenizer("a").sequence_ids()[-1] is None
        began_with_line_break = "" in rows.answer
        if got_end_token or began_with_line_break:
            return False
    return not any(prompt_for(example, tokenizer, architecture, config).is_cut for example in shown)
