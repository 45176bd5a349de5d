# Generated from schemas.yaml by `python tools/generate.py`.

from typing import Any

def crelu(x: Any, axis: int | None = 1, *, out: Any = None) -> Any:
    """The concatenated Relu. Joins `Relu(X)` and `Relu(-X)` along `axis`. The slope at zero is 0.

    axis: The axis to join along. For a vector the default means its only axis.
    """

def celu(x: Any, alpha: float | None = 1.0, *, out: Any = None) -> Any:
    """Like Elu, but stretched by `alpha` along both axes, so that the slope is continuous. It is 1 at zero.

    alpha: How far below zero the output can go. (alpha != 0)
    """

def clip(x: Any, min: float | None = -3.4028235e+38, max: float | None = 3.4028235e+38, *, Min: Any = None, Max: Any = None, out: Any = None) -> Any:
    """Holds values between two bounds, given as arguments or as inputs. The slope at either end is 0; there the
    gradient goes to the bound. Where the bounds cross, the upper one wins. The default bounds are float32's
    limits; on float64 and integer data they stand for that type's own.

    min: The lower bound.
    max: The upper bound.
    """

def clipped_relu(x: Any, z: float | None = 20.0, *, out: Any = None) -> Any:
    """Holds values between 0 and the cap `z`. The slope at either end is 0.

    z: The cap. (z > 0)
    """

def elu(x: Any, alpha: float | None = 1.0, *, out: Any = None) -> Any:
    """Keeps non-negative values; negative ones approach `-alpha` exponentially. The slope at zero is 1.

    alpha: How far below zero the output can go.
    """

def geglu(a: Any, b: Any, fast_gelu: bool | int | None = False, *, out: Any = None) -> Any:
    """A gate like SwiGlu, `Gelu(A) * B`.

    fast_gelu: Whether to use Gelu's approximation by tanh.
    """

def gelu(x: Any, fast_gelu: bool | int | None = False, *, out: Any = None) -> Any:
    """`X` times the probability that a standard normal variable is below it.

    fast_gelu: Whether to approximate that probability by `(1 + tanh(sqrt(2 / pi) * (X + 0.044715 * X**3))) /
    2`.
    """

def glu(x: Any, dim: int | None = -1, *, out: Any = None) -> Any:
    """The gated linear unit. Cuts `X` into two halves along `dim`, and multiplies the first by the sigmoid of the
    second.

    dim: The axis to cut.
    """

def hard_sigmoid(x: Any, alpha: float | None = 0.2, beta: float | None = 0.5, *, out: Any = None) -> Any:
    """A straight line, held between 0 and 1. The slope at either end is 0.

    alpha: Slope of the line.
    beta: Value at zero.
    """

def hard_swish(x: Any, *, out: Any = None) -> Any:
    """Zero up to -3, `X` from 3 on, and the parabola `X * (X + 3) / 6` between. The slope is 0 at -3 and 1 at 3.
    """

def hardmax(x: Any, axis: int | None = 1, *, out: Any = None) -> Any:
    """Marks the first of each row's largest values with 1, and all others with 0. A row is all the axes from
    `axis` on. The slope is 0 everywhere.

    axis: First axis of a row. A vector is one row.
    """

def hardshrink(x: Any, lambd: float | None = 0.5, *, out: Any = None) -> Any:
    """Sets values within `lambd` of zero to zero. The slope at either threshold is 0.

    lambd: The threshold. (lambd >= 0)
    """

def log_sigmoid(x: Any, *, out: Any = None) -> Any:
    """The logarithm of Sigmoid, `-log(1 + exp(-X))`.
    """

def log_softmax(x: Any, axis: int | None = 1, *, out: Any = None) -> Any:
    """The logarithm of Softmax, exact also where that rounds to 0 or 1. A row is all the axes from `axis` on.

    axis: First axis of a row. A vector is one row.
    """

