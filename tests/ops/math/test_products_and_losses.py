"""Matrix products against NumPy, and losses against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from opreg import OpregError
from tests.support import needs, run_op

SCORES, LABELS = np.array([[1.0, 2, 3], [3, 2, 1]]), np.array([2, 1])


@pytest.mark.parametrize(
    "shapes",
    [
        ((2, 3, 4), (2, 4, 5)),
        ((2, 1, 3, 4), (5, 4, 2)),
        ((2, 3, 4), (1, 1, 4, 5)),
        ((3, 4), (2, 4, 5)),
        ((0, 3, 4), (4, 2)),
        ((2, 3, 0), (2, 0, 5)),
    ],
)
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_batched_products(shapes, trans_a, trans_b, rng):
    a, b = (rng.normal(size=shape) for shape in shapes)
    given = a.swapaxes(-1, -2) if trans_a else a, b.swapaxes(-1, -2) if trans_b else b
    found = run_op("BatchMatMul", *given, trans_a=trans_a, trans_b=trans_b, broadcast=1)
    assert_allclose(found, a @ b, 1e-12, 1e-14, strict=True)


@pytest.mark.parametrize("shapes", [((4,), (2, 4, 5)), ((2, 3, 4), (4,)), ((4,), (4,))])
def test_vectors_in_batched_products(shapes, rng):
    a, b = (rng.normal(size=shape) for shape in shapes)
    assert_allclose(run_op("BatchMatMul", a, b, broadcast=1), np.atleast_1d(a @ b), 1e-12, strict=True)


def test_a_half_precision_product_rounds_once():
    ones = np.ones((1, 2, 2500), np.float16)
    assert_allclose(
        run_op("MatMul", ones, ones, axis_a=2, axis_b=2, trans_b=1), np.full((2, 2), 2500, "e"), strict=True
    )


@pytest.mark.parametrize("classes", [1, 7, 100])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("float32", 1e-5), ("float64", 1e-13)])
def test_weighted_softmax_loss(classes, dtype, tolerance, rng):
    x, labels = rng.normal(0, 3, (2, 5, classes)).astype(dtype), rng.integers(classes, size=(2, 5))
    weights, logs = rng.uniform(size=(2, 5)).astype(np.float32), needs("scipy.special").log_softmax(x.astype("d"), 2)
    picked = -np.take_along_axis(logs, labels[..., None], 2)[..., 0]
    p, loss = run_op("SoftmaxWithLoss", x, labels, weights, outputs=2, axis=2)
    assert_allclose(p, np.exp(logs).astype(dtype), tolerance, tolerance / 100, strict=True)
    assert_allclose(loss, np.average(picked, weights=weights).astype(dtype), tolerance, strict=True)
    _, loss = run_op("SoftmaxWithLoss", x, labels, weights, outputs=2, axis=2, average_by_batch_size=1)
    assert_allclose(loss, np.mean(picked * weights), tolerance)


def test_softmax_loss_at_the_extremes():
    def loss(*inputs, **args):
        return run_op("SoftmaxWithLoss", *map(np.array, inputs), outputs=2, **args)[1]

    assert loss([[0.0, 1e4]], [0]) == 1e4
    assert loss([[0.0, -np.inf]], [0]) == loss([[0.0, np.inf]], [1]) == 0
    assert loss([[0.0, -np.inf]], [[1.0, 0.0]], label_prob=1) == 0
    assert loss([[0.0, -np.inf]], [1]) == np.inf
    assert np.isnan(loss([[0.0, np.nan]], [0]))
    assert loss(SCORES, LABELS, [0.0, 0.0]) == loss(SCORES[:0], LABELS[:0]) == 0


def test_accuracy_at_ties_and_nans():
    def hit(scores, label, top_k=1):
        return run_op("Accuracy", np.array([scores], np.float32), np.array([label]), top_k=top_k)

    assert [hit([1, 1, 1], label) for label in range(3)] == [1, 0, 0]
    assert [hit([1, 1, 1], label, 2) for label in range(3)] == [1, 1, 0]
    assert [hit([np.nan, 1], 0, 5), hit([np.nan, 1], 1), hit([-np.inf, np.inf], 1)] == [0, 0, 1]
    assert run_op("Accuracy", SCORES[:0], LABELS[:0]) == 0


def test_accuracy_against_sorting(rng):
    scores, labels = rng.normal(size=(300, 70)), rng.integers(70, size=300)
    expected = (np.argsort(-scores)[:, :9] == labels[:, None]).any(1).mean(dtype=np.float32)
    assert_allclose(run_op("Accuracy", scores, labels, top_k=9), expected, 1e-7, strict=True)


@pytest.mark.parametrize(
    ("op_type", "inputs", "args", "message"),
    [
        ("MatMul", [SCORES, SCORES], {}, "3 columns.*2 rows"),
        ("MatMul", [SCORES, SCORES.T, SCORES], {}, "as many elements"),
        ("MatMul", [SCORES, SCORES.T], {"axis_a": 3}, "axis_a 3 is out of range"),
        ("BatchMatMul", [SCORES[None], SCORES.T], {}, "unless broadcast=1"),
        ("BatchMatMul", [np.ones((2, 1, 1)), np.ones((3, 1, 1))], {"broadcast": 1}, "do not broadcast"),
        ("BatchMatMul", [np.ones(()), np.ones(1)], {"broadcast": 1}, "one axis"),
        ("FC", [SCORES, SCORES, np.ones(3)], {}, "one element for each"),
        ("Accuracy", [SCORES, [0, 3]], {}, "label 3 in row 1"),
        ("Accuracy", [SCORES, LABELS], {"top_k": 0}, "top_k > 0"),
        ("LabelCrossEntropy", [SCORES, [-1, 0]], {}, "label -1 in row 0"),
        ("SoftmaxWithLoss", [SCORES, [0, 3]], {}, "out of range for 3 classes"),
        ("SoftmaxWithLoss", [SCORES[:, :0], LABELS], {}, "out of range for 0 classes"),
        ("SoftmaxWithLoss", [SCORES, [0]], {}, "labels must have shape"),
        ("SoftmaxWithLoss", [SCORES, LABELS, np.ones(3)], {}, "each of the 2 rows"),
        ("SoftmaxWithLoss", [SCORES, SCORES], {}, "without label_prob"),
        ("SoftmaxWithLoss", [SCORES, SCORES], {"label_prob": 1}, "row 0 adds up to 6"),
        ("SoftmaxWithLoss", [SCORES, SCORES - 5 / 3], {"label_prob": 1}, "none negative"),
        ("SquaredL2Distance", [SCORES, SCORES[:1]], {}, "must have the shape"),
    ],
)
def test_bad_input(op_type, inputs, args, message):
    with pytest.raises(OpregError, match=message):
        run_op(op_type, *inputs, outputs=2 if op_type == "SoftmaxWithLoss" else 1, **args)
