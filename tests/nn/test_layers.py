import numpy as np
import pytest
import scipy.signal

import tinygrad_lite as tg
from tinygrad_lite import Value, nn


def test_a_layer_of_width_one_keeps_its_last_axis():
    model = nn.MLP([3, 1, 2])
    assert model[0](np.ones(3)).shape == (1,)
    assert model(np.ones((5, 3))).shape == (5, 2)


def test_plain_data_takes_the_layers_dtype_and_a_value_keeps_its_own():
    layer = nn.Linear(2, 1, dtype=np.float32)
    assert layer(np.ones((3, 2))).dtype == layer([[1, 2]]).dtype == np.float32
    assert layer(Value(np.ones((3, 2)))).dtype == np.float64


def test_dropout_follows_the_seed_keeps_the_mean_and_masks_the_gradient():
    x, layer = Value(np.ones(20_000)), nn.Dropout(0.25)
    tg.seed(3)
    first, second = layer(x), layer(x)
    tg.seed(3)
    np.testing.assert_array_equal(layer(x).data, first.data)
    assert (first.data != second.data).any()
    assert np.unique(first.data).tolist() == [0, 4 / 3]
    assert first.data.mean() == pytest.approx(1, abs=0.02)
    first.sum().backward()
    np.testing.assert_array_equal(x.grad, first.data)


def test_batch_norm_refuses_one_sample_and_keeps_its_statistics():
    layer = nn.BatchNorm1d(4)
    before = layer.state_dict()
    with pytest.raises(ValueError, match=r"at least two samples.*\(1, 4\)"):
        layer(np.ones((1, 4)))
    np.testing.assert_equal(layer.state_dict(), before)


def test_normalising_constant_data_gives_zeros_and_finite_gradients():
    for layer in (nn.BatchNorm1d(3), nn.LayerNorm(3)):
        x = Value(np.full((3, 3), 7.0))
        out = layer(x)
        out.backward(np.eye(3))
        assert not out.data.any() and np.isfinite(x.grad).all()


def test_convolution_is_scipys_correlation():
    layer, image = nn.Conv2d(1, 1, (2, 3)), np.random.default_rng(0).normal(size=(6, 7))
    expected = scipy.signal.correlate2d(image, layer.weight.data[0, 0], "valid") + layer.bias.data
    np.testing.assert_allclose(layer(image[None, None]).data[0, 0], expected)


def test_convolution_keeps_the_image_that_it_saw():
    layer, image = nn.Conv2d(1, 1, 1), np.ones((1, 1, 2, 2))
    out = layer(image).sum()
    image[...] = 100
    out.backward()
    assert layer.weight.grad.item() == 4


def test_max_pooling_gives_a_tie_to_the_first_and_keeps_nan():
    x = Value([[[[1, 3, 0, np.nan], [3, 3, 5, 0]]]])
    out = nn.MaxPool2d(2)(x)
    out.backward(np.ones(out.shape))
    np.testing.assert_array_equal(out.data.ravel(), [3, np.nan])
    assert x.grad[0, 0].tolist() == [[0, 1, 0, 1], [0, 0, 0, 0]]


def test_an_empty_batch_gives_an_empty_result():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 3))
    assert model(np.zeros((0, 1, 6, 6))).shape == (0, 3)


def test_a_repeated_index_adds_up_in_an_embedding():
    layer = nn.Embedding(3, 2)
    layer([2, 2, 0]).sum().backward()
    assert layer.weight.grad.tolist() == [[1, 1], [0, 0], [2, 2]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Linear(4, 2)(np.ones((3, 5))), r"needs 4 features.*\(3, 5\)"),
        (lambda: nn.Linear(4, 2)("text"), "Linear takes real numbers"),
        (lambda: nn.Linear(0, 2), "in_features must be a whole number"),
        (lambda: nn.Linear(4, 2.5), "out_features must be a whole number"),
        (lambda: nn.Linear(4, 2, dtype=int), "np.float32 or np.float64"),
        (lambda: nn.Sequential(nn.ReLU), "already built"),
        (lambda: nn.Sequential([nn.ReLU()]), r"Sequential\(\*layers\)"),
        (lambda: nn.MLP([3]), "each layer's width"),
        (lambda: nn.MLP([3, 2, 1], "rellu"), "one of relu, tanh"),
        (lambda: nn.MLP([3, 1], "rellu"), "one of relu, tanh"),
        (lambda: nn.Dropout(1.5), "from 0 to 1"),
        (lambda: nn.Embedding(3, 2)([0, -1]), "rows 0 to 2, but got -1 at index 1"),
        (lambda: nn.Embedding(3, 2)([[0, 3]]), r"got 3 at index \[0, 1\]"),
        (lambda: nn.Embedding(3, 2)([0.5]), "integer indices"),
        (lambda: nn.Embedding(3, 2)([True, False, True]), "integer indices"),
        (lambda: nn.Flatten()(np.ones(3)), r"Flatten of shape \(3,\)"),
        (lambda: nn.PReLU(3)(np.ones((3, 1))), r"\(samples, 3, ...\)"),
        (lambda: nn.LayerNorm(3)(np.ones((3, 1))), r"ends in \(3,\)"),
        (lambda: nn.BatchNorm1d(3)(np.ones((3, 1))), "features on axis 1"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((8, 5, 5))), r"x\[:, None\]"),
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((8, 1, 2, 5))), r"at least \(3, 3\)"),
        (lambda: nn.Conv2d(1, 2, 3, 2, "same"), "stride 1"),
        (lambda: nn.MaxPool2d(2, padding=2), "at most half"),
        (lambda: nn.AvgPool2d(2)(np.ones((4, 4))), "samples, channels, height, width"),
        (lambda: nn.init.xavier_normal_(nn.Parameter([1.0])), "For a bias"),
    ],
)
def test_bad_input_is_refused_with_the_remedy(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
