import math

import numpy as np
import pytest
import scipy.special

import tinygrad_lite as tg
from tinygrad_lite import Value, nn

ELEMENTWISE = [
    nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.BCELoss, nn.BCEWithLogitsLoss, nn.PerceptronLoss,
]  # fmt: skip


def loss_and_gradient(loss_fn, prediction, target, dtype=np.float64):
    x = Value(prediction, dtype=dtype)
    loss = loss_fn(x, target)
    loss.backward()
    return loss.item(), x.grad.tolist()


@pytest.mark.parametrize("kind", ELEMENTWISE)
@pytest.mark.parametrize("shapes", [((4, 1), (4,)), ((2, 3), (3, 2)), ((3,), ())])
def test_shapes_that_differ_are_refused_and_both_named(kind, shapes):
    with pytest.raises(ValueError) as error:
        kind()(Value(np.ones(shapes[0])), np.ones(shapes[1]))
    assert all(str(part) in str(error.value) for part in (kind.__name__, *shapes))


@pytest.mark.parametrize("kind", [nn.CrossEntropyLoss, nn.NLLLoss])
@pytest.mark.parametrize("label", [-1, -99, 3, 1.5, math.nan])
def test_a_label_that_is_no_class_is_refused_and_located(kind, label):
    with pytest.raises(ValueError, match=f"from 0 to 2, but got {label} at index 1"):
        kind()(Value(np.zeros((2, 3))), [0, label])


@pytest.mark.parametrize(
    "target", [[2, 0], [2.0, 0.0], np.uint8([2, 0]), np.eye(3, dtype=bool)[[2, 0]]]
)
def test_labels_of_any_type_and_one_hot_rows_agree(target):
    logits = np.array([[1.0, 2.0, 3.0], [0.5, -1.0, 0.0]])
    loss, gradient = loss_and_gradient(nn.CrossEntropyLoss(), logits, target)
    q = scipy.special.softmax(logits, axis=1)
    assert loss == pytest.approx(-np.log(q[0, 2] * q[1, 0]) / 2, rel=1e-14)
    np.testing.assert_allclose(gradient, (q - np.eye(3)[[2, 0]]) / 2, rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [31.9, 32.1, 100, 1e4])
def test_cross_entropy_is_exact_for_large_logits(dtype, size):
    logits = [[size, -size], [-size, -size]]
    loss, gradient = loss_and_gradient(nn.CrossEntropyLoss(reduction="sum"), logits, [1, 0], dtype)
    assert loss == pytest.approx(2 * size + math.log(2), rel=1e-6)
    np.testing.assert_allclose(gradient, [[1, -1], [-0.5, 0.5]], rtol=1e-6)


@pytest.mark.parametrize("target", [[1, 0, 0], 0])
@pytest.mark.parametrize("weight", [None, [1, 1, 1]])
def test_a_masked_class_costs_nothing(target, weight):
    result = loss_and_gradient(nn.CrossEntropyLoss(weight), [0, 0, -math.inf], target)
    assert result == (math.log(2), [-0.5, 0.5, 0])


def test_probabilities_of_zero_cost_nothing_unless_they_are_the_label():
    loss_fn = nn.CrossEntropyLoss(from_logits=False)
    assert loss_and_gradient(loss_fn, [0.5, 0.5, 0], 0) == (math.log(2), [-2, 0, 0])
    assert loss_fn([0.5, 0.5, 0], 2) == math.inf


def test_classes_may_lie_on_the_last_axis():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(2, 4, 4)), rng.integers(4, size=(2, 4))
    flat = nn.CrossEntropyLoss()(logits.reshape(8, 4), labels.ravel())
    assert nn.CrossEntropyLoss(axis=-1)(logits, labels) == pytest.approx(flat)


@pytest.mark.parametrize(
    ("logit", "target", "loss", "gradient"),
    [
        (0, 0, math.log(2), 0.5),
        (0, 1, math.log(2), -0.5),
        (-math.inf, 0, 0, 0),
        (math.inf, 1, 0, 0),
        (-60, 1, 60, -1),
        (800, 0, 800, 1),
    ],
)
@pytest.mark.parametrize("pos_weight", [None, 1.0])
def test_bce_with_logits_at_its_corners(logit, target, loss, gradient, pos_weight):
    loss_fn = nn.BCEWithLogitsLoss(pos_weight=pos_weight)
    assert loss_and_gradient(loss_fn, logit, target) == (loss, gradient)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bce_is_finite_at_probabilities_of_zero_and_one(dtype):
    assert loss_and_gradient(nn.BCELoss(), [1, 0], [1, 0], dtype) == (0, [-0.5, 0.5])
    loss, gradient = loss_and_gradient(nn.BCELoss(), [1, 0], [0, 1], dtype)
    assert loss == 100 and gradient == pytest.approx([5e11, -5e11])


def test_bce_keeps_the_gradient_of_a_very_wrong_sigmoid():
    result = loss_and_gradient(lambda x, y: nn.BCELoss()(x.sigmoid(), y), -60, 1)
    assert result == pytest.approx((60, -1))


