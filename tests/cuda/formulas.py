"""Users' formulas that, between them, use all of the language."""

import numpy as np

import opreg
from opreg.base.dtypes import numpy_dtype
from tests.cuda.operators import Job

FORMULAS = {
    "Circular(X)": "atan(X) + tan(X / 16) + sin(a * X)**2 / a + cos(X)",
    "Hyperbolic(X)": "sinh(X / 4) + cosh(X / 4) + tanh(X) + asinh(X) + atanh(X / 16)",
    "Inverse(X)": "asin(X / 16) + 2 * acos(X / 16) + acosh(2 + abs(X)) + where(X > 1, cbrt(X), cbrt(X - 20))",
    "Logarithmic(X)": "softplus(X) + log2(2 + square(X)) + log1p(abs(X)) + log(1 + exp(X)) + expm1(X / 4) + 3",
    "Gaussian(X)": "erf(X) + erfc(X / 2) + ndtr(X) + sigmoid(X) + rsqrt(hypot(X, a)) + (1 + abs(X))**a",
    "Stepped(X)": "X + stop_gradient(round(X) - X) + floor(X) + ceil(X) + sign(X) * (X > 1) + relu(X) + clip(X, -1, a)",
    "Marked(X)": "as_written(fma(X, X, a) - 1) + stored(a) + (sqrt(max(X, 1)) if signbit(-X) else min(X, 0))",
    "Cancelling(X)": "X / (1 - exp(-X))",
    "Calling(X, G)": "Swish(X, alpha=G) * G",
    "Normalising(X, G)": "c = X - mean(X); G * c / sqrt(mean(c**2) + a) + amax(X) + sum(X * X) / 64",
}


def formula_jobs(dtypes):
    """Registers them. G is a vector along the last axis."""
    rng, found = np.random.default_rng(0), []
    for head, formula in FORMULAS.items():
        opreg.define(head, formula, a=1.5)
        inputs = [rng.normal(0, 3, (3, 301)), rng.uniform(1, 2, 301)][: head.count(",") + 1]
        inputs[0][0, :3] = 0, 2.5, -0.5
        for dtype in dtypes:
            found.append(Job(head.split("(")[0], dtype, [x.astype(numpy_dtype(dtype)) for x in inputs], {}, 1, []))
    return found
