from perturbqa.analysis.grid import Grid
from perturbqa.display.html import Html


def doubted_in_words(grid: Grid) -> Html:
    if not grid.treated:
        return Html("")
    return grid.interval_table(grid.differences("entropy"), "entropy minus that of none")
