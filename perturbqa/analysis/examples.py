from collections.abc import Sequence

import pandas as pd

from perturbqa.config import Config
from perturbqa.data.example import Example, subsample
from perturbqa.data.readers import read
from perturbqa.data.sources import title_of
from perturbqa.display.html import Html, table
from perturbqa.display.passages import show_views, typed_example
from perturbqa.perturbations.text import is_mark, tokens
from perturbqa.study.study import Study

__all__ = ["change_table", "questions_to_show", "show_views", "typed_example"]


def questions_to_show(study: Study) -> tuple[list[Example], str]:
    """The embedded sample, which is always at hand, unless the user has chosen `dev_data`. With a title for them."""
    name = study.config.dev_data
    if "dev_data" not in study.overrides():
        examples = read("sample_dev").examples
        return examples, f"On the {len(examples)} dev questions of the embedded sample"
    examples = subsample(study.datasets.reading(name).examples, study.config.eval_size)
    return examples, f"On {len(examples):,} questions of {title_of(name)}"


def change_table(config: Config, examples: Sequence[Example], title: str, seed: int = 0) -> Html:
    rows = {}
    question_words = max(_words([e.question for e in examples]), 1)
    context_words = max(_words([e.context for e in examples]), 1)
    for name in config.perturbations:
        view = config.view(name).drawing_on(examples)
        results = [view.show(example, seed) for example in examples]
        shares = {
            "examples changed": sum(changed for _, changed in results) / len(examples),
            "question words kept": _words([p.question for p, _ in results]) / question_words,
            "context words kept": _words([p.context for p, _ in results]) / context_words,
            "answers intact": sum(bool(p.example.spans) for p, _ in results) / len(examples),
        }
        rows[name] = {label: f"{share:.0%}" for label, share in shares.items()}
    return table(pd.DataFrame.from_dict(rows, orient="index").rename_axis("perturbation"), title)


def _words(texts: Sequence[str]) -> int:
    return sum(not is_mark(text[slice(*span)]) for text in texts for span in tokens(text))