def maxout(x: Any, pool_size: int | None = 2, axis: int | None = 1, *, out: Any = None) -> Any:
    """The largest of every `pool_size` neighbours along `axis`. At a tie, the first of the largest gets the whole
    gradient.

    pool_size: How many neighbours compete. (pool_size > 0)
    axis: The axis to pool along. For a vector the default means its only axis.
    """

def mish(x: Any, *, out: Any = None) -> Any:
    """`X * tanh(softplus(X))`.
    """

def relu(x: Any, *, out: Any = None) -> Any:
    """Sets negative values to zero. The slope at zero is 0.
    """

def relu6(x: Any, *, out: Any = None) -> Any:
    """Holds values between 0 and 6. The slope at either end is 0.
    """

def relu_n(x: Any, n: float | None = 6.0, *, out: Any = None) -> Any:
    """Holds values between 0 and the cap `n`. The slope at either end is 0.

    n: The cap. (n > 0)
    """

def selu(x: Any, alpha: float | None = 1.6732632423543772, scale: float | None = 1.0507009873554805, *, out: Any = None) -> Any:
    """Elu times `scale`, with defaults that keep a layer's mean at 0 and its variance at 1. The slope at zero is
    `alpha * scale`.

    alpha: Elu's `alpha`.
    scale: Slope for positive inputs. (scale > 0)
    """

def shrink(x: Any, lambd: float | None = 0.5, bias: float | None = 0.0, *, out: Any = None) -> Any:
    """Sets values within `lambd` of zero to zero, and moves the others towards it by `bias`. The slope at either
    threshold is 0.

    lambd: The threshold. (lambd >= 0)
    bias: How far the other values move.
    """

def sigmoid(x: Any, *, out: Any = None) -> Any:
    """The logistic function, `1 / (1 + exp(-X))`.
    """

def softmax(x: Any, axis: int | None = 1, *, out: Any = None) -> Any:
    """Turns each row into probabilities. A row is all the axes from `axis` on.

    axis: First axis of a row. A vector is one row.
    """

def softplus(x: Any, *, out: Any = None) -> Any:
    """A smooth Relu, `log(1 + exp(X))`.
    """

def softshrink(x: Any, lambd: float | None = 0.5, *, out: Any = None) -> Any:
    """Moves values towards zero by `lambd`, and no further than zero. The slope at either threshold is 0.

    lambd: The threshold. (0 <= lambd < inf)
    """

def softsign(x: Any, *, out: Any = None) -> Any:
    """`X / (1 + abs(X))`, which approaches -1 and 1 more slowly than Tanh. The second derivative at zero is 0.
    """

def squareplus(x: Any, b: float | None = 4.0, *, out: Any = None) -> Any:
    """A smooth Relu without exponentials, `(X + sqrt(X**2 + b)) / 2`. With `b` at 0 it is Relu, with slope 0 at
    zero.

    b: Four times the square of the value at zero. (0 <= b <= 1e18)
    """

def swiglu(a: Any, b: Any, alpha: float | None = 1.0, *, out: Any = None) -> Any:
    """The gate of many transformers' feed-forward layers, `Swish(A) * B`.

    alpha: Steepness of Swish's sigmoid.
    """

def swish(x: Any, alpha: float | None = 1.0, *, out: Any = None) -> Any:
    """`X * sigmoid(alpha * X)`, also known as SiLU.

    alpha: Steepness of the sigmoid.
    """

def tanh(x: Any, *, out: Any = None) -> Any:
    """The hyperbolic tangent.
    """

def tanhshrink(x: Any, *, out: Any = None) -> Any:
    """`X - tanh(X)`, which is about `X**3 / 3` next to zero.
    """

def thresholded_relu(x: Any, alpha: float | None = 1.0, *, out: Any = None) -> Any:
    """Keeps values above `alpha` and sets the others to zero. The slope at `alpha` is 0.

    alpha: The threshold.
    """
