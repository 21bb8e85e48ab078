from itertools import pairwise

import matplotlib.pyplot as plt
import pandas as pd
import pytest

from perturbqa.analysis.plots import interval_plot, use_book_style


@pytest.mark.parametrize(("low", "high"), [(-15.3, 5.0), (-0.1, 0.24), (-40.0, 4.0), (-0.016, 0.002)])
def test_the_numbers_under_an_interval_plot_stand_apart(low, high):
    with plt.rc_context():
        use_book_style()
        interval_plot(pd.DataFrame({"dev": [(0.0, low, high)]}, ["all"]), "title", "F1")
        figure = plt.gcf()
        figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in figure.axes[0].get_xticklabels()]
        plt.close(figure)
    assert len(boxes) >= 3
    assert min(right.x0 - left.x1 for left, right in pairwise(boxes)) > boxes[0].height / 2
