import pandas as pd
import pytest

from l3fbench.reporting.figures.alignment import alignment_figure


@pytest.mark.filterwarnings("error:constrained_layout")
def test_an_estimator_that_fails_on_every_scene_leaves_the_panels_their_room():
    rows = {
        "estimator": ["sift", "dense"],
        "status": ["too few matches", "ok"],
        "tx": [None, 0.5],
        "ty": [None, 0.2],
    }
    figure = alignment_figure(7, pd.DataFrame(rows).assign(dataset="night", scene="books", row=1, column=1))
    figure.draw_without_rendering()
    assert all(axes.get_position().width > 0.4 for axes in figure.axes)
