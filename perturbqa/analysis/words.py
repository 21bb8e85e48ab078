"""Sentences that read a grid of results for the reader. Their verbs follow from the intervals."""

from collections.abc import Mapping

import pandas as pd

from perturbqa.analysis.grid import Grid, movement
from perturbqa.display.html import Html, bullets, listing, with_interval
from perturbqa.intervals import Interval, difference_interval


def signs_in_words(differences: pd.DataFrame, what: str) -> Html:
    """Which differences from `none` have an interval that misses 0."""
    words = []
    for condition, row in differences.iterrows():
        if moves := _moves({str(test): change for test, change in row.items()}):
            words.append(f"Under {condition}, {what} {moves}.")
    if any(change.low <= 0 <= change.high for change in differences.to_numpy().flat):
        words.append(f"{'Every other' if words else 'Every'} interval includes 0.")
    return bullets(words, "In words, with no correction for the number of comparisons:")


def disagreement_in_words(gains: Mapping[str, Interval]) -> str:
    """What the mean over several test sets hides. Nothing, if F1 moves the same way on all of them."""
    if len({movement(gain) for gain in gains.values()}) < 2:
        return ""
    named = {f"{test} ({with_interval(gain, '+.1f')})": gain for test, gain in gains.items()}
    return f"Set by set, with no correction for their number, F1 {_moves(named)}."


def _moves(changes: Mapping[str, Interval]) -> str:
    """For example, "rises on a, and falls on b and c"."""
    moved = {verb: [test for test in changes if movement(changes[test]) == verb] for verb in ("rises", "falls")}
    return ", and ".join(f"{verb} on {listing(tests)}" for verb, tests in moved.items() if tests)


def doubted_in_words(grid: Grid) -> Html:
    """The untouched test sets on which a condition is nearer to the ceiling of entropy than to `none`."""

    def is_doubted(condition: str, test: str) -> bool:
        treated, control = grid.against_none("entropy", condition, test)
        halfway = (control + grid.values("ceiling", condition, test, ["none"])) / 2
        return difference_interval(treated, halfway).low > 0

    if not grid.treated:
        return Html("")
    doubted = {test: [name for name in grid.treated if is_doubted(name, test)] for test in grid.tests}
    words = [f"{test}, under {listing(names)}." for test, names in doubted.items() if names]
    lead = "Entropy is over halfway from that of none to the ceiling, with its whole interval, on:"
    return bullets(words or ["no set, under any condition."], lead)
