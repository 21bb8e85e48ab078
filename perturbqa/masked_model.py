"""The masked language model behind `mlm_question`. Every study's settings name one, so torch is imported late."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from perturbqa.data.sources import cache_folder
from perturbqa.errors import PerturbQAError, refusing
from perturbqa.files import digest
from perturbqa.perturbations.natural import Blank
from perturbqa.revisions import revision_of

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

GUESSES = 50  # for each blank
_BATCH_SIZE = 32
_TOKENS_ON_EACH_SIDE = 48  # of the blank, that the model sees


@dataclass(frozen=True)
class MaskedModel:
    """A masked language model that guesses the missing word of a question. `name` is a hub name or a folder.

    It runs on the CPU in fp32, so that a GPU's precision changes no question.
    """

    name: str
    asked_revision: str | None = None  # a commit, a tag or a branch; None takes the latest

    @cached_property
    def revision(self) -> str:
        """The commit that is used, or a digest of the folder."""
        return revision_of(self.name, self.asked_revision)

    def guesses(self, blanks: Sequence[Blank]) -> list[list[str]]:
        """Return the likeliest whole words for each blank. Those that the cache lacks are computed in batches."""
        keys = {blank: digest([self.revision, GUESSES, _TOKENS_ON_EACH_SIDE, *blank]) for blank in blanks}
        words: dict[Blank, list[str]] = {}
        with _cache() as cache:
            for blank, key in keys.items():
                row = cache.execute("SELECT words FROM guesses WHERE key = ?", [key]).fetchone()
                if row:
                    words[blank] = json.loads(row[0])

            # Blanks of similar length share a batch, which then needs little padding.
            missing = sorted(keys.keys() - words.keys(), key=lambda blank: (len("".join(blank)), blank))
            for first in range(0, len(missing), _BATCH_SIZE):
                batch = missing[first : first + _BATCH_SIZE]
                words.update(zip(batch, self.load().guesses(batch), strict=True))
                new_rows = [(keys[blank], json.dumps(words[blank])) for blank in batch]
                with cache:  # one transaction
                    cache.executemany("INSERT OR IGNORE INTO guesses VALUES (?, ?)", new_rows)
        return [words[blank] for blank in blanks]

    def load(self) -> "_LoadedModel":
        """Load the weights, unless they are the last ones that were loaded."""
        return _load(self.name, self.revision)


class _LoadedModel:
    """A masked language model in memory, with its tokenizer."""

    def __init__(self, name: str, revision: str) -> None:
        from transformers import AutoModelForMaskedLM

        from perturbqa.model.loading import load_tokenizer, load_weights

        folder = Path(name).expanduser()
        source = (folder, None) if folder.is_dir() else (name, revision)
        tokenizer = load_tokenizer(*source)
        self._model, missing = load_weights(AutoModelForMaskedLM, *source)
        if missing:
            raise PerturbQAError(
                f"{name} cannot be the mlm_model: it lacks weights that guess words, such as {missing[0]}"
            )
        if None in (tokenizer.cls_token_id, tokenizer.mask_token_id, tokenizer.sep_token_id):
            raise PerturbQAError(f"{name} cannot be the mlm_model: its tokenizer has no mask, first or last token")
        self._tokenizer = tokenizer
        self._word_of_token = _whole_words(tokenizer)

    def guesses(self, blanks: Sequence[Blank]) -> list[list[str]]:
        """Compute the likeliest whole words for each blank, in one forward pass."""
        import torch

        tokenizer = self._tokenizer
        rows = []
        mask_positions = []
        for before, after in blanks:
            ids_before = [tokenizer.cls_token_id, *self._ids(before.rstrip())[-_TOKENS_ON_EACH_SIDE:]]
            ids_after = [*self._ids(after)[:_TOKENS_ON_EACH_SIDE], tokenizer.sep_token_id]
            rows.append([*ids_before, tokenizer.mask_token_id, *ids_after])
            mask_positions.append(len(ids_before))
        inputs = tokenizer.pad({"input_ids": rows}, padding_side="right", return_tensors="pt", verbose=False)

        word_tokens = torch.tensor(list(self._word_of_token))
        with torch.inference_mode():
            logits = self._model(**inputs).logits[range(len(rows)), mask_positions]  # (blanks, vocabulary)
            likeliest = logits[:, word_tokens].topk(min(GUESSES, len(word_tokens))).indices
            tokens_by_blank = word_tokens[likeliest].tolist()
        return [[self._word_of_token[token] for token in tokens] for tokens in tokens_by_blank]

    def _ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)


_load = lru_cache(maxsize=1)(_LoadedModel)


def _whole_words(tokenizer: "PreTrainedTokenizerBase") -> dict[int, str]:
    """The tokens that are a whole word of two or more letters, each with that word."""
    # Tokenizers mark the start of a word in different ways, but all write a space before it when it follows a token.
    decoded = tokenizer.batch_decode([[tokenizer.mask_token_id, token] for token in range(len(tokenizer))])
    words = {}
    for token, with_mask in enumerate(decoded):
        text = with_mask.removeprefix(tokenizer.mask_token)
        word = text[1:]
        if text.startswith(" ") and len(word) > 1 and word.isalpha():
            words[token] = word
    return words


@contextmanager
def _cache() -> Iterator[sqlite3.Connection]:
    """Open the file that keeps each blank's guesses between runs."""
    path = cache_folder() / "guesses.sqlite"
    advice = "delete this cache, or set PERTURBQA_CACHE_DIR to a folder on a local disk"
    with refusing(path, OSError, sqlite3.Error, advice=advice):
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS guesses (key TEXT PRIMARY KEY, words TEXT)")
            yield cache
