"""What runs recorded besides their rows: the probabilities over a passage."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from perturbqa.plugins import absent
from perturbqa.study.job import Run
from perturbqa.study.keys import DISTRIBUTIONS_TEST, EVALUATION_SEED
from perturbqa.study.study import Study


def words(study: Study, run: Run) -> pd.DataFrame:
    """One row per word of two sample passages in each view: the probability that the answer starts and ends there."""
    examples = {example.id: example for example in study.datasets.for_test(DISTRIBUTIONS_TEST)}
    config, parts = study.config, []
    for shown in study.distributions(run):
        view = study.datasets.view_of(replace(DISTRIBUTIONS_TEST, view=config.view(shown.view)))
        if absent in view.users_functions.values():
            continue
        example = examples[shown.id]
        # A masked language model changes only the question, which is recorded. Asking it again would download it.
        context = example.context if view.mlm else view(example, EVALUATION_SEED).context
        found = list(re.finditer(r"\S+", context))
        owners = np.searchsorted([word.end() for word in found[:-1]], _places(shown.tokens, context), side="right")
        sums = {side: np.bincount(owners, getattr(shown, side), len(found))[: len(found)] for side in ("start", "end")}
        labels = {"condition": run.condition, "id": shown.id, "view": shown.view, "question": shown.question}
        parts.append(pd.DataFrame(labels | {"entropy": shown.entropy, "word": [word[0] for word in found]} | sums))
    return pd.concat(parts, ignore_index=True)


def _places(tokens: list[str], context: str) -> list[int]:
    """Where each token begins. The bytes of one character can be several tokens, which all repeat that character."""
    places, end = [], 0
    for token in map(str.strip, tokens):
        start = len(context) - len(context[end:].lstrip())
        if context.startswith(token, start) or not context[:end].endswith(token):
            end = context.index(token, end) + len(token)
        places.append(end - len(token))
    return places
