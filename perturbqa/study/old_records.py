"""Finds the records of earlier releases, whose keys lack something that today's hold.

Three kinds are concerned: records of a user's perturbation, of a model that writes, and of a notebook's own loop.
No other job comes here. Opening a folder settles which of the two classes it uses.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from perturbqa.config import Config
from perturbqa.data.example import Example
from perturbqa.files import digest, write_bytes
from perturbqa.perturbations.view import View
from perturbqa.progress import is_main_process, say
from perturbqa.study.datasets import Datasets
from perturbqa.study.job import Questions
from perturbqa.study.keys import ASKING_VERSION, EVALUATION_SEED, Key, RunKey
from perturbqa.study.records import EvaluationRecord, ReplyRows
from perturbqa.study.store import Store
from perturbqa.writing.prompts import chat_frame, prompt_for, reasoning_end
from perturbqa.writing.replies import after_reasoning


class OldRecords:
    """Those of a published folder, which is read as it was made. So an old record counts if it is the only one."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def key_for_function(self, current: Key, old: Key, views: Sequence[View]) -> Key:
        """Choose the key of a record made with a user's function. The `old` one knows it only by four probes."""
        has_version = any(version is not None for view in views for version in view.versions)
        return current if has_version else self._first_stored([current, old])

    def key_for_writer(self, current: Key, old: Key, run_key: RunKey, test: Questions) -> Key:
        """Choose the key of a writer's answers. The `old` one has no `ASKING_VERSION`."""
        return self._first_stored([current, old])

    def key_for_loop(self, newest_first: Sequence[Key]) -> Key:
        """Choose among the keys that a run of a notebook's own loop has under each `ASKING_VERSION`."""
        return self._first_stored(newest_first)

    def _first_stored(self, keys: Sequence[Key]) -> Key:
        return next((key for key in keys if self._store.has(key.name)), keys[0])


class CheckedOldRecords(OldRecords):
    """Those of an output folder, where an old record counts only if today's code would make the same."""

    def __init__(
        self, store: Store, datasets: Datasets, source_of: Callable[[str], tuple[str | Path, str | None]]
    ) -> None:
        super().__init__(store)
        self._datasets = datasets
        self._source_of = source_of
        self._replies_hold: dict[str, bool] = {}  # by the record's name

    def key_for_function(self, current: Key, old: Key, views: Sequence[View]) -> Key:
        is_only_old = super().key_for_function(current, old, views) is old
        return old if is_only_old and self._is_bound_to(old, current.inputs["own_functions"]) else current

    def key_for_writer(self, current: Key, old: Key, run_key: RunKey, test: Questions) -> Key:
        # `_would_be_asked_alike` knows only what changed from version 1 to version 2.
        if ASKING_VERSION != 2 or self._first_stored([current, old]) is current:
            return current
        if old.name not in self._replies_hold:
            self._replies_hold[old.name] = self._check_replies(old, run_key, test)
        return old if self._replies_hold[old.name] else current

    def key_for_loop(self, newest_first: Sequence[Key]) -> Key:
        return newest_first[0]  # an old run was trained on prompts that were cut shorter

    def _is_bound_to(self, old: Key, behaviours: dict[str, str]) -> bool:
        """Nothing can tell what the function did then. So a file binds the record to what it does when first met."""
        record = self._store.folder / old.name
        binding = record.with_name(f"{record.name}.function")
        if binding.is_file():
            return binding.read_text(encoding="ascii") == digest(behaviours)
        if record.name.startswith("training"):
            names = ", ".join(behaviours)
            say(f"Trusting that {names} is as it was for {record.parent}; if not, give it a new version=")
        if is_main_process():
            write_bytes(binding, digest(behaviours).encode())
        return True

    def _check_replies(self, old: Key, run_key: RunKey, test: Questions) -> bool:
        record = self._store.read(old.name, EvaluationRecord)
        if not record or not isinstance(record.rows, ReplyRows):
            return False
        view = self._datasets.view_of(test)
        shown = (view(example, EVALUATION_SEED).example for example in self._datasets.for_test(test))
        model, revision = self._source_of(run_key.run.model)
        return _would_be_asked_alike(record.rows, shown, model, revision, Config(**run_key.prediction_settings))


def _would_be_asked_alike(
    rows: ReplyRows, shown: Iterable[Example], model: str | Path, revision: str | None, config: Config
) -> bool:
    """Return whether asking the model about the `shown` examples today would give these rows. It loads no weights."""
    were_choices = max(rows.start) >= 0  # they counted one spelling of a letter, however unlikely all letters were
    scored_reasoning = any(after_reasoning(answer) != answer for answer in rows.answer)
    if were_choices or scored_reasoning or any(rows.cut):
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
