"""The masked language model behind `mlm_question`. Every study's settings name one, so torch is imported late."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from perturbqa.data.sources import cache_folder
from perturbqa.errors import PerturbQAError, refusing
from perturbqa.files import digest
from perturbqa.perturbations.natural import Blank
from perturbqa.revisions import revision_of

GUESSES = 50
_BATCH = 32
_AROUND = 48  # tokens that the model sees on each side of the blank


@dataclass(frozen=True)
class MaskedModel:
    """`name` is a hub name or a folder. It runs on the CPU in fp32, so that a GPU's precision changes no question."""

    name: str
    asked_revision: str | None = None

    @cached_property
    def revision(self) -> str:
        return revision_of(self.name, self.asked_revision)

    def guesses(self, blanks: Sequence[Blank]) -> list[list[str]]:
        """For each blank, the likeliest whole words. Those that the cache lacks are computed in batches."""
        keys = {blank: digest([self.revision, GUESSES, _AROUND, *blank]) for blank in blanks}
        with _cache() as cache:
            rows = {
                b: cache.execute("SELECT words FROM guesses WHERE key = ?", [k]).fetchone() for b, k in keys.items()
            }
            found = {blank: json.loads(row[0]) for blank, row in rows.items() if row}
            missing = sorted(keys.keys() - found.keys(), key=lambda blank: (len("".join(blank)), blank))
            for batch in (missing[first : first + _BATCH] for first in range(0, len(missing), _BATCH)):
                found.update(zip(batch, self.load().guesses(batch), strict=True))
                with cache:
                    new = [(keys[blank], json.dumps(found[blank])) for blank in batch]
                    cache.executemany("INSERT OR IGNORE INTO guesses VALUES (?, ?)", new)
        return [found[blank] for blank in blanks]

    def load(self) -> "_Loaded":
        return _load(self.name, self.revision)


class _Loaded:
    def __init__(self, name: str, revision: str) -> None:
        from transformers import AutoModelForMaskedLM

        from perturbqa.model.loading import load_tokenizer, load_weights

        folder = Path(name).expanduser()
        source = (folder, None) if folder.is_dir() else (name, revision)
        self._tokenizer = tokenizer = load_tokenizer(*source)
        self._model, missing = load_weights(AutoModelForMaskedLM, *source)
        if missing:
            raise PerturbQAError(
                f"{name} cannot be the mlm_model: it lacks weights that guess words, such as {missing[0]}"
            )
        if None in (tokenizer.cls_token_id, tokenizer.mask_token_id, tokenizer.sep_token_id):
            raise PerturbQAError(f"{name} cannot be the mlm_model: its tokenizer has no mask, first or last token")
        # Tokenizers mark the start of a word in different ways, but all write a space before it.
        after_a_token = tokenizer.batch_decode([[tokenizer.mask_token_id, n] for n in range(len(tokenizer))])
        ends = (text.removeprefix(tokenizer.mask_token) for text in after_a_token)
        self._words = {n: end[1:] for n, end in enumerate(ends) if end[:1] == " " and end[2:] and end[1:].isalpha()}

    def guesses(self, blanks: Sequence[Blank]) -> list[list[str]]:
        import torch

        tokenizer = self._tokenizer
        sides = [(self._ids(before.rstrip())[-_AROUND:], self._ids(after)[:_AROUND]) for before, after in blanks]
        rows = [[tokenizer.cls_token_id, *a, tokenizer.mask_token_id, *b, tokenizer.sep_token_id] for a, b in sides]
        inputs = tokenizer.pad({"input_ids": rows}, padding_side="right", return_tensors="pt", verbose=False)
        ids = torch.tensor(list(self._words))
        with torch.inference_mode():
            logits = self._model(**inputs).logits[range(len(rows)), [1 + len(before) for before, _ in sides]]
            best = ids[logits[:, ids].topk(min(GUESSES, len(ids))).indices]
        return [[self._words[n] for n in own] for own in best.tolist()]

    def _ids(self, text: str) -> Any:
        return self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)


_load = lru_cache(maxsize=1)(_Loaded)


@contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    path = cache_folder() / "guesses.sqlite"
    advice = "delete this cache, or set PERTURBQA_CACHE_DIR to a folder on a local disk"
    with refusing(path, OSError, sqlite3.Error, advice=advice):
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS guesses (key TEXT PRIMARY KEY, words TEXT)")
            yield cache
