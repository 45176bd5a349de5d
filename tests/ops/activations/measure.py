"""Running activations and measuring their errors."""

import ml_dtypes
import numpy as np

from opreg import core, workspace

FLOATS = [np.dtype(each) for each in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]


def inputs_of(case, x):
    if case.second_input is None:
        return [x]
    return [x, np.full(() if case.op == "PRelu" else x.shape, case.second_input, x.dtype)]


def derivatives(case, x, order, in_place=False):
    """The output and the derivatives by the first input up to `order`, each from one more backward pass over a net."""
    inputs = inputs_of(case, x)
    names, net = ["x", "second"][: len(inputs)], core.Net("activation")
    for name, value in zip([*names, "ones"], [*inputs, np.ones_like(x)]):
        workspace.FeedBlob(name, value)
    net.AddExternalInput("ones")
    blobs = [getattr(net, case.op)(names, "x" if in_place else "y", **case.args)]
    for _ in range(order):
        blobs.append(blobs[-1] and net.AddGradientOperators({blobs[-1]: "ones"}).get("x"))
    workspace.RunNetOnce(net)
    return [workspace.FetchBlob(blob) if blob else np.zeros_like(x) for blob in blobs]


def spacing(values, dtype):
    """One unit in the last place of `dtype`, at each float64 value."""
    info = ml_dtypes.finfo(dtype)
    return np.ldexp(float(info.eps), np.frexp(np.maximum(abs(values), float(info.smallest_normal)))[1] - 1)


def ulps(got, want, unit=None):
    """The error of each element. A wrong NaN or infinity counts as infinite; a rightful overflow as none."""
    with np.errstate(all="ignore"):
        wide = got.astype(np.float64)
        error = abs(wide - want) / (spacing(want, got.dtype) if unit is None else unit)
        is_equal = (wide == want.astype(got.dtype).astype(np.float64)) & np.isinf(wide)
    return np.where(is_equal | (np.isnan(wide) & np.isnan(want)), 0, np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def assert_at_most(errors, bound, x):
    worst = np.argmax(errors)
    assert errors[worst] <= bound, f"an error of {errors[worst]:.3g} at {float(x[worst])!r}; the bound is {bound}"


def sample(dtype, count):
    """Inputs above -87: even in the body and the tails, and geometric towards zero and the largest number."""
    rng, info = np.random.default_rng(1701), np.finfo(dtype)
    sizes = np.exp2(rng.uniform(info.minexp, info.maxexp - 0.01, count))
    x = np.concatenate([rng.uniform(-4, 4, count), rng.uniform(-16, 16, count), rng.uniform(-87, 100, count)])
    near_zero = np.exp2(rng.uniform(-30, 0, count)) * rng.choice([-1, 1], count)
    return np.concatenate([x, near_zero, sizes, -sizes[sizes < 87]]).astype(dtype)


def every_value(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(dtype)


def with_limits(case, x):
    """The float64 value at each element, with NaN at a NaN and the limit at an infinity."""
    with np.errstate(invalid="ignore"):
        x = x.astype(np.float64)
    want = np.where(np.isnan(x), np.nan, case.wide(x))
    want[np.isinf(x)] = case.exact(x[np.isinf(x)])
    return want


def forward_errors(case, x, got, want):
    """ULPs, where the result is a normal number."""
    errors = ulps(got, want)
    if case.term:
        errors[ulps(got, want, spacing(np.maximum(abs(want - case.term), case.term), got.dtype)) <= 1] = 0
    return np.where(abs(want) < np.finfo(x.dtype).smallest_normal, 0, errors)


def wide_slope(case, x):
    """A central difference in float64, good to about 1e-8; NaN beside a kink."""
    x = x.astype(np.float64)
    step = 1e-6 * np.maximum(abs(x), 1)
    slope = (case.wide(x + step) - case.wide(x - step)) / (2 * step)
    for kink in case.kinks:
        slope[abs(x - kink) <= 2 * step] = np.nan
    return slope


def value_and_gradients(op, inputs, dy=None, **args):
    """The output, then the gradient of each input."""
    names, net = [f"in{index}" for index in range(len(inputs))], core.Net("activation")
    for name, value in zip(names, inputs):
        workspace.FeedBlob(name, value)
    y = getattr(net, op)(names, "y", **args)
    if dy is not None:
        workspace.FeedBlob("dy", dy)
        net.AddExternalInput("dy")
    gradients = net.AddGradientOperators([y] if dy is None else {y: "dy"})
    workspace.RunNetOnce(net)
    return workspace.FetchBlobs([y, *(gradients[name] for name in names)])
