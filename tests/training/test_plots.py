import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tinygrad_lite as tg
from tinygrad_lite import Value, nn
from tinygrad_lite.training import History

POINTS = np.array([[-2.0, 0.0], [-0.2, 1.0], [0.2, -1.0], [2.0, 0.5]])


def shaded_class(ax, point):
    regions = [shape for shape in ax.collections if getattr(shape, "filled", False)]
    return [region.get_paths()[0].contains_point(point) for region in regions].index(True)


def first_feature(x):
    return Value(x[:, :1])


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (first_feature, [0, 0, 1, 1]),
        (first_feature, [[-1], [-1], [1], [1]]),
        (nn.Sequential(first_feature, nn.Sigmoid()), [0, 0, 1, 1]),
        (lambda x: 1 / (1 + np.exp(-x[:, 0])), [0, 0, 1, 1]),
        (nn.Sequential(first_feature, nn.Step()), [False, False, True, True]),
        (nn.Sequential(first_feature, nn.BipolarStep()), [-1, -1, 1, 1]),
        (lambda x: x[:, :1] * [-1, 1], np.eye(2)[[0, 0, 1, 1]]),
        (lambda x: x[:, :1] * [-1, 0, 1] + [0, 1, 0], [0, 1, 1, 2]),
    ],
)
def test_each_point_lies_in_the_region_of_its_class(model, labels):
    ax = tg.plot_decision_boundary(model, POINTS, labels, Figure().subplots(), resolution=40)
    expected = [0, 1, 1, 2] if np.max(labels) == 2 else [0, 0, 1, 1]
    assert [shaded_class(ax, point) for point in POINTS] == expected


def test_plotting_changes_no_model_and_shows_column_names_as_text():
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 2))
    table = pd.DataFrame(POINTS, columns=[r"$\oops$", "height"])
    ax = tg.plot_decision_boundary(model, table, [0, 0, 1, 1], Figure().subplots(), resolution=9)
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() == r"$\oops$"
    assert model.training and model[0].num_batches_tracked.item() == 0


def test_bad_data_is_refused():
    with pytest.raises(ValueError, match="two features"):
        tg.plot_decision_boundary(first_feature, np.ones((2, 3)), [0, 1])
    with pytest.raises(ValueError, match="among 2 classes"):
        tg.plot_decision_boundary(first_feature, POINTS, [0, 1, 2, 2], resolution=5)


def test_history_draws_both_curves_and_the_best_epoch():
    history = History([3.0, 2.0, 1.0], [3.5, 2.5, 2.75], steps=6, best_epoch=2)
    training, validation, best = history.plot(Figure().subplots()).lines
    assert training.get_xydata().tolist() == [[1, 3], [2, 2], [3, 1]]
    assert list(validation.get_ydata()) == history.val_loss and best.get_xdata()[0] == 2
    assert repr(history) == "History(epochs=3, steps=6, loss=1, val_loss=2.75, best 2.5 at epoch 2)"