@pytest.mark.parametrize("kind", [*ELEMENTWISE, nn.CrossEntropyLoss, nn.NLLLoss])
def test_a_nan_prediction_gives_a_nan_loss(kind):
    target = [1] if kind in (nn.CrossEntropyLoss, nn.NLLLoss) else [[1, 1]]
    assert math.isnan(kind()(Value([[0.5, math.nan]]), target).item())


def test_each_gradient_has_its_leafs_dtype():
    prediction, target = Value([1, 2], dtype=np.float32), Value([0.0, 0.0])
    nn.MSELoss()(prediction, target).backward()
    assert prediction.grad.dtype == np.float32 and prediction.grad.tolist() == [1, 2]
    assert target.grad.dtype == np.float64 and target.grad.tolist() == [-1, -2]


def test_unsigned_targets_do_not_wrap_around():
    assert nn.L1Loss()(np.uint8([1]), np.uint8([3])) == 2


def test_a_softmax_is_refused_under_no_grad_too():
    with tg.no_grad(), pytest.raises(ValueError, match="from_logits=False"):
        nn.CrossEntropyLoss()(nn.Softmax()(Value([[1, 2]])), [0])


X = Value([[1.0, 2.0], [3.0, -4.0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.CrossEntropyLoss()(X.softmax(), [0, 1]), "from_logits=False"),
        (lambda: nn.CrossEntropyLoss()(X.softmax().reshape(-1, 2), [0, 1]), "second time"),
        (lambda: nn.CrossEntropyLoss(from_logits=False)(X, [0, 1]), "between 0 and 1"),
        (lambda: nn.CrossEntropyLoss()(X, [[0], [1]]), r"labels of shape \(2,\).*ravel"),
        (lambda: nn.CrossEntropyLoss()(np.ones((2, 3, 4)), np.ones((2, 3))), "axis=-1"),
        (lambda: nn.CrossEntropyLoss()(np.ones((2, 3, 3)), np.ones((2, 3))), "Say which"),
        (lambda: nn.CrossEntropyLoss()(X[:, :1], [[0], [1]]), "BCEWithLogitsLoss"),
        (lambda: nn.CrossEntropyLoss()(X.ravel(), [0, 1, 1, 0]), "add up to at most 1"),
        (lambda: nn.CrossEntropyLoss()(X, [[1, -1], [0, 1]]), "probabilities, but got -1"),
        (lambda: nn.CrossEntropyLoss()(X[:0], []), "empty"),
        (lambda: nn.CrossEntropyLoss([1, 2, 3])(X, [0, 1]), "each of 2 classes"),
        (lambda: nn.CrossEntropyLoss([0, 1])(X, [0, 0]), "weight of 0"),
        (lambda: nn.CrossEntropyLoss([1, -2]), "at least 0"),
        (lambda: nn.CrossEntropyLoss(label_smoothing=2), "from 0 to 1"),
        (lambda: nn.NLLLoss()(X.softmax(), [0, 1]), "LogSoftmax"),
        (lambda: nn.BCELoss()(X, np.eye(2)), "BCEWithLogitsLoss"),
        (lambda: nn.BCELoss([[1], [2]])([0.5, 0.5], [0, 1]), "stretch"),
        (lambda: nn.BCEWithLogitsLoss()(X.sigmoid(), np.eye(2)), "second time"),
        (lambda: nn.BCEWithLogitsLoss()(X[0], [1, -1]), "from 0 to 1, but got -1"),
        (lambda: nn.PerceptronLoss()(X[0], [1, 0]), r"2 \* y - 1"),
        (lambda: nn.MSELoss(reduction="avg"), "'mean', 'sum' or 'none'"),
        (lambda: nn.MSELoss()([], []), "empty"),
    ],
)
def test_bad_input_is_refused_with_the_remedy(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("backend", [None, "numpy", "numba"])
def test_ignored_labels_may_change_from_call_to_call_and_their_scores_be_anything(backend):
    function = tg.value_and_grad(nn.CrossEntropyLoss())
    function = tg.jit(function, backend=backend) if backend else function
    scores = np.random.default_rng(0).normal(size=(4, 3))
    for labels in np.array([[0, 1, 2, 0], [0, -100, 2, -100], [-100, 1, 1, 1]]):
        kept = labels >= 0
        loss, gradient = function(np.where(kept[:, None], scores, np.nan), labels)
        q, target = scipy.special.softmax(scores, axis=1), np.eye(3)[labels * kept]
        assert loss == pytest.approx(-np.log(q[kept, labels[kept]]).mean(), rel=1e-13)
        np.testing.assert_allclose(gradient, (q - target) * kept[:, None] / kept.sum(), rtol=1e-13)
    with pytest.raises(ValueError, match="every label in this batch is ignored"):
        function(scores, np.full(4, -100))
    with pytest.raises(ValueError, match=r"got -1 at index 2.*ignore_index"):
        function(scores, np.array([0, -100, -1, 0]))


def test_ignore_index_is_one_label_and_needs_labels():
    with pytest.raises(ValueError, match="one label"):
        nn.NLLLoss(ignore_index=[0, 1])
    with pytest.raises(ValueError, match="needs class labels"):
        nn.CrossEntropyLoss(ignore_index=0)(np.zeros((2, 2)), np.eye(2))
