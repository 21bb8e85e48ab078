"""What runs recorded besides their rows: the probabilities over a passage."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from perturbqa.perturbations.view import CLEAN
from perturbqa.plugins import absent
from perturbqa.study.folder import present
from perturbqa.study.job import Job, Run
from perturbqa.study.keys import DISTRIBUTIONS_TEST, EVALUATION_SEED
from perturbqa.study.records import Distribution
from perturbqa.study.study import Study


def distributions(study: Study, run: Run) -> list[Distribution]:
    """Return a run's probabilities over the tokens of two sample passages, in each of the study's views."""
    study.complete([Job(run, distributions=True)])
    record = present(study.folder.distributions(study.key(run)))
    views = (CLEAN, *study.config.perturbations)
    return [distribution for distribution in record.distributions if distribution.view in views]


def words(study: Study, run: Run) -> pd.DataFrame:
    """Return a row for each word of those passages, with the probability that the answer starts and ends there."""
    examples = {example.id: example for example in study.datasets.for_test(DISTRIBUTIONS_TEST)}
    frames = []
    for distribution in distributions(study, run):
        view = study.datasets.view_of(replace(DISTRIBUTIONS_TEST, view=study.config.view(distribution.view)))
        if absent in view.users_functions.values():  # a published study holds no code
            continue
        example = examples[distribution.id]
        # A masked language model changes only the question, which is recorded. Asking it again would download it.
        context = example.context if view.mlm else view(example, EVALUATION_SEED).context
        frames.append(_by_word(distribution, context, run.condition))
    return pd.concat(frames, ignore_index=True)


def _by_word(distribution: Distribution, context: str, condition: str) -> pd.DataFrame:
    matches = list(re.finditer(r"\S+", context))
    word_ends = [match.end() for match in matches[:-1]]
    word_of_token = np.searchsorted(word_ends, _token_starts(distribution.tokens, context), side="right")

    def summed(probabilities: list[float]) -> np.ndarray:
        return np.bincount(word_of_token, probabilities, minlength=len(matches))[: len(matches)]

    return pd.DataFrame(
        {
            "condition": condition,
            "id": distribution.id,
            "view": distribution.view,
            "question": distribution.question,
            "entropy": distribution.entropy,
            "word": [match[0] for match in matches],
            "start": summed(distribution.start),
            "end": summed(distribution.end),
        }
    )


def _token_starts(tokens: list[str], context: str) -> list[int]:
    """Return where each token begins. The bytes of one character can be several tokens, which all repeat it."""
    starts = []
    end = 0
    for token in map(str.strip, tokens):
        comes_next = context[end:].lstrip().startswith(token)
        repeats_last_character = not comes_next and context[:end].endswith(token)
        if not repeats_last_character:
            end = context.index(token, end) + len(token)
        starts.append(end - len(token))
    return starts
