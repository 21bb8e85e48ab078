"""The labels of a frame's tests: short, and never the same for two different tests of one run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from perturbqa.config import Config
from perturbqa.data.sources import title_of
from perturbqa.files import digest
from perturbqa.perturbations.registry import is_natural
from perturbqa.perturbations.view import CLEAN
from perturbqa.privacy import public_names, without_folder
from perturbqa.study.job import Questions, Run, Test

KEEP_ANSWER_LABELS = {True: "answers kept", "first": "first answer kept", False: "answers free"}

Asked = Collection[tuple[Run, str, Questions]]
"""For each result: its run, its job's label, and its test."""


def labels_of_tests(asked: Asked, config: Config) -> dict[Questions, str]:
    """Return a label for each test. Tests of the dev set go by their view, and others by their data.

    Where a run has two tests of one label, each says how it differs from the usual one:
    `shuf_sent` and `shuf_sent, tokenized`, or `clean` and `clean, whole`.
    """
    labels = _plain_labels([test for _, _, test in asked], config.dev_data)
    differences = {test: _differences_from_usual(test, config) for test in labels}
    aspects = next(iter(differences.values()), {})
    for aspect in aspects:
        variants = defaultdict(set)
        for run, job_label, test in asked:
            variants[run, job_label or run.condition, labels[test]].add(differences[test][aspect])
        ambiguous = {label for (_, _, label), found in variants.items() if len(found) > 1}
        for test, label in labels.items():
            if label in ambiguous and differences[test][aspect]:
                labels[test] = f"{label}, {differences[test][aspect]}"
    return labels


def short_names(names: Sequence[str], shorten: Callable[[str], str]) -> dict[str, str]:
    """Map each name to its short form. If two would then be the same, all keep more of their names."""
    short = {name: shorten(name) for name in names}
    if len(set(short.values())) == len(short):
        return short
    return {name: name for name in names} | public_names(names)


def _plain_labels(tests: Sequence[Questions], dev_data: str) -> dict[Questions, str]:
    titles = short_names([test.data for test in tests], title_of)
    ways_to_shuffle = {test.view.keep_answer for test in tests if test.view.name == "shuf_word"}

    def label(test: Questions) -> str:
        view = test.view.name
        if view == "shuf_word" and len(ways_to_shuffle) > 1:
            view += f", {KEEP_ANSWER_LABELS[test.view.keep_answer]}"
        if is_natural(view, test.view.plugins):
            view += ", old answer"  # a high F1 is the error here
        if test.data == dev_data:
            return view
        return titles[test.data] if view == CLEAN else f"{titles[test.data]}, {view}"

    return {test: label(test) for test in tests}


def _differences_from_usual(test: Questions, config: Config) -> dict[str, str]:
    """Return words for each aspect in which tests of one label can differ, and "" where this test is as usual."""
    view = test.view
    language = view.language
    usual = Questions.of(Test(test.data), config)
    usual_size = None if test.kind == "held_out" else Questions.of(Test(test.data, kind=test.kind), config).size
    aspects = {  # whether the test differs, and the words for it
        "data": (test.data != config.dev_data, "another data set"),  # whose file is named like a view
        "spacing": (view.spacing != "natural", view.spacing),
        "keep_answer": (view.keep_answer is not True, KEEP_ANSWER_LABELS[view.keep_answer]),
        "language": (language.code != config.language, f"language {language.code}"),
        "function_words": (
            language.function_words != config.text_language.function_words,
            f"word list {digest(sorted(language.function_words or ()))[:6]}",
        ),
        "mlm": (view.mlm is not None, f"by {without_folder(view.mlm.name)}" if view.mlm else ""),
        "kind": (test.kind != usual.kind, test.kind.replace("_", " ")),
        "variants": (test.every_variant, "every variant"),
        "size": (test.size != usual_size, f"{test.size:,} questions" if test.size else "whole"),
        "reserved": (test.reserved != usual.reserved, f"{test.reserved:,} held out"),
    }
    return {aspect: words if differs else "" for aspect, (differs, words) in aspects.items()}
