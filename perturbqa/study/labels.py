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

READINGS = {True: "answers kept", "first": "first answer kept", False: "answers free"}  # by `keep_answer`

Asked = Collection[tuple[Run, str, Questions]]  # each run, its job's label, and one of its tests


def names_of_tests(asked: Asked, config: Config) -> dict[Questions, str]:
    """Tests of the dev set go by their view, and others by their data.

    Where a run has two tests of one name, each test of that name says how it departs from the usual one:
    `shuf_sent` and `shuf_sent, tokenized`, or `clean` and `clean, whole`.
    """
    names = _plain_names([test for *_, test in asked], config.dev_data)
    departures = {test: _departures(test, config) for test in names}
    for aspect in next(iter(departures.values()), {}):
        seen = defaultdict(set)
        for run, label, test in asked:
            seen[run, label or run.condition, names[test]].add(departures[test][aspect])
        ambiguous = {name for (*_, name), ways in seen.items() if len(ways) > 1}
        for test, name in names.items():
            if name in ambiguous and departures[test][aspect]:
                names[test] = f"{name}, {departures[test][aspect]}"
    return names


def short_names(names: Sequence[str], shorten: Callable[[str], str]) -> dict[str, str]:
    """Maps each name to a short one, unless two would then be the same."""
    short = {name: shorten(name) for name in names}
    return short if len(set(short.values())) == len(short) else {name: name for name in names} | public_names(names)


def _plain_names(tests: Sequence[Questions], dev_data: str) -> dict[Questions, str]:
    titles = short_names([test.data for test in tests], title_of)
    readings = {test.view.keep_answer for test in tests if test.view.name == "shuf_word"}

    def label(test: Questions) -> str:
        name = test.view.name
        if name == "shuf_word" and len(readings) > 1:
            name += f", {READINGS[test.view.keep_answer]}"
        if is_natural(name, test.view.plugins):
            name += ", old answer"  # a high F1 is the error here
        if test.data == dev_data:
            return name
        return titles[test.data] if name == CLEAN else f"{titles[test.data]}, {name}"

    return {test: label(test) for test in tests}


def _departures(test: Questions, config: Config) -> dict[str, str]:
    """Each way in which tests of one name can differ, in words. The usual way has no words."""
    view, language = test.view, test.view.language
    usual = Questions.of(Test(test.data), config)
    usual_size = None if test.kind == "held_out" else Questions.of(Test(test.data, kind=test.kind), config).size
    ways = {
        "data": (test.data != config.dev_data, "another data set"),  # whose file is named like a view
        "spacing": (view.spacing != "natural", view.spacing),
        "keep_answer": (view.keep_answer is not True, READINGS[view.keep_answer]),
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
    return {aspect: words if departs else "" for aspect, (departs, words) in ways.items()}
