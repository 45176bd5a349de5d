# Every built-in operator. docs/custom-operators.md describes the format.
# An entry is read on its own, so YAML anchors do not reach from one to another.

# ---- Rectifiers

Relu:
  doc: Sets negative values to zero. The slope at zero is 0.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  flops: 0
  formula: max(X, 0)
  gradient:
    X: dY if Y > 0 else 0
  onnx: Relu
  example: {inputs: {X: [-2, 0, 3]}, outputs: {Y: [0, 0, 3]}}

LeakyRelu:
  doc: Keeps non-negative values and scales negative ones by `alpha`. The slope at zero is 1.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    alpha: {type: float, default: 0.01, doc: Slope for negative inputs.}
  inplace: {Y: X}
  shape: same_as(X)
  flops: 2
  formula: alpha * X if X < 0 else X + 0  # adding 0 turns -0.0 into +0.0
  gradient:
    # Reads Y, so X may be overwritten. The sign bit survives where alpha * X rounds to zero.
    reads: [Y, dY]
    X: alpha * dY if signbit(Y) else dY
    requires: alpha >= 0
  onnx: LeakyRelu
  aliases:
    leaky_relu: PyTorch and JAX call `alpha` negative_slope, and PyTorch's slope at zero is `alpha`. TensorFlow's default is 0.2.
    rrelu: Only outside training, where it is LeakyRelu with `alpha` = (lower + upper) / 2, by default 11/48.
  example: {inputs: {X: [-2, 0, 3]}, args: {alpha: 0.1}, outputs: {Y: [-0.2, 0, 3]}}

PRelu:
  doc: Keeps non-negative values and scales negative ones by a learned slope. The slope at zero is 1.
  inputs:
    X: Tensor of any shape.
    Slope:
      doc: One element, or the shape `X.shape[1:1+Slope.ndim]`; in NHWC order, that of X's last axes.
      per_channel: true
      initial: 0.25
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  flops: 2
  formula: Slope * X if X < 0 else X
  gradient: {reads: [Y, dY, X, Slope]}
  onnx: PRelu
  aliases:
    prelu: PyTorch calls `Slope` weight, and its slope at zero is the learned one.
  example:
    inputs: {X: [[-2, -2], [1, -4]], Slope: [0.5, 0.25]}
    outputs: {Y: [[-1, -0.5], [1, -1]]}

HardSigmoid:
  doc: A straight line, held between 0 and 1. The slope at either end is 0.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    alpha: {type: float, default: 0.2, doc: Slope of the line.}
    beta: {type: float, default: 0.5, doc: Value at zero.}
  inplace: {Y: X}
  shape: same_as(X)
  flops: 4
  formula: clip(alpha * X + beta, 0, 1)
  gradient:
    X: alpha * dY if 0 < Y < 1 else 0
  onnx: HardSigmoid
  aliases:
    hardsigmoid: PyTorch, JAX and Keras 3 use `alpha` = 1/6. The default here, 0.2, is that of Caffe2 and ONNX.
    sparse_sigmoid: Pass `alpha=0.5`.
  example: {inputs: {X: [-3, 0, 1, 3]}, outputs: {Y: [0, 0.5, 0.7, 1]}}

ClippedRelu:
  doc: Holds values between 0 and the cap `z`. The slope at either end is 0.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    z: {type: float, default: 20.0, check: z > 0, doc: The cap.}
  inplace: {Y: X}
  shape: same_as(X)
  flops: 2
  formula: clip(X, 0, z)
  gradient:
    X: dY if 0 < Y < stored(z) else 0
  onnx: Clip
  example: {inputs: {X: [-1, 1, 5]}, args: {z: 2.0}, outputs: {Y: [0, 1, 2]}}

ReluN:
  doc: Holds values between 0 and the cap `n`. The slope at either end is 0.
  args:
    n: {type: float, default: 6.0, check: n > 0, doc: The cap.}
  instance_of: {ClippedRelu: {z: n}}
  onnx: Clip
  example: {inputs: {X: [-1, 1, 5]}, args: {n: 2.0}, outputs: {Y: [0, 1, 2]}}

Relu6:
  doc: Holds values between 0 and 6. The slope at either end is 0.
  instance_of: {ClippedRelu: {z: 6}}
  onnx: Clip
  example: {inputs: {X: [-1, 1, 7]}, outputs: {Y: [0, 1, 6]}}

Clip:
  doc: >
    Holds values between two bounds, given as arguments or as inputs. The slope at either end is 0; there the gradient
    goes to the bound. Where the bounds cross, the upper one wins. The default bounds are float32's limits; on float64
    and integer data they stand for that type's own.
  inputs:
    X: Tensor of any shape.
    Min:
      doc: One element, which replaces `min`.
      scalar: true
      default: -largest if min == -3.4028235e+38 else min
    Max:
      doc: One element, which replaces `max`.
      scalar: true
      default: largest if max == 3.4028235e+38 else max
  outputs: {Y: Same shape and type as `X`.}
  args:
    min: {type: float, default: -3.4028235e+38, doc: The lower bound.}
    max: {type: float, default: 3.4028235e+38, doc: The upper bound.}
  dtypes: [float, integer]
  inplace: {Y: X}
  shape: same_as(X)
  flops: 2
  formula: min(max(X, Min), Max)
  gradient:
    reads: [Y, dY]
    X: dY if stored(Min) < Y < stored(Max) else 0
    Min: dY if Y <= stored(Min) and Y < stored(Max) else 0
    Max: dY if Y >= stored(Max) else 0
  onnx: Clip
  aliases:
    hardtanh: Its bounds default to -1 and 1; here, pass `min=-1, max=1`. In JAX its slope at either bound is 1; here it is 0.
    clamp: &clamp In PyTorch its slope at either bound is 1; here it is 0.
    clip_by_value: ""
    clip: *clamp
  example: {inputs: {X: [-3, 1, 5]}, args: {min: -1.0, max: 2.0}, outputs: {Y: [-1, 1, 2]}}

ThresholdedRelu:
  doc: Keeps values above `alpha` and sets the others to zero. The slope at `alpha` is 0.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    alpha: {type: float, default: 1.0, doc: The threshold.}
  inplace: {Y: X}
  shape: same_as(X)
  flops: 2
  formula: 0 if X <= stored(alpha) else X
  gradient:
    reads: [Y, dY]
    X: dY if Y > 0 else 0
    requires: alpha >= 0
  onnx: ThresholdedRelu
  aliases:
    threshold: PyTorch's can put any value below the threshold; here that is 0.
  example: {inputs: {X: [-2, 1, 1.5]}, outputs: {Y: [0, 0, 1.5]}}

HardSwish:
  doc: Zero up to -3, `X` from 3 on, and the parabola `X * (X + 3) / 6` between. The slope is 0 at -3 and 1 at 3.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: X * (clip(X + 3, 0, 6) / 6)
  gradient:
    X: 0 if X <= -3 else dY if X >= 3 else dY * ((X + 1.5) * (1 / 3))
  onnx: HardSwish
  aliases: [hard_silu, h_swish]
  example: {inputs: {X: [-4, -1.5, 1.5, 4]}, outputs: {Y: [0, -0.375, 1.125, 4]}}

# ---- Smooth and shrinking activations

Elu:
  doc: Keeps non-negative values; negative ones approach `-alpha` exponentially. The slope at zero is 1.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    alpha: {type: float, default: 1.0, doc: How far below zero the output can go.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: alpha * (exp(X) - 1) if X < 0 else X + 0  # adding 0 turns -0.0 into +0.0
  gradient:
    reads: [Y, dY]
    X: dY * (Y + stored(alpha)) if signbit(Y) else dY
    requires: alpha >= 0
  onnx: Elu
  aliases:
    elu: In PyTorch and JAX the slope at zero is `alpha`; here it is 1.
  example: {inputs: {X: [-0.6931472, 0, 2]}, outputs: {Y: [-0.5, 0, 2]}}

Selu:
  doc: >
    Elu times `scale`, with defaults that keep a layer's mean at 0 and its variance at 1. The slope at zero is
    `alpha * scale`.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    alpha: {type: float, default: 1.6732632423543772, doc: Elu's `alpha`.}
    scale: {type: float, default: 1.0507009873554805, check: scale > 0, doc: Slope for positive inputs.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: scale * X if X > 0 else scale * alpha * (exp(X) - 1)
  gradient:
    reads: [Y, dY]
    X: dY * (scale if Y > 0 else Y + stored(scale * alpha))
    requires: alpha >= 0 and scale > 0.5  # a smaller scale can round a positive input to zero
  onnx: Selu(gamma=scale)
  example: {inputs: {X: [-0.6931472, 0, 2]}, args: {alpha: 3.0, scale: 2.0}, outputs: {Y: [-3, 0, 4]}}

Celu:
  doc: Like Elu, but stretched by `alpha` along both axes, so that the slope is continuous. It is 1 at zero.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    alpha: {type: float, default: 1.0, check: alpha != 0, doc: How far below zero the output can go.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: alpha * (exp(X / alpha) - 1) if X < 0 else X
  gradient:
    X: dY * (Y / stored(alpha) + 1) if Y < 0 else dY
  onnx: Celu
  example: {inputs: {X: [-1.3862944, 0, 2]}, args: {alpha: 2.0}, outputs: {Y: [-1, 0, 2]}}

Sigmoid:
  doc: The logistic function, `1 / (1 + exp(-X))`.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: 1 / (1 + exp(-X))
  gradient:
    X: dY * (Y * (1 - Y))
  onnx: Sigmoid
  aliases: [logistic, expit]
  example: {inputs: {X: [-1.0986123, 0, 1.0986123]}, outputs: {Y: [0.25, 0.5, 0.75]}}

Tanh:
  doc: The hyperbolic tangent.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: tanh(X)
  gradient:
    X: dY * ((1 - Y) * (1 + Y))
  onnx: Tanh
  example: {inputs: {X: [-0.6931472, 0, 1.0986123]}, outputs: {Y: [-0.6, 0, 0.8]}}

Softplus:
  doc: A smooth Relu, `log(1 + exp(X))`.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: log(1 + exp(X))
  gradient:
    X: dY * -expm1(-Y)
  onnx: Softplus
  aliases:
    softplus: PyTorch's has `beta`, and gives `X` itself above a threshold. This has neither.
  example: {inputs: {X: [0, 1.0986123, 100]}, outputs: {Y: [0.6931472, 1.3862944, 100]}}

LogSigmoid:
  doc: The logarithm of Sigmoid, `-log(1 + exp(-X))`.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: log(sigmoid(X))
  gradient:
    X: dY * -expm1(Y)
  example: {inputs: {X: [-100, -1.0986123, 0]}, outputs: {Y: [-100, -1.3862944, -0.6931472]}}

Softsign:
  doc: "`X / (1 + abs(X))`, which approaches -1 and 1 more slowly than Tanh. The second derivative at zero is 0."
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: X / (1 + abs(X))
  onnx: Softsign
  example: {inputs: {X: [-1, 0, 3]}, outputs: {Y: [-0.5, 0, 0.75]}}

Squareplus:
  doc: A smooth Relu without exponentials, `(X + sqrt(X**2 + b)) / 2`. With `b` at 0 it is Relu, with slope 0 at zero.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    b: {type: float, default: 4.0, check: 0 <= b <= 1e18, doc: Four times the square of the value at zero.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: (X + sqrt(X**2 + b)) / 2
  gradient:
    X: dY * (Y**2 / (Y**2 + b / 4)) if Y > 0 else 0
  example: {inputs: {X: [-1.5, 0, 1.5]}, outputs: {Y: [0.5, 1, 2]}}

Swish:
  doc: "`X * sigmoid(alpha * X)`, also known as SiLU."
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    alpha: {type: float, default: 1.0, doc: Steepness of the sigmoid.}
  shape: same_as(X)
  formula: X * sigmoid(alpha * X)
  gradient: {reads: [X, Y, dY]}
  onnx: Swish
  aliases:
    silu: It is Swish at the default, `alpha` = 1.
    quick_gelu: It is Swish with `alpha` = 1.702.
  example: {inputs: {X: [-1.0986123, 0, 1.0986123]}, outputs: {Y: [-0.27465307, 0, 0.8239592]}}

Mish:
  doc: "`X * tanh(softplus(X))`."
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  shape: same_as(X)
  formula: X * tanh(softplus(X))
  gradient: {reads: [X, Y, dY]}
  onnx: Mish
  example: {inputs: {X: [0, 0.6931472, 30]}, outputs: {Y: [0, 0.55451775, 30]}}

Gelu:
  doc: "`X` times the probability that a standard normal variable is below it."
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    fast_gelu:
      type: bool
      default: false
      doc: Whether to approximate that probability by `(1 + tanh(sqrt(2 / pi) * (X + 0.044715 * X**3))) / 2`.
  shape: same_as(X)
  flops: 2
  formula: |
    fast = 0.5 * X * (1 + tanh(sqrt(2 / pi) * (X + 0.044715 * X**3)))
    fast if fast_gelu else 0.5 * X * (1 + erf(X / sqrt(2)))
  gradient: {reads: [dY, X]}
  onnx: Gelu
  aliases:
    gelu: PyTorch's approximate="tanh" is `fast_gelu` here. JAX uses that form by default.
    gelu_new: Pass `fast_gelu`.
    gelu_pytorch_tanh: Pass `fast_gelu`.
  example: {inputs: {X: [-1, 0, 1]}, outputs: {Y: [-0.15865525, 0, 0.84134475]}}

SwiGlu:
  doc: The gate of many transformers' feed-forward layers, `Swish(A) * B`.
  inputs: {A: The gate., B: "The values, of the same shape."}
  outputs: {Y: Same shape and type as `A`.}
  args:
    alpha: {type: float, default: 1.0, doc: Steepness of Swish's sigmoid.}
  shape: same_as(A)
  formula: A * sigmoid(alpha * A) * B
  gradient: {reads: [A, B, dY]}
  onnx: SwiGLU
  example: {inputs: {A: [0, 1.0986123], B: [5, 4]}, outputs: {Y: [0, 3.2958369]}}

GeGlu:
  doc: A gate like SwiGlu, `Gelu(A) * B`.
  inputs: {A: The gate., B: "The values, of the same shape."}
  outputs: {Y: Same shape and type as `A`.}
  args:
    fast_gelu: {type: bool, default: false, doc: Whether to use Gelu's approximation by tanh.}
  shape: same_as(A)
  formula: |
    fast = 0.5 * A * (1 + tanh(sqrt(2 / pi) * (A + 0.044715 * A**3)))
    (fast if fast_gelu else 0.5 * A * (1 + erf(A / sqrt(2)))) * B
  gradient: {reads: [A, B, dY]}
  onnx: GeGLU
  example: {inputs: {A: [-1, 1], B: [2, 10]}, outputs: {Y: [-0.3173105, 8.4134475]}}

Shrink:
  doc: Sets values within `lambd` of zero to zero, and moves the others towards it by `bias`. The slope at either threshold is 0.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    lambd: {type: float, default: 0.5, check: lambd >= 0, doc: The threshold.}
    bias: {type: float, default: 0.0, doc: How far the other values move.}
  inplace: {Y: X}
  shape: same_as(X)
  flops: 1
  formula: 0 if abs(X) <= stored(lambd) else X + bias if X < 0 else X - bias
  onnx: Shrink
  example: {inputs: {X: [-3, -1, 0.5, 2]}, args: {lambd: 1.0, bias: 0.25}, outputs: {Y: [-2.75, 0, 0, 1.75]}}

Softshrink:
  doc: Moves values towards zero by `lambd`, and no further than zero. The slope at either threshold is 0.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    lambd: {type: float, default: 0.5, check: 0 <= lambd < inf, doc: The threshold.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: X - lambd if X > lambd else X + lambd if X < -lambd else 0
  gradient:
    X: 0 if Y == 0 else dY
  onnx: Shrink(bias=lambd)
  example: {inputs: {X: [-3, -0.5, 0.25, 2]}, outputs: {Y: [-2.5, 0, 0, 1.5]}}

Hardshrink:
  doc: Sets values within `lambd` of zero to zero. The slope at either threshold is 0.
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    lambd: {type: float, default: 0.5, check: lambd >= 0, doc: The threshold.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: 0 if abs(X) <= stored(lambd) else X
  gradient:
    X: 0 if Y == 0 else dY
    requires: lambd >= 0  # A learned one may turn negative.
  onnx: Shrink(bias=0.0)
  example: {inputs: {X: [-3, -0.5, 0.25, 2]}, outputs: {Y: [-3, 0, 0, 2]}}

Tanhshrink:
  doc: "`X - tanh(X)`, which is about `X**3 / 3` next to zero."
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: X - tanh(X)
  example: {inputs: {X: [-0.6931472, 0, 30]}, outputs: {Y: [-0.09314718, 0, 29]}}

# ---- Activations along an axis

Softmax:
  doc: Turns each row into probabilities. A row is all the axes from `axis` on.
  inputs: {X: Scores.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    axis: {type: int, default: 1, doc: First axis of a row. A vector is one row.}
  shape: rows
  formula: exp(X) / sum(exp(X))
  gradient:
    X: Y * (dY - sum(Y * dY))
  onnx: Softmax
  aliases:
    softmax: Elsewhere it works along one axis, and here along all those from `axis` on. `axis=-1` means the same in both.
    softmin: It is Softmax of `-X`, with `axis=-1` for the last axis.
  example: {inputs: {X: [[0, 0], [0, 1.0986123]]}, outputs: {Y: [[0.5, 0.5], [0.25, 0.75]]}}

LogSoftmax:
  doc: The logarithm of Softmax, exact also where that rounds to 0 or 1. A row is all the axes from `axis` on.
  inputs: {X: Scores.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    axis: {type: int, default: 1, doc: First axis of a row. A vector is one row.}
  shape: rows
  formula: X - log(sum(exp(X)))
  gradient:
    X: dY - exp(Y) * sum(dY)
  onnx: LogSoftmax
  aliases:
    log_softmax: Elsewhere it works along one axis, and here along all those from `axis` on. `axis=-1` means the same in both.
  example: {inputs: {X: [[0, 0], [0, 1.0986123]]}, outputs: {Y: [[-0.6931472, -0.6931472], [-1.3862944, -0.2876821]]}}

Hardmax:
  doc: >
    Marks the first of each row's largest values with 1, and all others with 0. A row is all the axes from `axis` on.
    The slope is 0 everywhere.
  inputs: {X: Scores.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    axis: {type: int, default: 1, doc: First axis of a row. A vector is one row.}
  shape: rows
  formula: |
    top = row_max(X)
    first = row_min(column() if X == top else inf)
    top if top != top else 1 if column() == first else 0
  onnx: Hardmax
  example: {inputs: {X: [[1, 3, 3], [2, 0, 1]]}, outputs: {Y: [[0, 1, 0], [1, 0, 0]]}}

Glu:
  doc: The gated linear unit. Cuts `X` into two halves along `dim`, and multiplies the first by the sigmoid of the second.
  family: activation
  inputs: {X: Its size along `dim` is even.}
  outputs: {Y: Half the size of `X` along `dim`.}
  args:
    dim: {type: int, default: -1, doc: The axis to cut.}
  example: {inputs: {X: [[2, 4, 0, 1.0986123]]}, outputs: {Y: [[1, 3]]}}

GluGradient:
  doc: The gradient of Glu.
  gradient_of: Glu
  inputs: {X: Glu's input., dY: Gradient of the output.}
  outputs: {dX: Gradient of the input.}

CRelu:
  doc: The concatenated Relu. Joins `Relu(X)` and `Relu(-X)` along `axis`. The slope at zero is 0.
  family: activation
  inputs: {X: Tensor with at least one axis.}
  outputs: {Y: Twice the size of `X` along `axis`.}
  args:
    axis: {type: int, default: 1, doc: The axis to join along. For a vector the default means its only axis.}
  flops: 0
  example: {inputs: {X: [[-1, 2]]}, outputs: {Y: [[0, 2, 1, 0]]}}

CReluGradient:
  doc: The gradient of CRelu.
  gradient_of: CRelu
  inputs: {X: CRelu's input., dY: Gradient of the output.}
  outputs: {dX: Gradient of the input.}

CReluGradientGradient:
  doc: The gradient of CReluGradient by `dY`. That by `X` is zero.
  gradient_of: CReluGradient
  inputs: {X: CRelu's input., ddX: Gradient of `dX`.}
  outputs: {ddY: Gradient of `dY`.}

Maxout:
  doc: >
    The largest of every `pool_size` neighbours along `axis`. At a tie, the first of the largest gets the whole
    gradient.
  family: activation
  inputs: {X: Its size along `axis` is a multiple of `pool_size`.}
  outputs: {Y: "`pool_size` times smaller than `X` along `axis`."}
  args:
    pool_size: {type: int, default: 2, check: pool_size > 0, doc: How many neighbours compete.}
    axis: {type: int, default: 1, doc: The axis to pool along. For a vector the default means its only axis.}
  example: {inputs: {X: [[1, 5, 2, -3, -1, -2]]}, args: {pool_size: 3}, outputs: {Y: [[5, -1]]}}

MaxoutGradient:
  doc: The gradient of Maxout.
  gradient_of: Maxout
  inputs: {X: Maxout's input., dY: Gradient of the output.}
  outputs: {dX: Gradient of the input.}

MaxoutGradientGradient:
  doc: The gradient of MaxoutGradient by `dY`. That by `X` is zero.
  gradient_of: MaxoutGradient
  inputs: {X: Maxout's input., ddX: Gradient of `dX`.}
  outputs: {ddY: Gradient of `dY`.}

# ---- Arithmetic and reductions

Add:
  doc: Adds two tensors, which broadcast as in NumPy.
  family: math
  inputs: {A: First term., B: Second term.}
  outputs: {C: The sum.}
  args:
    broadcast: {type: bool, default: false, doc: "Use Caffe2's older rule: the second input matches a run of the first's axes."}
    axis: {type: int, default: -1, doc: "With `broadcast`, where that run starts; -1 puts it at the end."}
    axis_str: {type: string, default: "", doc: "With `broadcast`, that axis as a letter of `order`."}
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: The axes' letters.}
  dtypes: [float, integer]
  inplace: {C: [A, B]}
  shape: broadcast
  formula: A + B
  gradient: {reads: [dC, A, B]}
  onnx: Add
  ignores: [allow_broadcast_fastpath]
  example: {inputs: {A: [[2, 4], [6, 8]], B: [1, 2]}, outputs: {C: [[3, 6], [7, 10]]}}

Sub:
  doc: Subtracts one tensor from another. They broadcast as in NumPy.
  family: math
  inputs: {A: What is subtracted from., B: What is subtracted.}
  outputs: {C: The difference.}
  args_of: Add
  dtypes: [float, integer]
  inplace: {C: [A, B]}
  shape: broadcast
  formula: A - B
  gradient: {reads: [dC, A, B]}
  onnx: Sub
  ignores: [allow_broadcast_fastpath]
  example: {inputs: {A: [[2, 4], [6, 8]], B: [1, 2]}, outputs: {C: [[1, 2], [5, 6]]}}

Mul:
  doc: Multiplies two tensors element by element. They broadcast as in NumPy.
  family: math
  inputs: {A: First factor., B: Second factor.}
  outputs: {C: The product.}
  args_of: Add
  dtypes: [float, integer]
  inplace: {C: [A, B]}
  shape: broadcast
  formula: A * B
  gradient: {reads: [dC, A, B]}
  onnx: Mul
  ignores: [allow_broadcast_fastpath]
  example: {inputs: {A: [[2, 4], [6, 8]], B: [1, 2]}, outputs: {C: [[2, 8], [6, 16]]}}

Div:
  doc: Divides one tensor by another. They broadcast as in NumPy. Integers round towards zero, and may not be divided by 0.
  family: math
  inputs: {A: The dividend., B: The divisor.}
  outputs: {C: The quotient.}
  args_of: Add
  dtypes: [float, integer]
  inplace: {C: [A, B]}
  shape: broadcast
  formula: A / B
  gradient:
    # Reads C, so A may be overwritten.
    reads: [dC, A, B, C]
    A: dC / B
    B: -(dC / B) * C
  onnx: Div
  ignores: [allow_broadcast_fastpath]
  example: {inputs: {A: [[2, 4], [6, 8]], B: [1, 2]}, outputs: {C: [[2, 2], [6, 4]]}}

Pow:
  doc: Raises to a power, given as a second input or as `exponent`. Two inputs broadcast as in NumPy.
  family: math
  inputs:
    X: The base.
    E: {doc: The exponents., default: exponent}
  outputs: {Y: The power.}
  args:
    exponent: {type: float, optional: true, doc: "The exponent, if there is no second input."}
  args_of: Add
  inplace: {Y: [X, E]}
  shape: broadcast
  formula: X ** E
  onnx: Pow
  example: {inputs: {X: [1, 2, -3]}, args: {exponent: 3.0}, outputs: {Y: [1, 8, -27]}}

Scale:
  doc: Multiplies by a constant.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    scale: {type: float, default: 1.0, doc: The factor; a whole number for integer data.}
  dtypes: [float, integer]
  inplace: {Y: X}
  shape: same_as(X)
  formula: scale * X
  onnx: Mul
  example: {inputs: {X: [1, -2]}, args: {scale: 2.5}, outputs: {Y: [2.5, -5]}}

Negative:
  doc: Changes the sign.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  dtypes: [float, integer]
  inplace: {Y: X}
  shape: same_as(X)
  formula: -X
  onnx: Neg
  aliases: [neg]
  example: {inputs: {X: [1, -2]}, outputs: {Y: [-1, 2]}}

Abs:
  doc: The absolute value. The slope at zero is 0.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  dtypes: [float, integer]
  inplace: {Y: X}
  shape: same_as(X)
  formula: abs(X)
  gradient: {reads: [X, dY]}
  onnx: Abs
  example: {inputs: {X: [1, -2]}, outputs: {Y: [1, 2]}}

Sqr:
  doc: The square.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  dtypes: [float, integer]
  inplace: {Y: X}
  shape: same_as(X)
  formula: X * X
  onnx: Mul
  aliases: [square]
  example: {inputs: {X: [3, -2]}, outputs: {Y: [9, 4]}}

Sqrt:
  doc: The square root; NaN below zero. The slope at zero is infinite.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: sqrt(X)
  gradient:
    X: dY / (2 * Y)
  onnx: Sqrt
  example: {inputs: {X: [4, 2.25]}, outputs: {Y: [2, 1.5]}}

Exp:
  doc: The exponential function.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: exp(X)
  gradient:
    X: Y * dY
  onnx: Exp
  example: {inputs: {X: [0, 1]}, outputs: {Y: [1, 2.7182818]}}

Log:
  doc: The natural logarithm; minus infinity at zero, and NaN below it.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: log(X)
  onnx: Log
  example: {inputs: {X: [1, 2]}, outputs: {Y: [0, 0.6931472]}}

Sum:
  doc: Adds tensors of one shape; ReduceSum adds along axes. A sum of bools is true where any term is.
  family: math
  inputs:
    X: {doc: The terms., variadic: true}
  outputs: {Y: Their sum.}
  dtypes: [float, integer, bool]
  inplace: {Y: X}
  shape: same_as(X)
  formula: X
  fold: add
  onnx: Sum
  example: {inputs: {X: [[1, 2], [10, 20], [100, 200]]}, outputs: {Y: [111, 222]}}

Max:
  doc: The largest of several tensors at each place. They broadcast as in NumPy. At a tie the first takes the gradient.
  family: math
  inputs:
    X: {doc: The candidates., variadic: true}
  outputs: {Y: The largest values; NaN where any input is.}
  dtypes: [float, integer]
  inplace: {Y: X}
  shape: broadcast
  formula: X
  fold: max
  gradient: {reads: [Y, dY]}
  onnx: Max
  aliases: [maximum]
  example: {inputs: {X: [[1, 5], [3, 2]]}, outputs: {Y: [3, 5]}}

Min:
  doc: The smallest of several tensors at each place. They broadcast as in NumPy. At a tie the first takes the gradient.
  family: math
  inputs:
    X: {doc: The candidates., variadic: true}
  outputs: {Y: The smallest values; NaN where any input is.}
  dtypes: [float, integer]
  inplace: {Y: X}
  shape: broadcast
  formula: X
  fold: min
  gradient: {reads: [Y, dY]}
  onnx: Min
  aliases: [minimum]
  example: {inputs: {X: [[1, 5], [3, 2]]}, outputs: {Y: [1, 2]}}

WeightedSum:
  doc: Adds tensors of one shape, each times its weight. The inputs alternate, a tensor and then its weight.
  family: math
  inputs:
    X: {doc: A term., variadic: true}
    W: {doc: Its weight; one element., variadic: true, scalar: true, dtypes: float, any_device: true, differentiable: grad_on_w}
  outputs: {Y: The sum.}
  args:
    grad_on_w: {type: bool, default: false, doc: Whether the weights get gradients too.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: W * X
  fold: add
  gradient: {reads: [dY]}
  onnx: Sum
  example: {inputs: {X: [[1, 2], [10, 20]], W: [[2], [0.5]]}, outputs: {Y: [7, 14]}}

ReduceSum:
  doc: Adds up along some axes.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: "X's shape, with the reduced axes of size 1 or gone."}
  args:
    axes: {type: ints, default: [], doc: The axes to reduce; all if none are given.}
    keepdims: {type: bool, default: true, doc: "Whether the reduced axes stay, with size 1."}
  dtypes: [float, integer]
  shape: reduce_axes
  formula: X
  gradient: {reads: [dY, X, Y]}
  onnx: ReduceSum
  ignores: [allow_broadcast_fastpath]
  aliases:
    torch.sum: PyTorch's dim is `axes` here. The reduced axes stay unless `keepdims=False`. Sum adds several tensors.
  example: {inputs: {X: [[1, 2], [3, 5]]}, args: {axes: [1], keepdims: false}, outputs: {Y: [3, 8]}}

ReduceMean:
  doc: The mean along some axes; 0 if there are no elements.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: "X's shape, with the reduced axes of size 1 or gone."}
  args:
    axes: {type: ints, default: [], doc: The axes to reduce; all if none are given.}
    keepdims: {type: bool, default: true, doc: "Whether the reduced axes stay, with size 1."}
  shape: reduce_axes
  formula: X / count
  gradient: {reads: [dY, X, Y]}
  onnx: ReduceMean
  ignores: [allow_broadcast_fastpath]
  aliases:
    mean: PyTorch's dim is `axes` here. The reduced axes stay unless `keepdims=False`.
  example: {inputs: {X: [[1, 2], [3, 5]]}, args: {axes: [1], keepdims: false}, outputs: {Y: [1.5, 4]}}

SumElements:
  doc: The sum or the mean of all elements; 0 if there are none.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: A scalar.}
  args:
    average: {type: bool, default: false, doc: Whether to give the mean.}
  dtypes: [float, integer]
  shape: reduce_all
  formula: X / count if average else X
  onnx: ReduceSum
  example: {inputs: {X: [[1, 2], [3, 4]]}, outputs: {Y: 10}}

# ---- Further math, comparisons and logic

Sin:
  doc: The sine.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  shape: same_as(X)
  formula: sin(X)
  onnx: Sin
  example: {inputs: {X: [0, 1]}, outputs: {Y: [0, 0.84147098]}}

Cos:
  doc: The cosine.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  shape: same_as(X)
  formula: cos(X)
  onnx: Cos
  example: {inputs: {X: [0, 1]}, outputs: {Y: [1, 0.54030231]}}

Erf:
  doc: The error function.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  shape: same_as(X)
  formula: erf(X)
  onnx: Erf
  example: {inputs: {X: [-1, 0, 2]}, outputs: {Y: [-0.84270079, 0, 0.99532227]}}

Floor:
  doc: Rounds down to a whole number. The slope is 0 everywhere.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  shape: same_as(X)
  formula: floor(X)
  onnx: Floor
  example: {inputs: {X: [-1.5, 0.5, 2]}, outputs: {Y: [-2, 0, 2]}}

ReduceMax:
  doc: The largest value along some axes; NaN if one is NaN, and the type's lowest value if there are none.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: "X's shape, with the reduced axes of size 1 or gone."}
  args:
    axes: {type: ints, default: [], doc: The axes to reduce; all if none are given.}
    keepdims: {type: bool, default: true, doc: "Whether the reduced axes stay, with size 1."}
  dtypes: any
  onnx: ReduceMax
  ignores: [allow_broadcast_fastpath]
  aliases:
    torch.max: &torch_max PyTorch's dim is `axes` here. The reduced axes stay unless `keepdims=False`. It gives no indices. Of two tensors, use Max.
    amax: *torch_max
  example: {inputs: {X: [[1, 5], [3, 3]]}, args: {axes: [1]}, outputs: {Y: [[5], [3]]}}

ReduceMin:
  doc: The smallest value along some axes; NaN if one is NaN, and the type's highest value if there are none.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: "X's shape, with the reduced axes of size 1 or gone."}
  args:
    axes: {type: ints, default: [], doc: The axes to reduce; all if none are given.}
    keepdims: {type: bool, default: true, doc: "Whether the reduced axes stay, with size 1."}
  dtypes: any
  onnx: ReduceMin
  ignores: [allow_broadcast_fastpath]
  aliases:
    torch.min: &torch_min PyTorch's dim is `axes` here. The reduced axes stay unless `keepdims=False`. It gives no indices. Of two tensors, use Min.
    amin: *torch_min
  example: {inputs: {X: [[1, 5], [3, 3]]}, args: {axes: [1]}, outputs: {Y: [[1], [3]]}}

LT:
  doc: Whether A is less than B, element by element. They broadcast as in NumPy.
  family: math
  inputs: {A: Left side., B: Right side.}
  outputs: {C: "A tensor of bool; false where either side is NaN."}
  args_of: Add
  dtypes: any
  gradient: none
  onnx: Less
  example: {inputs: {A: [1, 2, 3], B: [2]}, outputs: {C: [1, 0, 0]}}

LE:
  doc: Whether A is at most B, element by element. They broadcast as in NumPy.
  family: math
  inputs: {A: Left side., B: Right side.}
  outputs: {C: "A tensor of bool; false where either side is NaN."}
  args_of: Add
  dtypes: any
  gradient: none
  onnx: LessOrEqual
  example: {inputs: {A: [1, 2, 3], B: [2]}, outputs: {C: [1, 1, 0]}}

GT:
  doc: Whether A is greater than B, element by element. They broadcast as in NumPy.
  family: math
  inputs: {A: Left side., B: Right side.}
  outputs: {C: "A tensor of bool; false where either side is NaN."}
  args_of: Add
  dtypes: any
  gradient: none
  onnx: Greater
  example: {inputs: {A: [1, 2, 3], B: [2]}, outputs: {C: [0, 0, 1]}}

GE:
  doc: Whether A is at least B, element by element. They broadcast as in NumPy.
  family: math
  inputs: {A: Left side., B: Right side.}
  outputs: {C: "A tensor of bool; false where either side is NaN."}
  args_of: Add
  dtypes: any
  gradient: none
  onnx: GreaterOrEqual
  example: {inputs: {A: [1, 2, 3], B: [2]}, outputs: {C: [0, 1, 1]}}

EQ:
  doc: Whether A is equal to B, element by element. They broadcast as in NumPy.
  family: math
  inputs: {A: Left side., B: Right side.}
  outputs: {C: "A tensor of bool; false where either side is NaN."}
  args_of: Add
  dtypes: any
  gradient: none
  onnx: Equal
  example: {inputs: {A: [1, 2, 3], B: [2]}, outputs: {C: [0, 1, 0]}}

NE:
  doc: Whether A is different from B, element by element. They broadcast as in NumPy.
  family: math
  inputs: {A: Left side., B: Right side.}
  outputs: {C: "A tensor of bool; true where either side is NaN."}
  args_of: Add
  dtypes: any
  gradient: none
  example: {inputs: {A: [1, 2, 3], B: [2]}, outputs: {C: [1, 0, 1]}}

And:
  doc: Whether both tensors are true, element by element. They broadcast as in NumPy.
  family: math
  inputs: {A: First condition., B: Second condition.}
  outputs: {C: A tensor of bool.}
  args_of: Add
  dtypes: bool
  gradient: none
  onnx: And
  example: {inputs: {A: [0, 1, 1], B: [0, 0, 1]}, outputs: {C: [0, 0, 1]}}

Or:
  doc: Whether either tensor is true, element by element. They broadcast as in NumPy.
  family: math
  inputs: {A: First condition., B: Second condition.}
  outputs: {C: A tensor of bool.}
  args_of: Add
  dtypes: bool
  gradient: none
  onnx: Or
  example: {inputs: {A: [0, 1, 1], B: [0, 0, 1]}, outputs: {C: [0, 1, 1]}}

Not:
  doc: Swaps true and false.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  dtypes: bool
  gradient: none
  onnx: Not
  example: {inputs: {X: [0, 1]}, outputs: {Y: [1, 0]}}

Where:
  doc: Takes each element from X where the condition is true, and else from Y. All three broadcast as in NumPy.
  family: math
  inputs:
    C: {doc: The condition., dtypes: bool}
    X: Values where it is true.
    Y: Values where it is false.
  outputs: {Z: The chosen values.}
  dtypes: any
  onnx: Where
  example: {inputs: {C: [1, 0], X: [1, 2], Y: [10, 20]}, outputs: {Z: [1, 20]}}

# ---- Copies and shapes

Copy:
  doc: Copies a tensor.
  family: shape
  inputs: {X: Tensor of any shape.}
  outputs: {Y: The copy.}
  dtypes: any
  inplace: {Y: X}
  formula: X
  onnx: Identity
  aliases: [identity, clone]
  example: {inputs: {X: [1, 2]}, outputs: {Y: [1, 2]}}

CopyCPUToGPU:
  doc: Copies a tensor to the operator's CUDA device.
  family: shape
  inputs:
    X: {doc: Tensor of any shape., any_device: true, on_host: true}
  outputs: {Y: The copy.}
  dtypes: any

CopyGPUToCPU:
  doc: Copies a tensor to the host.
  family: shape
  inputs:
    X: {doc: Tensor of any shape., any_device: true}
  outputs: {Y: The copy.}
  dtypes: any

CopyOnDeviceLike:
  doc: Copies a tensor to the device that another lies on.
  family: shape
  inputs:
    X: {doc: Tensor of any shape., any_device: true}
    Like: {doc: Only its device matters., any_device: true, dtypes: any}
  outputs: {Y: The copy.}
  dtypes: any
  example: {inputs: {X: [1, 2], Like: [0]}, outputs: {Y: [1, 2]}}

StopGradient:
  doc: Copies a tensor, and lets no gradient through.
  family: shape
  inputs: {X: Tensor of any shape.}
  outputs: {Y: The copy.}
  dtypes: any
  inplace: {Y: X}
  formula: X
  gradient: none
  onnx: Identity
  aliases: [detach]
  example: {inputs: {X: [1, 2]}, outputs: {Y: [1, 2]}}

ZerosLike:
  doc: Zeros in the shape and type of a tensor. It stands in for a gradient that does not reach an output.
  family: fill
  inputs:
    Like: {doc: Only its shape and type matter., any_device: true}
  outputs: {Y: The zeros.}
  dtypes: any
  gradient: none
  example: {inputs: {Like: [1, 2]}, outputs: {Y: [0, 0]}}

Cast:
  doc: >
    Converts to another type. A float becomes an integer by losing its fraction; beyond the type's range it becomes the
    nearer limit, and NaN becomes 0. An integer that does not fit another integer type wraps around. Gradients pass
    between floating-point types only.
  family: shape
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape as `X`.}
  args:
    to: {type: data_type, default: 1, doc: "A `core.DataType`, or its name in any case, such as `int32`."}
  ignores: [from_type]
  dtypes: any
  inplace: {Y: X}
  onnx: Cast
  example: {inputs: {X: [1.7, -2.5]}, args: {to: 2}, outputs: {Y: [1, -2]}}

CastGradient:
  doc: The gradient of Cast, in the type of its input. It is zero unless both types are floating-point.
  gradient_of: Cast
  inputs:
    X: {doc: Only its shape and type matter., dtypes: any}
    dY: Gradient of the output.
  outputs: {dX: Gradient of the input.}

Shape:
  doc: The sizes of a tensor's axes.
  family: shape
  inputs:
    X: {doc: Tensor of any shape., any_device: true}
  outputs: {shape: A vector of int64.}
  args:
    axes: {type: ints, default: [], doc: The axes to list; all if none are given.}
  dtypes: any
  gradient: none
  onnx: Shape
  example: {inputs: {X: [[1, 2, 3], [4, 5, 6]]}, outputs: {shape: [2, 3]}}

Reshape:
  doc: The same elements in another shape. One size may be -1, to be worked out; a 0 keeps the input's size on that axis.
  family: shape
  inputs:
    X: Tensor of any shape.
    new_shape: {doc: "The sizes, in place of the argument `shape`.", optional: true, decides_shape: true, dtypes: integer}
  outputs:
    Y: The reshaped tensor.
    old_shape: {doc: "X's sizes, as int64.", optional: true}
  args:
    shape: {type: ints, optional: true, doc: "The sizes, if there is no second input."}
    allowzero: {type: bool, default: false, doc: Whether a 0 means an empty axis.}
  dtypes: any
  inplace: {Y: X}
  onnx: Reshape
  aliases: [view]
  example: {inputs: {X: [1, 2, 3, 4]}, args: {shape: [2, -1]}, outputs: {Y: [[1, 2], [3, 4]]}}

ResizeLike:
  doc: The same elements in the shape of another tensor.
  family: shape
  inputs:
    X: Tensor of any shape.
    Like: {doc: Has as many elements; only its shape matters., dtypes: any, any_device: true}
  outputs: {Y: The reshaped tensor.}
  ignores: [axis]
  dtypes: any
  inplace: {Y: X}
  onnx: Reshape
  example: {inputs: {X: [1, 2], Like: [[0], [0]]}, outputs: {Y: [[1], [2]]}}

Flatten:
  doc: Makes a matrix, by joining the axes before `axis` and those from it on.
  family: shape
  inputs: {X: Tensor of any shape.}
  outputs: {Y: A matrix.}
  args:
    axis: {type: int, default: 1, doc: First axis of a row.}
  dtypes: any
  onnx: Flatten
  aliases:
    flatten: The result is always a matrix, as that of nn.Flatten is. The default of torch.flatten is FlattenToVec.
  example: {inputs: {X: [[[1, 2], [3, 4]]]}, outputs: {Y: [[1, 2, 3, 4]]}}

FlattenToVec:
  doc: Joins all axes into one.
  family: shape
  inputs: {X: Tensor of any shape.}
  outputs: {Y: A vector.}
  dtypes: any
  onnx: Reshape
  example: {inputs: {X: [[1, 2], [3, 4]]}, outputs: {Y: [1, 2, 3, 4]}}

ExpandDims:
  doc: Inserts axes of size 1.
  family: shape
  inputs: {X: Tensor of any shape.}
  outputs: {Y: The same elements.}
  args:
    dims: {type: ints, doc: Where the new axes are in the output.}
  dtypes: any
  inplace: {Y: X}
  onnx: Unsqueeze
  aliases: [unsqueeze]
  example: {inputs: {X: [1, 2]}, args: {dims: [1]}, outputs: {Y: [[1], [2]]}}

Squeeze:
  doc: Removes axes of size 1.
  family: shape
  inputs: {X: Tensor of any shape.}
  outputs: {Y: The same elements.}
  args:
    dims: {type: ints, doc: The axes to remove.}
  dtypes: any
  inplace: {Y: X}
  onnx: Squeeze
  example: {inputs: {X: [[1], [2]]}, args: {dims: [1]}, outputs: {Y: [1, 2]}}

Transpose:
  doc: Puts the axes in another order.
  family: shape
  inputs: {X: Tensor of any shape.}
  outputs: {Y: "Its axis i is X's axis `axes[i]`."}
  args:
    axes: {type: ints, default: [], doc: Each axis once; by default in reverse.}
  dtypes: any
  onnx: Transpose
  aliases:
    permute: ""
    transpose: PyTorch's swaps two axes. Here `axes` lists them all, as in NumPy.
  example: {inputs: {X: [[1, 2, 3], [4, 5, 6]]}, outputs: {Y: [[1, 4], [2, 5], [3, 6]]}}

NCHW2NHWC:
  doc: Moves the channels from axis 1 to the end.
  family: shape
  inputs: {X: Has three axes or more.}
  outputs: {Y: The same with channels last.}
  dtypes: any
  onnx: Transpose
  example: {inputs: {X: [[[[1, 2]], [[3, 4]]]]}, outputs: {Y: [[[[1, 3], [2, 4]]]]}}

NHWC2NCHW:
  doc: Moves the channels from the end to axis 1.
  family: shape
  inputs: {X: Has three axes or more.}
  outputs: {Y: The same with channels on axis 1.}
  dtypes: any
  onnx: Transpose
  example: {inputs: {X: [[[[1, 3], [2, 4]]]]}, outputs: {Y: [[[[1, 2]], [[3, 4]]]]}}

Concat:
  doc: Joins tensors along an axis.
  family: shape
  inputs:
    X: {doc: Their shapes differ on that axis at most., variadic: true}
  outputs:
    Y: The joined tensor.
    split_info: {doc: "Each input's size on the axis, as int32.", optional: true}
  args:
    axis: {type: int, optional: true, doc: "The axis; by default the channel axis of `order`, 1 or 3."}
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: Decides the default axis.}
    add_axis: {type: bool, default: false, doc: Whether to stack the inputs along a new axis.}
  ignores: [split]
  dtypes: any
  onnx: Concat
  aliases:
    cat: PyTorch joins axis 0 by default; here it is the channels.
    concatenate: NumPy joins axis 0 by default; here it is the channels.
    stack: Pass `add_axis`.
  example: {inputs: {X: [[[1, 2]], [[3]]]}, outputs: {Y: [[1, 2, 3]]}}

ConcatGradient:
  doc: The gradient of a Concat that has no split_info.
  gradient_of: Concat
  inputs:
    dY: Gradient of the output.
    X: {doc: Concat's inputs; only their shapes matter., variadic: true}
  outputs:
    dX: {doc: Gradient of each input., variadic: true}

Split:
  doc: Cuts a tensor along an axis, into one part for each output.
  family: shape
  inputs:
    X: Tensor of any shape.
    sizes: {doc: "The parts' sizes, in place of the argument `split`.", optional: true, decides_shape: true, dtypes: integer}
  outputs:
    Y: {doc: The parts., variadic: true}
  args:
    axis: {type: int, optional: true, doc: "The axis; by default the channel axis of `order`, 1 or 3."}
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: Decides the default axis.}
    split: {type: ints, default: [], doc: The parts' sizes; equal if none are given.}
    add_axis: {type: bool, default: false, doc: "Whether to drop the axis, on which each part then has size 1."}
  dtypes: any
  onnx: Split
  aliases:
    chunk: PyTorch cuts axis 0 by default; here it is the channels.
    split: PyTorch cuts axis 0 by default, into parts of a given size. Here it is the channels, into one part for each output.
  example: {inputs: {X: [[1, 2, 3]]}, args: {split: [2, 1]}, outputs: {Y: [[[1, 2]], [[3]]]}}

# ---- Fills

ConstantFill:
  doc: >
    Fills a tensor with one value. Without `dtype`, a whole number gives int64, and any other gives float32 or the
    input's floating-point type.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The filled tensor.}
  args:
    value: {type: number, default: 0.0, doc: The value.}
    dtype: {type: int, optional: true, doc: A `core.DataType`.}
  args_of: XavierFill
  ignores: [run_once]
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: ConstantOfShape
  example: {args: {shape: [2], value: 1.5}, outputs: {Y: [1.5, 1.5]}}

XavierFill:
  doc: Draws float32 weights uniformly within sqrt(3 / fan_in) of zero, where fan_in is the size of all axes but the first.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The weights.}
  args:
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  ignores: [run_once]
  dtypes: any
  inplace: {Y: Like}
  random: true
  gradient: none
  aliases:
    xavier_uniform: Its bound is sqrt(6 / (fan_in + fan_out)); here it is sqrt(3 / fan_in).
  example: {args: {shape: [2, 3]}}

MSRAFill:
  doc: >
    Draws float32 weights from a normal distribution with mean 0 and standard deviation sqrt(2 / fan_out), where
    fan_out is the size of all axes but the second.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The weights.}
  args_of: XavierFill
  ignores: [run_once]
  dtypes: any
  inplace: {Y: Like}
  random: true
  gradient: none
  aliases:
    kaiming_normal: It goes by fan_in by default, and this by fan_out.
    he_normal: It goes by fan_in by default, and this by fan_out.
  example: {args: {shape: [2, 3]}}

GaussianFill:
  doc: Draws float32 values from a normal distribution.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The values.}
  args:
    mean: {type: float, default: 0.0, doc: The mean.}
    std: {type: float, default: 1.0, check: std >= 0, doc: The standard deviation.}
  args_of: XavierFill
  ignores: [run_once]
  dtypes: any
  inplace: {Y: Like}
  random: true
  gradient: none
  example: {args: {shape: [2, 3], std: 0.1}}

UniformFill:
  doc: Draws float32 values uniformly between `min` and `max`.
  family: fill
  inputs:
    Like:
      doc: "Gives the shape: its own, or with `input_as_shape` its values."
      optional: true
      decides_shape: input_as_shape
      dtypes: any
    Min: {doc: One element; replaces the argument `min`., optional: true, dtypes: float, any_device: true}
    Max: {doc: One element; replaces the argument `max`., optional: true, dtypes: float, any_device: true}
  outputs: {Y: The values.}
  args:
    min: {type: float, default: 0.0, doc: The lower bound.}
    max: {type: float, default: 1.0, doc: The upper bound.}
  args_of: XavierFill
  ignores: [run_once]
  dtypes: any
  inplace: {Y: Like}
  random: true
  gradient: none
  example: {args: {shape: [2, 3], min: -1.0, max: 1.0}}

UniformIntFill:
  doc: Draws int32 values uniformly from `min` to `max`, both included.
  family: fill
  inputs:
    Like:
      doc: "Gives the shape: its own, or with `input_as_shape` its values."
      optional: true
      decides_shape: input_as_shape
      dtypes: any
    Min: {doc: One element; replaces the argument `min`., optional: true, dtypes: int32, any_device: true}
    Max: {doc: One element; replaces the argument `max`., optional: true, dtypes: int32, any_device: true}
  outputs: {Y: The values.}
  args:
    min: {type: int, default: 0, doc: The lowest value.}
    max: {type: int, default: 1, doc: The highest value.}
  args_of: XavierFill
  ignores: [run_once]
  dtypes: any
  inplace: {Y: Like}
  random: true
  gradient: none
  example: {args: {shape: [2, 3], min: 1, max: 6}}

GivenTensorFill:
  doc: Makes a tensor of the given values, float32 unless `dtype` says otherwise.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The tensor.}
  args:
    values: {type: floats, default: [], doc: "The elements, in row-major order."}
    dtype: {type: int, optional: true, doc: A `core.DataType`.}
  args_of: XavierFill
  ignores: [run_once]
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  example: {args: {shape: [2, 1], values: [1.5, -2.0]}, outputs: {Y: [[1.5], [-2]]}}

GivenTensorDoubleFill:
  doc: Makes a float64 tensor of the given values. A definition holds them with the precision of float32.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The tensor.}
  args:
    values: {type: floats, default: [], doc: "The elements, in row-major order."}
  args_of: XavierFill
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  ignores: [dtype]
  example: {args: {shape: [2], values: [1.5, -2.0]}, outputs: {Y: [1.5, -2]}}

GivenTensorRawFill:
  doc: Makes a tensor from its bytes, and so holds every type exactly, float64 too.
  family: fill
  inputs: {}
  outputs: {Y: The tensor.}
  args:
    values: {type: string, doc: "The elements' little-endian bytes, in row-major order."}
    dtype: {type: int, doc: A `core.DataType`.}
    shape: {type: ints, default: [], doc: The shape.}
  dtypes: any
  gradient: none
  onnx: Constant
  example: {args: {values: ABCD, dtype: 9, shape: [2]}, outputs: {Y: [16961, 17475]}}

GivenTensorIntFill:
  doc: Makes an int32 tensor of the given values.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The tensor.}
  args:
    values: {type: ints, default: [], doc: "The elements, in row-major order."}
  args_of: XavierFill
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  ignores: [dtype]
  example: {args: {shape: [2], values: [3, -4]}, outputs: {Y: [3, -4]}}

GivenTensorInt16Fill:
  doc: Makes an int16 tensor of the given values.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The tensor.}
  args:
    values: {type: ints, default: [], doc: "The elements, in row-major order."}
  args_of: XavierFill
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  ignores: [dtype]
  example: {args: {shape: [2], values: [3, -4]}, outputs: {Y: [3, -4]}}

GivenTensorInt64Fill:
  doc: Makes an int64 tensor of the given values.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The tensor.}
  args:
    values: {type: ints, default: [], doc: "The elements, in row-major order."}
  args_of: XavierFill
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  ignores: [dtype]
  example: {args: {shape: [2], values: [3, -4]}, outputs: {Y: [3, -4]}}

GivenTensorBoolFill:
  doc: Makes a bool tensor of the given values, each 0 or 1.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The tensor.}
  args:
    values: {type: ints, default: [], doc: "The elements, in row-major order."}
  args_of: XavierFill
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  ignores: [dtype]
  example: {args: {shape: [2], values: [1, 0]}, outputs: {Y: [true, false]}}

GivenTensorByteStringToUInt8Fill:
  doc: Makes a uint8 tensor of the bytes of a string.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: input_as_shape}
  outputs: {Y: The tensor.}
  args:
    values: {type: strings, doc: "One string, with a byte for each element in row-major order."}
  args_of: XavierFill
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  example: {args: {shape: [2], values: [AB]}, outputs: {Y: [65, 66]}}

# ---- Dense layers

FC:
  doc: "A fully connected layer: `X @ W.T + b`."
  family: layer
  inputs:
    X: Its axes from `axis` on are the features.
    W: One row of weights for each output feature; its axes from `axis_w` on are the input features.
    b: One bias for each output feature.
  outputs: {Y: "X's axes before `axis`, then the output features."}
  args:
    axis: {type: int, default: 1, doc: First axis of X's features.}
    axis_w: {type: int, default: 1, doc: First axis of W's input features.}
  ignores: [float16_compute]
  onnx: Gemm
  aliases:
    linear: PyTorch's maps the last axis. FC joins all the axes from `axis` on, so pass `axis=-1` for more than two.
    dense: Its kernel is the transpose of `W`, and it maps the last axis; pass `axis=-1`.
    fully_connected: ""
    inner_product: ""
  example: {inputs: {X: [[1, 2]], W: [[3, 4], [5, 6]], b: [0.5, -0.5]}, outputs: {Y: [[11.5, 16.5]]}}

FCGradient:
  doc: The gradient of FC.
  gradient_of: FC
  inputs: {X: FC's input., W: FC's weights., dY: Gradient of the output.}
  outputs:
    dW: Gradient of the weights.
    db: Gradient of the bias.
    dX: {doc: Gradient of the input., optional: true}

MatMul:
  doc: The product of two matrices. An input with more axes is made a matrix as by Flatten.
  family: layer
  inputs:
    A: First factor.
    B: Second factor.
    Like: {doc: The product takes its shape., optional: true, dtypes: any, any_device: true}
  outputs: {Y: The product.}
  args:
    trans_a: {type: bool, default: false, doc: Whether to transpose A first.}
    trans_b: {type: bool, default: false, doc: Whether to transpose B first.}
    axis_a: {type: int, default: 1, doc: First axis of A's rows.}
    axis_b: {type: int, default: 1, doc: First axis of B's rows.}
  onnx: Gemm
  example: {inputs: {A: [[1, 2]], B: [[3, 4], [5, 6]]}, outputs: {Y: [[13, 16]]}}

MatMulGradient:
  doc: The gradient of MatMul.
  gradient_of: MatMul
  inputs: {A: First factor., B: Second factor., dY: Gradient of the product.}
  outputs:
    first: Gradient of the first factor that `factors` names.
    second: {doc: Gradient of the second., optional: true}
  args:
    factors: {type: string, default: AB, choices: [AB, A, B], doc: The factors whose gradients are given.}
    reshaped: {type: bool, default: false, doc: Whether the product took its shape from a third input.}

BatchMatMul:
  doc: Multiplies the matrices on the last two axes, for each index of the axes before them.
  family: layer
  inputs: {A: First factors., B: Second factors.}
  outputs: {Y: The products.}
  args:
    trans_a: {type: bool, default: false, doc: Whether to transpose A first.}
    trans_b: {type: bool, default: false, doc: Whether to transpose B first.}
    broadcast: {type: bool, default: false, doc: "Whether the leading axes broadcast, and vectors are taken, as in `numpy.matmul`."}
  onnx: MatMul
  aliases:
    bmm: ""
    torch.matmul: Pass `broadcast`. MatMul joins further axes into a matrix instead.
  example: {inputs: {A: [[[1, 2]], [[3, 4]]], B: [[[1], [1]], [[2], [0]]]}, outputs: {Y: [[[3]], [[6]]]}}

BatchMatMulGradient:
  doc: The gradient of BatchMatMul.
  gradient_of: BatchMatMul
  inputs: {A: First factor., B: Second factor., dY: Gradient of the product.}
  outputs:
    first: Gradient of the first factor that `factors` names.
    second: {doc: Gradient of the second., optional: true}
  args:
    factors: {type: string, default: AB, choices: [AB, A, B], doc: The factors whose gradients are given.}

# ---- Convolution, pooling and normalisation

Conv:
  doc: >
    Slides filters over images of one or more spatial axes, padded with zeros. The filters are not flipped. A spatial
    axis of size n becomes `floor((n + before + after - (kernel - 1) * dilation - 1) / stride) + 1`, with the pads
    before and after it; `legacy_pad` has other rules.
  family: layer
  inputs:
    X:
      doc: "Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order."
      differentiable: not no_gradient_to_input
    W: "Filters of shape (M, C / group, *kernel), or (M, *kernel, C / group) in NHWC order."
    b: {doc: One bias for each filter., optional: true}
  outputs: {Y: Images with a channel for each filter.}
  args:
    kernel: {type: int, optional: true, doc: "The window's size on every spatial axis; by default W's."}
    kernels: {type: ints, optional: true, doc: The kernel of each spatial axis.}
    kernel_h: {type: int, optional: true, doc: The kernel down a 2-D image.}
    kernel_w: {type: int, optional: true, doc: The kernel across a 2-D image.}
    stride: {type: int, optional: true, doc: "The step between windows on every spatial axis; 1 by default."}
    strides: {type: ints, optional: true, doc: The stride of each spatial axis.}
    stride_h: {type: int, optional: true, doc: The stride down a 2-D image.}
    stride_w: {type: int, optional: true, doc: The stride across a 2-D image.}
    dilation: {type: int, optional: true, doc: "The step between the elements of a window on every spatial axis; 1 by default."}
    dilations: {type: ints, optional: true, doc: The dilation of each spatial axis.}
    dilation_h: {type: int, optional: true, doc: The dilation down a 2-D image.}
    dilation_w: {type: int, optional: true, doc: The dilation across a 2-D image.}
    pad: {type: int, optional: true, doc: "The padding at both ends of every spatial axis; 0 by default."}
    pads: {type: ints, optional: true, doc: "The padding before each spatial axis, then that after each."}
    pad_t: {type: int, optional: true, doc: The padding above a 2-D image.}
    pad_l: {type: int, optional: true, doc: The padding to its left.}
    pad_b: {type: int, optional: true, doc: The padding below it.}
    pad_r: {type: int, optional: true, doc: The padding to its right.}
    legacy_pad:
      type: int
      default: 0
      choices: [0, 1, 2, 3]
      doc: >
        0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any odd element at
        the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does.
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: Whether channels are axis 1 (NCHW) or come last.}
    group: {type: int, default: 1, check: group > 0, doc: Into how many separate groups the channels and filters fall.}
    no_gradient_to_input: {type: bool, default: false, doc: Whether to leave out the gradient of `X`.}
  ignores:
    [no_bias, shared_buffer, float16_compute, deterministic, cudnn_state, enable_tensor_core, force_algo,
     force_algo_fwd, force_algo_dgrad, force_algo_wgrad, algo, convolution_transform_strategy]
  onnx: Conv
  aliases:
    convolution: ""
    conv1d: &conv1d The kernel's size is W's, or an argument. padding is `pad` or `pads`, and groups is `group`.
    conv2d: *conv1d
    conv3d: *conv1d
  example:
    inputs: {X: [[[[1, 2, 3], [4, 5, 6]]]], W: [[[[1, 0], [0, 2]]]], b: [0.5]}
    args: {kernel: 2}
    outputs: {Y: [[[[11.5, 14.5]]]]}

ConvGradient:
  doc: The gradient of Conv.
  gradient_of: Conv
  inputs: {X: Conv's input., W: Conv's filters., dY: Gradient of the output.}
  outputs:
    dW: Gradient of the filters.
    db: {doc: "Gradient of the bias; with `no_bias`, that of the input.", optional: true}
    dX: {doc: Gradient of the input., optional: true}
  args:
    no_bias: {type: bool, default: false, doc: Whether Conv had no bias.}

MaxPool:
  doc: >
    The largest element of each window, or NaN if it holds one; the padding never wins. In a tie the gradient goes to
    the first element in row-major order. A spatial axis of size n becomes `floor((n + before + after - kernel) /
    stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has other rules.
  family: layer
  inputs:
    X: "Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order."
  outputs: {Y: One value for each window of each channel.}
  args:
    kernel: {type: int, optional: true, doc: "The window's size on every spatial axis."}
    kernels: {type: ints, optional: true, doc: The kernel of each spatial axis.}
    kernel_h: {type: int, optional: true, doc: The kernel down a 2-D image.}
    kernel_w: {type: int, optional: true, doc: The kernel across a 2-D image.}
    stride: {type: int, optional: true, doc: "The step between windows on every spatial axis; 1 by default."}
    strides: {type: ints, optional: true, doc: The stride of each spatial axis.}
    stride_h: {type: int, optional: true, doc: The stride down a 2-D image.}
    stride_w: {type: int, optional: true, doc: The stride across a 2-D image.}
    dilation: {type: int, optional: true, doc: "The step between the elements of a window on every spatial axis; it must be 1."}
    dilations: {type: ints, optional: true, doc: The dilation of each spatial axis.}
    dilation_h: {type: int, optional: true, doc: The dilation down a 2-D image.}
    dilation_w: {type: int, optional: true, doc: The dilation across a 2-D image.}
    pad: {type: int, optional: true, doc: "The padding at both ends of every spatial axis; 0 by default."}
    pads: {type: ints, optional: true, doc: "The padding before each spatial axis, then that after each."}
    pad_t: {type: int, optional: true, doc: The padding above a 2-D image.}
    pad_l: {type: int, optional: true, doc: The padding to its left.}
    pad_b: {type: int, optional: true, doc: The padding below it.}
    pad_r: {type: int, optional: true, doc: The padding to its right.}
    legacy_pad:
      type: int
      default: 0
      choices: [0, 1, 2, 3]
      doc: >
        0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any odd element at
        the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does.
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: Whether channels are axis 1 (NCHW) or come last.}
    global_pooling: {type: bool, default: false, doc: Whether the window is the whole image.}
  ignores: [deterministic]
  onnx: MaxPool
  aliases:
    max_pool2d: &max_pool2d PyTorch's stride defaults to the kernel's size; here it is 1. Its ceil_mode is `legacy_pad=3`, unless the stride exceeds the kernel.
    MaxPooling2D: Keras's stride defaults to the kernel's size; here it is 1.
    max_pool1d: *max_pool2d
    max_pool3d: *max_pool2d
    adaptive_max_pool1d: &adaptive_max_pool1d For an output of size 1, pass `global_pooling`. For one that divides the input's size, pass the quotient as `kernel` and `stride`. There are no other sizes.
    adaptive_max_pool2d: *adaptive_max_pool1d
    adaptive_max_pool3d: *adaptive_max_pool1d
  example: {inputs: {X: [[[[1, 2, 5, 0], [3, 4, -1, 2]]]]}, args: {kernel: 2, stride: 2}, outputs: {Y: [[[[4, 5]]]]}}

MaxPoolGradient:
  doc: The gradient of MaxPool.
  gradient_of: MaxPool
  inputs: {X: MaxPool's input., Y: MaxPool's output., dY: Gradient of the output.}
  outputs: {dX: Gradient of the input.}

MaxPoolGradientGradient:
  doc: The gradient of MaxPoolGradient. It picks the element of `ddX` at each window's maximum.
  gradient_of: MaxPoolGradient
  inputs: {X: MaxPool's input., Y: MaxPool's output., ddX: Gradient of `dX`.}
  outputs: {ddY: Gradient of `dY`.}

AveragePool:
  doc: >
    The mean of each window. The padding does not count, unless `count_include_pad` is set. A spatial axis of size n
    becomes `floor((n + before + after - kernel) / stride) + 1`, with the pads before and after it, or 1 with
    `global_pooling`; `legacy_pad` has other rules.
  family: layer
  inputs:
    X: "Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order."
  outputs: {Y: One value for each window of each channel.}
  args:
    kernel: {type: int, optional: true, doc: "The window's size on every spatial axis."}
    kernels: {type: ints, optional: true, doc: The kernel of each spatial axis.}
    kernel_h: {type: int, optional: true, doc: The kernel down a 2-D image.}
    kernel_w: {type: int, optional: true, doc: The kernel across a 2-D image.}
    stride: {type: int, optional: true, doc: "The step between windows on every spatial axis; 1 by default."}
    strides: {type: ints, optional: true, doc: The stride of each spatial axis.}
    stride_h: {type: int, optional: true, doc: The stride down a 2-D image.}
    stride_w: {type: int, optional: true, doc: The stride across a 2-D image.}
    dilation: {type: int, optional: true, doc: "The step between the elements of a window on every spatial axis; it must be 1."}
    dilations: {type: ints, optional: true, doc: The dilation of each spatial axis.}
    dilation_h: {type: int, optional: true, doc: The dilation down a 2-D image.}
    dilation_w: {type: int, optional: true, doc: The dilation across a 2-D image.}
    pad: {type: int, optional: true, doc: "The padding at both ends of every spatial axis; 0 by default."}
    pads: {type: ints, optional: true, doc: "The padding before each spatial axis, then that after each."}
    pad_t: {type: int, optional: true, doc: The padding above a 2-D image.}
    pad_l: {type: int, optional: true, doc: The padding to its left.}
    pad_b: {type: int, optional: true, doc: The padding below it.}
    pad_r: {type: int, optional: true, doc: The padding to its right.}
    legacy_pad:
      type: int
      default: 0
      choices: [0, 1, 2, 3]
      doc: >
        0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any odd element at
        the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does.
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: Whether channels are axis 1 (NCHW) or come last.}
    global_pooling: {type: bool, default: false, doc: Whether the window is the whole image.}
    count_include_pad: {type: bool, default: false, doc: Whether every sum is divided by the whole window's size.}
  ignores: [deterministic]
  onnx: AveragePool
  aliases:
    avg_pool: ""
    avg_pool2d: &avg_pool2d PyTorch's stride defaults to the kernel's size, and it counts the padding. Here neither is the default.
    global_average_pool: Pass `global_pooling`.
    avg_pool1d: *avg_pool2d
    avg_pool3d: *avg_pool2d
    adaptive_avg_pool1d: &adaptive_avg_pool1d For an output of size 1, pass `global_pooling`. For one that divides the input's size, pass the quotient as `kernel` and `stride`. There are no other sizes.
    adaptive_avg_pool2d: *adaptive_avg_pool1d
    adaptive_avg_pool3d: *adaptive_avg_pool1d
  example: {inputs: {X: [[[[1, 2, 5, 0], [3, 4, -1, 2]]]]}, args: {kernel: 2, stride: 2}, outputs: {Y: [[[[2.5, 1.5]]]]}}

AveragePoolGradient:
  doc: The gradient of AveragePool.
  gradient_of: AveragePool
  inputs: {X: Gives the input's shape., Y: Gives the output's shape., dY: Gradient of the output.}
  outputs: {dX: Gradient of the input.}

SpatialBN:
  doc: >
    Batch normalisation: `(X - mean) / sqrt(var + epsilon) * scale + bias` for each channel. With `is_test` it uses the
    given statistics, which count as constants, and has one output. Otherwise it uses the batch's, and has five.
  family: layer
  inputs:
    X: "Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order."
    scale: {doc: One factor for each channel., dtypes: float}
    bias: {doc: "One offset for each channel, of the type of `scale`.", dtypes: float}
    mean: {doc: The running mean of each channel., dtypes: float, differentiable: false}
    var: {doc: The running variance of each channel., dtypes: float, differentiable: false}
  outputs:
    Y: Same shape and type as `X`.
    new_mean: {doc: "The running mean, moved towards the batch's.", optional: true}
    new_var: {doc: "The running variance, moved towards the batch's unbiased one.", optional: true}
    saved_mean: {doc: "The batch's mean; float32 for 16-bit data.", optional: true}
    saved_inv_std: {doc: "`1 / sqrt(variance + epsilon)` of the batch; float32 for 16-bit data.", optional: true}
  args:
    is_test: {type: bool, default: false, doc: Whether to use the given statistics.}
    epsilon: {type: float, default: 1.0e-5, check: epsilon >= 0, doc: Added to the variance.}
    momentum: {type: float, default: 0.9, check: 0 <= momentum <= 1, doc: How much of the running statistics is kept.}
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: Whether channels are axis 1 (NCHW) or come last.}
    num_batches: {type: int, default: 1, choices: [1], doc: Statistics are never shared between devices.}
  inplace: {Y: X, new_mean: mean, new_var: var}
  onnx: BatchNormalization
  aliases:
    batch_norm: "`momentum` weighs the old running statistics here, so PyTorch's 0.1 is 0.9. Its function's default, training=False, is `is_test`."
    BatchNorm1d: &BatchNorm1d "`momentum` weighs the old running statistics here, so PyTorch's 0.1 is 0.9."
    BatchNorm2d: *BatchNorm1d
    BatchNorm3d: *BatchNorm1d
    batch_normalization: ""
  example:
    inputs: {X: [[[1, 5]]], scale: [3], bias: [0.5], mean: [1], var: [4]}
    args: {is_test: true, epsilon: 0.0}
    outputs: {Y: [[[0.5, 6.5]]]}

SpatialBNGradient:
  doc: The gradient of SpatialBN.
  gradient_of: SpatialBN
  inputs:
    X: SpatialBN's input.
    scale: {doc: Its factors., dtypes: float}
    dY: Gradient of the output.
    mean: {doc: "`saved_mean`; with `is_test`, the running mean.", dtypes: float}
    spread: {doc: "`saved_inv_std`; with `is_test`, the running variance.", dtypes: float}
  outputs: {dX: Gradient of the input., dscale: Gradient of the factors., dbias: Gradient of the offsets.}
  inplace: {dX: dY}

SpatialBNGradientGradient:
  doc: The gradient of SpatialBNGradient.
  gradient_of: SpatialBNGradient
  inputs:
    X: SpatialBN's input.
    scale: {doc: Its factors., dtypes: float}
    dY: Gradient of its output.
    mean: {doc: As for SpatialBNGradient., dtypes: float}
    spread: {doc: As for SpatialBNGradient., dtypes: float}
    ddX: Gradient of `dX`.
    ddscale: {doc: Gradient of `dscale`., dtypes: float}
    ddbias: {doc: Gradient of `dbias`., dtypes: float}
  outputs: {dX: Gradient of the input., dscale: Gradient of the factors., ddY: Gradient of `dY`.}

LRN:
  doc: >
    Local response normalisation: `X * scale ** -beta`, where `scale` is `bias` plus `alpha / size` times the sum of
    squares over the `size` channels around each element.
  family: layer
  inputs:
    X: "Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order."
  outputs:
    Y: Same shape and type as `X`.
    scale: {doc: The scale of each element., optional: true}
  args:
    size: {type: int, check: size > 0, doc: How many channels are summed; an odd number.}
    alpha: {type: float, default: 0.0, doc: The weight of the mean square.}
    beta: {type: float, default: 0.0, doc: The exponent.}
    bias: {type: float, default: 1.0, doc: The scale of zeros.}
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: Whether channels are axis 1 (NCHW) or come last.}
  onnx: LRN
  aliases:
    local_response_norm: PyTorch's k is `bias` here, and its `alpha` and `beta` default to 0.0001 and 0.75.
  example:
    inputs: {X: [[[[1]], [[2]], [[2]]]]}
    args: {size: 3, alpha: 3.0, beta: 1.0}
    outputs: {Y: [[[[0.16666667]], [[0.2]], [[0.22222222]]]]}

LRNGradient:
  doc: The gradient of LRN.
  gradient_of: LRN
  inputs: {X: LRN's input., Y: Gives the output's shape., dY: Gradient of the output.}
  outputs: {dX: Gradient of the input.}

Dropout:
  doc: >
    Sets each element to zero with probability `ratio`, and scales the others by 1 / (1 - ratio). With `is_test` it
    keeps every element as it is.
  family: layer
  inputs: {X: Tensor of any shape.}
  outputs:
    Y: Same shape and type as `X`.
    mask: {doc: True where an element was kept. The gradient needs it in training., optional: true}
  args:
    ratio: {type: float, default: 0.5, check: 0 <= ratio <= 1, doc: The probability of dropping an element.}
    is_test: {type: bool, default: false, doc: Whether to keep every element.}
  inplace: {Y: X}
  random: true
  onnx: Dropout
  aliases:
    dropout: PyTorch's p and Keras's rate are `ratio` here.
  example: {inputs: {X: [1, -2]}, args: {is_test: true}, outputs: {Y: [1, -2]}}

DropoutGrad:
  doc: The gradient of Dropout.
  gradient_of: Dropout
  inputs:
    dY: Gradient of the output.
    mask: {doc: Dropout's mask; not read with `is_test`., optional: true, dtypes: bool}
  outputs: {dX: Gradient of the input.}
  inplace: {dX: dY}

# ---- Losses

LabelCrossEntropy:
  doc: The negative logarithm of each row's probability at its label. A probability counts as at least 1e-20.
  family: loss
  inputs:
    X: Probabilities, with a row for each example.
    label: {doc: "Each row's class, of shape (N,) or (N, 1).", dtypes: [int32, int64]}
  outputs: {Y: The loss of each row.}
  aliases:
    nll_loss: PyTorch's takes logarithms of probabilities, and gives their mean. This takes probabilities, and gives a loss for each row.
  example: {inputs: {X: [[0.5, 0.5], [0, 1]], label: [0, 1]}, outputs: {Y: [0.6931472, 0]}}

LabelCrossEntropyGradient:
  doc: The gradient of LabelCrossEntropy.
  gradient_of: LabelCrossEntropy
  inputs:
    X: The probabilities.
    label: {doc: The labels., dtypes: [int32, int64]}
    dY: Gradient of the losses.
  outputs: {dX: Gradient of the probabilities.}

AveragedLoss:
  doc: The mean of all elements; 0 if there are none.
  family: loss
  inputs: {X: Losses.}
  outputs: {Y: A scalar.}
  shape: reduce_all
  formula: X / count
  onnx: ReduceMean
  example: {inputs: {X: [1, 2, 6]}, outputs: {Y: 3}}

PickLabel:
  doc: Each row's element at its label.
  family: loss
  inputs:
    X: Has a row for each example.
    label: {doc: "Each row's class, of shape (N,) or (N, 1).", dtypes: [int32, int64]}
  outputs: {Y: One value for each row.}
  example: {inputs: {X: [[1, 2], [3, 4]], label: [1, 0]}, outputs: {Y: [2, 3]}}

PickLabelGradient:
  doc: The gradient of PickLabel.
  gradient_of: PickLabel
  inputs:
    X: Only its shape matters.
    label: {doc: The labels., dtypes: [int32, int64]}
    dY: Gradient of the picked values.
  outputs: {dX: Gradient of the rows.}

SoftmaxWithLoss:
  doc: >
    Softmax, and the mean cross-entropy of its rows. The loss is worked out from the scores, so it stays exact where a
    probability rounds to zero. An exact gradient reaches soft labels and weights too.
  family: loss
  inputs:
    X: Scores.
    label: {doc: "Each row's class; or with `label_prob`, probabilities of X's shape.", dtypes: [float, int32, int64]}
    weight: {doc: "One for each row. The mean is then weighted, and 0 if they add up to 0.", optional: true, dtypes: float}
  outputs: {P: The probabilities., loss: A scalar.}
  args:
    axis: {type: int, default: 1, doc: First axis of a row. A vector is one row.}
    scale: {type: float, default: 1.0, check: scale >= 0, doc: Multiplies the loss.}
    label_prob: {type: bool, default: false, doc: Whether each row's label is a distribution over the classes.}
    average_by_batch_size: {type: bool, default: false, doc: Whether to divide by the number of rows even if there are weights.}
  ignores: [only_loss]
  aliases:
    cross_entropy: This has two outputs, the probabilities and then the loss.
    CrossEntropyLoss: This has two outputs, the probabilities and then the loss.
  example: {inputs: {X: [[0, 0], [0, 1.0986123]], label: [0, 0]}, outputs: {P: [[0.5, 0.5], [0.25, 0.75]], loss: 1.0397208}}

SoftmaxWithLossGradient:
  doc: The gradient of SoftmaxWithLoss's loss. Without weights there are four inputs, X, label, P and dloss.
  gradient_of: SoftmaxWithLoss
  inputs:
    X: The scores; only their shape matters.
    label: {doc: The labels., dtypes: [float, int32, int64]}
    weight: {doc: The weights., dtypes: float}
    P: The probabilities.
    dloss: {doc: Gradient of the loss., optional: true}
  outputs: {dX: Gradient of the scores.}

SoftmaxWithLossLabelGradient:
  doc: The gradient of SoftmaxWithLoss's loss by soft labels. It is 0 where a label of 0 masks a score of -inf.
  gradient_of: SoftmaxWithLoss
  inputs:
    X: The scores.
    label: {doc: The labels., dtypes: float}
    dloss: Gradient of the loss.
    weight: {doc: The weights., optional: true, dtypes: float}
  outputs: {dlabel: Gradient of the labels.}

SoftmaxWithLossWeightGradient:
  doc: >
    The gradient of SoftmaxWithLoss's loss by the weights; or, if P is given, that of SoftmaxWithLossGradient's output.
    It is 0 where a weight of 0 masks a row whose loss is not finite.
  gradient_of: SoftmaxWithLoss
  inputs:
    X: The scores; with P, the gradient of that output.
    label: {doc: The labels., dtypes: [float, int32, int64]}
    dloss: Gradient of the loss.
    weight: {doc: The weights., dtypes: float}
    P: {doc: The probabilities., optional: true}
  outputs: {dweight: Gradient of the weights.}

SquaredL2Distance:
  doc: Half the sum of squared differences, for each index of the first axis.
  family: loss
  inputs: {A: Tensor of any shape., B: Same shape as `A`.}
  outputs: {Y: One value for each item.}
  shape: reduce_items
  formula: 0.5 * (A - B) * (A - B)
  gradient:
    A: (A - B) * dY
    B: (B - A) * dY
  aliases:
    mse_loss: PyTorch's is the mean of all squared differences. This is half their sum, for each index of the first axis.
  example: {inputs: {A: [[1, 2], [0, 0]], B: [[0, 0], [3, 4]]}, outputs: {Y: [2.5, 12.5]}}

Accuracy:
  doc: >
    The share of rows whose label is among the `top_k` highest scores; 0 if there are none. At a tie the lower class
    ranks first. A NaN outranks the label, and a NaN at the label is a miss.
  family: loss
  inputs:
    X: "Scores or probabilities, with a row for each example."
    label: {doc: "Each row's class, of shape (N,) or (N, 1).", dtypes: [int32, int64]}
  outputs: {Y: A float32 scalar.}
  args:
    top_k: {type: int, default: 1, check: top_k > 0, doc: How many guesses count.}
  gradient: none
  example: {inputs: {X: [[0.9, 0.1], [0.8, 0.2]], label: [0, 1]}, outputs: {Y: 0.5}}

# ---- Training steps

CreateMutex:
  doc: Makes the token that AtomicIter takes. A workspace runs one net at a time, so it is an empty tensor.
  inputs: {}
  outputs: {mutex: The token.}
  gradient: none

Iter:
  doc: Adds one to an iteration counter. With no input the output's blob is the counter, and starts at 0.
  family: optimizer
  inputs:
    iter: {doc: One integer., optional: true, any_device: true, counter: true}
  outputs: {next: "The counter plus one, as int64."}
  dtypes: [int64, int32]
  inplace: {next: iter}
  gradient: none
  example: {inputs: {iter: [4]}, outputs: {next: [5]}}

AtomicIter:
  doc: Adds one to an iteration counter.
  family: optimizer
  inputs:
    mutex: {doc: From CreateMutex., dtypes: any, any_device: true}
    iter: {doc: One integer., any_device: true}
  outputs: {next: "The counter plus one, as int64."}
  dtypes: [int64, int32]
  inplace: {next: iter}
  gradient: none
  example: {inputs: {mutex: [], iter: [4]}, outputs: {next: [5]}}

LearningRate:
  doc: >
    `base_lr` times a factor for iteration i. fixed: 1. step: gamma ** floor(i / stepsize). exp: gamma ** i.
    inv: (1 + gamma * i) ** -power. poly: (1 - i / max_iter) ** power, and 0 after max_iter.
  family: optimizer
  inputs:
    iter: {doc: One int64., any_device: true}
  outputs: {lr: A float32 scalar.}
  args:
    base_lr: {type: float, doc: The rate at iteration 0; negative where the update adds the gradient.}
    policy: {type: string, default: fixed, choices: [fixed, step, exp, inv, poly], doc: How the rate decays.}
    stepsize: {type: int, optional: true, check: stepsize > 0, doc: For step.}
    gamma: {type: float, optional: true, check: gamma > 0, doc: "For step, exp and inv."}
    power: {type: float, optional: true, check: power > 0, doc: For inv and poly.}
    max_iter: {type: int, optional: true, check: max_iter > 0, doc: For poly.}
  dtypes: int64
  gradient: none
  example: {inputs: {iter: [25]}, args: {base_lr: 0.1, policy: step, stepsize: 10, gamma: 0.5}, outputs: {lr: 0.025}}

MomentumSGDUpdate:
  doc: One step of gradient descent with momentum. The rate is positive, and is part of the momentum.
  family: optimizer
  inputs:
    grad: The gradient.
    moment: The last step.
    lr: {doc: The learning rate., scalar: true, dtypes: float, any_device: true}
    param: The parameter.
  outputs: {step: What is taken off the parameter., new_moment: The new momentum., new_param: The new parameter.}
  args:
    momentum: {type: float, default: 0.0, doc: How much of the last step is kept.}
    nesterov: {type: bool, default: false, doc: Whether to look one step ahead.}
  inplace: {step: grad, new_moment: moment, new_param: param}
  formula: |
    new_moment = momentum * moment + lr * grad
    step = (1 + momentum) * new_moment - momentum * moment if nesterov else new_moment
    new_param = param - step
  gradient: none
  aliases:
    SGD: The rate is part of the momentum here, so the steps differ from PyTorch's once the rate changes.
  example:
    inputs: {grad: [2], moment: [1], lr: [0.1], param: [5]}
    args: {momentum: 0.5}
    outputs: {step: [0.7], new_moment: [0.7], new_param: [4.3]}

Adam:
  doc: One step of Adam, number `iter` + 1. The step is added, so the rate is negative.
  family: optimizer
  inputs:
    param: The parameter.
    moment_1: The running mean of the gradient.
    moment_2: The running mean of its square.
    grad: The gradient.
    lr: {doc: The learning rate., scalar: true, dtypes: float, any_device: true}
    iter: {doc: One int64., scalar: true, dtypes: int64, any_device: true}
  outputs: {new_param: The new parameter., new_moment_1: The new mean., new_moment_2: The new mean square.}
  args:
    beta1: {type: float, default: 0.9, check: 0 <= beta1 < 1, doc: How much of the mean is kept.}
    beta2: {type: float, default: 0.999, check: 0 <= beta2 < 1, doc: How much of the mean square is kept.}
    epsilon: {type: float, default: 1.0e-5, check: epsilon >= 0, doc: Added to the root of the mean square.}
  inplace: {new_param: param, new_moment_1: moment_1, new_moment_2: moment_2}
  formula: |
    t = iter + 1
    correction = sqrt(-expm1(t * log(beta2))) / -expm1(t * log(beta1))  # 1 - beta**t would cancel
    new_moment_1 = beta1 * moment_1 + (1 - beta1) * grad
    new_moment_2 = beta2 * moment_2 + (1 - beta2) * grad * grad
    new_param = param + lr * correction * new_moment_1 / (sqrt(new_moment_2) + epsilon)
  gradient: none
  aliases:
    adam: "`lr` is negative here. `epsilon` defaults to 1e-5, not 1e-8, and is added before the correction of the bias, not after it."
  example:
    inputs: {param: [5], moment_1: [0], moment_2: [0], grad: [2], lr: [-0.1], iter: [0]}
    args: {epsilon: 0.0}
    outputs: {new_param: [4.9], new_moment_1: [0.2], new_moment_2: [0.004]}

Adagrad:
  doc: One step of Adagrad. The step is added, so the rate is negative.
  family: optimizer
  inputs:
    param: The parameter.
    moment: The sum of squared gradients.
    grad: The gradient.
    lr: {doc: The learning rate., scalar: true, dtypes: float, any_device: true}
  outputs: {new_param: The new parameter., new_moment: The new sum.}
  args:
    epsilon: {type: float, default: 1.0e-5, check: epsilon >= 0, doc: Added to the root of the sum.}
    decay: {type: float, default: 1.0, check: decay >= 0, doc: How much of the sum is kept.}
    weight_decay: {type: float, default: 0.0, doc: How much of the parameter is added to the gradient.}
  inplace: {new_param: param, new_moment: moment}
  formula: |
    g = grad if weight_decay == 0 else grad + weight_decay * param
    new_moment = decay * moment + g * g
    new_param = param + lr * g / (sqrt(new_moment) + epsilon)
  gradient: none
  aliases:
    adagrad: "`lr` is negative here, and `epsilon` defaults to 1e-5, not 1e-10. `decay` weighs the old moment; it is not PyTorch's lr_decay."
  example:
    inputs: {param: [5], moment: [9], grad: [4], lr: [-0.5]}
    args: {epsilon: 0.0}
    outputs: {new_param: [4.6], new_moment: [25]}

# ---- Files, printing, Python and several machines

Print:
  doc: Writes a line with a tensor's name, type, shape and first elements to standard error.
  inputs:
    X: {doc: Tensor of any shape., any_device: true}
  outputs: {}
  args:
    to_file: {type: bool, default: false, doc: Whether to append to `<blob>.log` in the workspace's root folder instead.}
    limit: {type: int, default: 0, check: limit >= 0, doc: How many elements to show; 0 means 1000.}
    every_n: {type: int, default: 1, check: every_n > 0, doc: "Prints on the first run, and on every n-th after that."}
  dtypes: any
  gradient: none
  example: {inputs: {X: [1, 2]}}

Summarize:
  doc: The minimum, maximum, mean and standard deviation of a tensor. The variance is the unbiased one.
  inputs:
    X: {doc: Tensor with at least one element., any_device: true}
  outputs:
    Y: {doc: "The four numbers; float32 for 16-bit data.", optional: true}
  args:
    to_file: {type: bool, default: false, doc: Whether to append them to `<blob>.summary` in the workspace's root folder.}
  gradient: none
  example: {inputs: {X: [1, 3, 5]}, outputs: {Y: [1, 5, 3, 2]}}

Python:
  doc: Calls a function of this process with handles to the blobs. `net.Python(f, grad_f)(inputs, outputs)` adds it.
  inputs:
    inputs: {doc: Blobs that the function reads., variadic: true, optional: true}
  outputs:
    outputs: {doc: Blobs that the function writes., variadic: true, optional: true}
  args:
    token: {type: string, doc: Stands for the function. `net.Python` sets it.}
    grad_output_indices: {type: ints, optional: true, doc: The outputs whose gradients `grad_f` gets; by default all.}
    grad_input_indices: {type: ints, optional: true, doc: The inputs whose gradients `grad_f` gives; by default all.}
  dtypes: any
  inplace: {outputs: inputs}

PythonGradient:
  doc: Calls the `grad_f` that was given to `net.Python`.
  gradient_of: Python
  inputs:
    inputs: {doc: "The forward inputs, the outputs, then the outputs' gradients.", variadic: true, optional: true}
  outputs:
    outputs: {doc: The gradients of the forward inputs., variadic: true, optional: true}
  inplace: {outputs: inputs}

Save:
  doc: Writes blobs to a file. An earlier file of that name is replaced only once the new one is whole.
  inputs:
    X: {doc: "The blobs, of any type and on any device.", variadic: true, any_device: true}
  outputs: {}
  args:
    db: {type: string, doc: The file's name.}
    db_type:
      type: string
      optional: true
      choices: [minidb, safetensors, lmdb]
      doc: The format. By default safetensors if the file's name ends in `.safetensors`, else minidb.
    absolute_path: {type: bool, default: false, doc: Whether to leave out the workspace's root folder.}
    strip_prefix: {type: string, default: "", doc: Drops this text and all before it from each stored name.}
    blob_name_overrides: {type: strings, default: [], doc: A name to store each input under.}
    chunk_size:
      type: int
      default: 1000000
      check: chunk_size >= -1
      doc: Elements in a minidb or lmdb record. 0 is no limit, and -1 the default.
  dtypes: any
  gradient: none

Checkpoint:
  doc: Does what Save does, whenever the iteration is a multiple of `every`.
  inputs:
    iter: {doc: "One integer, which is saved too.", any_device: true}
    X: {doc: The other blobs., variadic: true, optional: true, any_device: true}
  outputs: {}
  args:
    db: {type: string, doc: "The file's name, in which `%d` or `%05d` stands for the iteration."}
    every: {type: int, default: 1, check: every > 0, doc: Iterations between saves.}
    db_type:
      type: string
      optional: true
      choices: [minidb, safetensors, lmdb]
      doc: The format. By default safetensors if the file's name ends in `.safetensors`, else minidb.
    absolute_path: {type: bool, default: false, doc: Whether to leave out the workspace's root folder.}
    strip_prefix: {type: string, default: "", doc: Drops this text and all before it from each stored name.}
    blob_name_overrides: {type: strings, default: [], doc: A name to store each input under.}
    chunk_size:
      type: int
      default: 1000000
      check: chunk_size >= -1
      doc: Elements in a minidb or lmdb record. 0 is no limit, and -1 the default.
  dtypes: any
  gradient: none

Load:
  doc: Reads blobs from a file onto the operator's device. If anything is missing or damaged, no blob changes.
  inputs: {}
  outputs:
    Y: {doc: The blobs to load., variadic: true, optional: true}
  args:
    db: {type: string, default: "", doc: The file's name.}
    dbs: {type: strings, default: [], doc: "Several files' names, in place of `db`."}
    db_type:
      type: string
      optional: true
      choices: [minidb, safetensors, lmdb]
      doc: The format. By default safetensors if the file's name ends in `.safetensors`, else minidb.
    absolute_path: {type: bool, default: false, doc: Whether to leave out the workspace's root folder.}
    load_all: {type: bool, default: false, doc: "Whether to load every stored blob, not only the outputs."}
    allow_incomplete: {type: bool, default: false, doc: Whether to pass over outputs that the file lacks.}
    source_blob_names: {type: strings, default: [], doc: The stored name of each output.}
    strip_prefix: {type: string, default: "", doc: Drops this text and all before it from each stored name.}
    add_prefix: {type: string, default: "", doc: Is then put before each stored name.}
  ignores: [keep_device]
  dtypes: any
  gradient: none

Allreduce:
  doc: >
    Gives every rank of an MPI job the sum or mean of each tensor over the ranks. 16-bit floats are added in float32.
  inputs:
    X: {doc: Tensors whose shapes and types are the same on every rank., variadic: true, dtypes: [float, integer]}
  outputs:
    Y: {doc: The sum or mean of each input., variadic: true}
  args:
    average: {type: bool, default: false, doc: Whether to divide by the number of ranks.}
    bucket_bytes: {type: int, default: 4194304, check: bucket_bytes > 0, doc: Inputs share messages of up to this size.}
  dtypes: [float, integer]
  inplace: {Y: X}

Broadcast:
  doc: Gives every rank of an MPI job the tensors of one rank.
  inputs:
    X: {doc: Tensors whose shapes and types are the same on every rank., variadic: true, dtypes: any}
  outputs:
    Y: {doc: The root's value of each input., variadic: true}
  args:
    root: {type: int, default: 0, check: root >= 0, doc: The rank that sends.}
    bucket_bytes: {type: int, default: 4194304, check: bucket_bytes > 0, doc: Inputs share messages of up to this size.}
  dtypes: any
  inplace: {Y: X}

CreateDB:
  doc: Opens a database for TensorProtosDBInput. The reader holds its position, so a checkpoint of it resumes there.
  inputs: {}
  outputs: {reader: "The database's path and the position in it, as bytes."}
  args:
    db: {type: string, doc: The database's path. A relative one starts at the working directory.}
    db_type: {type: string, choices: [minidb, lmdb], doc: The format.}
    num_shards: {type: int, default: 1, check: num_shards > 0, doc: The reader takes one record in so many.}
    shard_id: {type: int, default: 0, check: 0 <= shard_id < num_shards, doc: Which of those it takes.}
  dtypes: any
  gradient: none

TensorProtosDBInput:
  doc: Reads the next records of a database, each a `TensorProtos`, and starts again after the last.
  inputs:
    reader: {doc: From CreateDB. It moves on., any_device: true}
  outputs:
    Y: {doc: "One for each tensor of a record, with the batch as a new first axis.", variadic: true}
  args:
    batch_size:
      type: int
      default: 0
      check: 0 <= batch_size <= 2**24
      doc: How many records. 0 reads one, and adds no axis.
  dtypes: any
  gradient: none

# ---- Indexing, slicing and repeating

Gather:
  doc: >
    Takes slices along an axis, as NumPy's `take` does. An index out of range is an error. The gradient is dense, and
    adds the shares of a repeated index in the order of the indices.
  family: shape
  inputs:
    X: Tensor of any shape.
    indices: {doc: "Places along the axis, in any shape.", dtypes: [int32, int64]}
  outputs: {Y: "X's shape, with that of `indices` in the place of the axis."}
  args:
    axis: {type: int, default: 0, doc: The axis to take from.}
    wrap_indices: {type: bool, default: true, doc: Whether a negative index counts from the end.}
    match_outer: {type: bool, default: false, doc: "Whether `indices` starts with X's axes before `axis`, and has its own places for each."}
  ignores: [dense_gradient]
  dtypes: any
  onnx: Gather
  aliases:
    embedding: The table is `X` and comes first here. There is no padding_idx or max_norm.
    index_select: dim is `axis` here.
    take: NumPy's and PyTorch's flatten `X` by default; here `axis` is 0.
  example: {inputs: {X: [[1, 2], [3, 4], [5, 6]], indices: [2, 0, -1]}, outputs: {Y: [[5, 6], [1, 2], [5, 6]]}}

GatherGradient:
  doc: The gradient of Gather.
  gradient_of: Gather
  inputs:
    X: Gives the shape.
    indices: {doc: Gather's indices., dtypes: [int32, int64]}
    dY: Gradient of the output.
  outputs: {dX: Gradient of the input.}
  dtypes: float

GatherElements:
  doc: Takes one element for each index, as `torch.gather` does. Indices are treated as in Gather.
  family: shape
  inputs:
    X: Tensor of any shape.
    indices: {doc: "Places along the axis. It has X's rank, and is no longer than X on the other axes.", dtypes: [int32, int64]}
  outputs: {Y: Same shape as `indices`.}
  args:
    axis: {type: int, default: 0, doc: The axis that the indices run along.}
  dtypes: any
  onnx: GatherElements
  aliases:
    torch.gather: dim is `axis` here. Gather takes whole slices, as index_select does.
    take_along_dim: The axis is 0 by default here.
    take_along_axis: The axis is 0 by default here.
  example: {inputs: {X: [[1, 2], [3, 4]], indices: [[0, 0], [1, 0]]}, args: {axis: 1}, outputs: {Y: [[1, 1], [4, 3]]}}

GatherElementsGradient:
  doc: The gradient of GatherElements.
  gradient_of: GatherElements
  inputs:
    X: Gives the shape.
    indices: {doc: GatherElements' indices., dtypes: [int32, int64]}
    dY: Gradient of the output.
  outputs: {dX: Gradient of the input.}
  dtypes: float

GatherND:
  doc: Takes one slice for each tuple of indices. Indices are treated as in Gather.
  family: shape
  inputs:
    X: Tensor of any shape.
    indices: {doc: "Its last axis holds a place on each of X's first axes, after the shared ones.", dtypes: [int32, int64]}
  outputs: {Y: "The other axes of `indices`, then those of X that are not indexed."}
  args:
    batch_dims: {type: int, default: 0, check: batch_dims >= 0, doc: How many leading axes X and `indices` share.}
  dtypes: any
  onnx: GatherND
  example: {inputs: {X: [[1, 2], [3, 4]], indices: [[1, 0], [0, 1]]}, outputs: {Y: [3, 2]}}

GatherNDGradient:
  doc: The gradient of GatherND.
  gradient_of: GatherND
  inputs:
    X: Gives the shape.
    indices: {doc: GatherND's indices., dtypes: [int32, int64]}
    dY: Gradient of the output.
  outputs: {dX: Gradient of the input.}
  dtypes: float

ScatterND:
  doc: >
    X with the slices that GatherND would take replaced by `updates`, or added to. Of several that replace one slice the
    last stands, though each gets its gradient.
  family: shape
  inputs:
    X: Tensor of any shape.
    indices: {doc: "Its last axis holds a place on each of X's first axes.", dtypes: [int32, int64]}
    updates: A slice for each tuple of indices.
  outputs: {Y: Same shape and type as `X`.}
  args:
    reduction: {type: string, default: none, choices: [none, add], doc: Whether the updates replace or add.}
  dtypes: any
  onnx: ScatterND
  example: {inputs: {X: [[1, 2], [3, 4]], indices: [[1, 0], [0, 1]], updates: [7, 8]}, outputs: {Y: [[1, 8], [7, 4]]}}

ScatterElements:
  doc: As ScatterND, for the elements that GatherElements would take.
  family: shape
  inputs:
    X: Tensor of any shape.
    indices: {doc: "Places along the axis. It has X's rank, and is no longer than X on the other axes.", dtypes: [int32, int64]}
    updates: Same shape as `indices`.
  outputs: {Y: Same shape and type as `X`.}
  args:
    axis: {type: int, default: 0, doc: The axis that the indices run along.}
  args_of: ScatterND
  dtypes: any
  onnx: ScatterElements
  aliases:
    scatter: dim is `axis` here.
    scatter_add: dim is `axis` here. Pass `reduction="add"`.
  example: {inputs: {X: [[1, 2], [3, 4]], indices: [[1, 0]], updates: [[7, 8]]}, outputs: {Y: [[1, 8], [7, 4]]}}

Slice:
  doc: >
    The elements from `starts` up to, but not including, `ends`. As in Caffe2, a bound of -1 lies after the last element,
    and -2 before it; `as_numpy` gives NumPy's and ONNX's meaning instead.
  family: shape
  inputs:
    X: Tensor of any shape.
    starts: {doc: In place of the argument., optional: true, decides_shape: true, dtypes: integer}
    ends: {doc: In place of the argument., optional: true, decides_shape: true, dtypes: integer}
    steps: {doc: In place of the argument., optional: true, decides_shape: true, dtypes: integer}
  outputs: {Y: The part.}
  args:
    starts: {type: ints, default: [], doc: The first place on each axis.}
    ends: {type: ints, default: [], doc: The place after the last.}
    steps: {type: ints, default: [], doc: "The distances between the elements taken; 1 if none are given."}
    axes: {type: ints, default: [], doc: The axes that the bounds are for; the first ones if none are given.}
    as_numpy: {type: bool, default: false, doc: "Whether -1 is the last element, steps may be negative, and any bound is allowed."}
  dtypes: any
  onnx: Slice
  example: {inputs: {X: [[1, 2, 3], [4, 5, 6]]}, args: {starts: [0, 1], ends: [-1, -1]}, outputs: {Y: [[2, 3], [5, 6]]}}

SliceGradient:
  doc: The gradient of Slice.
  gradient_of: Slice
  inputs:
    X: Gives the shape.
    dY: Gradient of the output.
    starts: {doc: As in Slice., optional: true, decides_shape: true, dtypes: integer}
    ends: {doc: As in Slice., optional: true, decides_shape: true, dtypes: integer}
    steps: {doc: As in Slice., optional: true, decides_shape: true, dtypes: integer}
  outputs: {dX: Gradient of the input.}
  dtypes: float

Expand:
  doc: Broadcasts a tensor with a shape, as in NumPy. A size of -1 counts as 1.
  family: shape
  inputs:
    X: Tensor of any shape.
    shape: {doc: A vector of sizes., decides_shape: true, dtypes: integer}
  outputs: {Y: The broadcast tensor.}
  ignores: [allow_broadcast_fastpath]
  dtypes: any
  onnx: Expand
  example: {inputs: {X: [[1], [2]], shape: [1, 3]}, outputs: {Y: [[1, 1, 1], [2, 2, 2]]}}

ExpandGradient:
  doc: The gradient of Expand.
  gradient_of: Expand
  inputs:
    dY: Gradient of the output.
    X: Gives the shape.
    shape: {doc: Expand's sizes., decides_shape: true, dtypes: integer}
  outputs: {dX: Gradient of the input.}
  dtypes: float

Tile:
  doc: Lays copies of a tensor end to end, along one axis or along each.
  family: shape
  inputs:
    X: Tensor of any shape.
    tiles: {doc: "In place of the argument: one count, or one for each axis.", optional: true, decides_shape: true, dtypes: integer}
    axis: {doc: In place of the argument., optional: true, decides_shape: true, dtypes: integer}
  outputs: {Y: The copies.}
  args:
    tiles: {type: int, default: 1, doc: How many copies.}
    axis: {type: int, default: 0, doc: Along which axis.}
  ignores: [dynamic]
  dtypes: any
  onnx: Tile
  example: {inputs: {X: [[1, 2]]}, args: {tiles: 2, axis: 1}, outputs: {Y: [[1, 2, 1, 2]]}}

TileGradient:
  doc: The gradient of Tile.
  gradient_of: Tile
  inputs:
    dY: Gradient of the output.
    tiles: {doc: Tile's counts., optional: true, decides_shape: true, dtypes: integer}
    axis: {doc: Tile's axis., optional: true, decides_shape: true, dtypes: integer}
  outputs: {dX: Gradient of the input.}
  dtypes: float

Trilu:
  doc: Keeps the upper or lower triangle of each matrix, and sets the rest to zero.
  family: shape
  inputs:
    X: Matrices in the last two axes.
    k: {doc: In place of the argument., optional: true, dtypes: [int32, int64]}
  outputs: {Y: Same shape and type as `X`.}
  args:
    upper: {type: bool, default: true, doc: Whether to keep what lies on and above the diagonal; else on and below.}
    k: {type: int, default: 0, doc: How far that diagonal lies above the main one.}
  dtypes: any
  onnx: Trilu
  aliases:
    triu: ""
    tril: Pass `upper=False`.
  example: {inputs: {X: [[1, 2], [3, 4]]}, args: {upper: false}, outputs: {Y: [[1, 0], [3, 4]]}}

ChannelShuffle:
  doc: Deals the channels of `group` equal groups out in turn, as ShuffleNet does.
  family: layer
  inputs:
    X: "Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order."
  outputs: {Y: Same shape and type as `X`.}
  args:
    group: {type: int, default: 1, check: group > 0, doc: The number of groups.}
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: Whether channels are axis 1 (NCHW) or come last.}
  ignores: [kernel]
  dtypes: any
  aliases:
    channel_shuffle: groups is `group` here.
    native_channel_shuffle: groups is `group` here.
  example: {inputs: {X: [[1, 2, 3, 4, 5, 6]]}, args: {group: 2}, outputs: {Y: [[1, 4, 2, 5, 3, 6]]}}

ChannelShuffleGradient:
  doc: The gradient of ChannelShuffle.
  gradient_of: ChannelShuffle
  inputs: {dY: Gradient of the output.}
  outputs: {dX: Gradient of the input.}

Sizes:
  doc: >
    Whole numbers worked out from the inputs' shapes while the net is planned, so that they can decide other shapes.
    An expression has at most 200 characters: whole numbers, `+ - * %`, `min`, `max`, `div` (which rounds towards zero)
    and `size(input, axis)`.
  family: shape
  inputs:
    X: {doc: Only their shapes are read., variadic: true, any_device: true, dtypes: any}
  outputs: {Y: A tensor of int64.}
  args:
    values: {type: strings, doc: An expression for each element.}
    shape: {type: ints, optional: true, doc: The output's shape; a vector if it is not given.}
  gradient: none
  example: {inputs: {X: [[[1, 2, 3], [4, 5, 6]]]}, args: {values: ["size(0, 0) * size(0, 1)", "-1"]}, outputs: {Y: [6, -1]}}

Range:
  doc: Evenly spaced numbers, as NumPy's `arange` gives them. A lone input is the stop, and the start is then 0.
  family: fill
  inputs:
    start: {doc: The first number., decides_shape: true}
    stop: {doc: "The bound, which is never reached.", optional: true, decides_shape: true}
    step: {doc: "The spacing; 1 by default.", optional: true, decides_shape: true}
  outputs: {Y: A vector of the inputs' type.}
  dtypes: [float, integer]
  gradient: none
  onnx: Range
  aliases: [arange]
  example: {inputs: {start: 1, stop: 6, step: 2}, outputs: {Y: [1, 3, 5]}}

# ---- Further reductions

CumSum:
  doc: Running sums along an axis. They are kept in float64 or int64, and each is rounded once.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    axis: {type: int, default: 0, doc: The axis to add along.}
    exclusive: {type: bool, default: false, doc: Whether a sum leaves out its own element.}
    reverse: {type: bool, default: false, doc: Whether to start from the end.}
  dtypes: [float, integer]
  onnx: CumSum
  example: {inputs: {X: [1, 2, 3]}, outputs: {Y: [1, 3, 6]}}

ArgMax:
  doc: The place of the largest value along an axis. A NaN wins over any number.
  family: math
  inputs: {X: Tensor whose axis is not empty.}
  outputs: {indices: "int64, in X's shape with the axis of size 1 or gone."}
  args:
    axis: {type: int, default: -1, doc: The axis to search.}
    keepdims: {type: bool, default: true, doc: "Whether the axis stays, with size 1."}
    select_last_index: {type: bool, default: false, doc: "Whether a tie goes to the last place, not the first."}
  dtypes: any
  gradient: none
  onnx: ArgMax
  aliases:
    argmax: Elsewhere it looks through all elements by default, and drops the axis. Here `axis` is -1, and stays unless `keepdims=False`.
  example: {inputs: {X: [[1, 5, 5], [3, 2, 1]]}, outputs: {indices: [[1], [0]]}}

ArgMin:
  doc: The place of the smallest value along an axis. A NaN wins over any number.
  family: math
  inputs: {X: Tensor whose axis is not empty.}
  outputs: {indices: "int64, in X's shape with the axis of size 1 or gone."}
  args_of: ArgMax
  dtypes: any
  gradient: none
  onnx: ArgMin
  aliases:
    argmin: Elsewhere it looks through all elements by default, and drops the axis. Here `axis` is -1, and stays unless `keepdims=False`.
  example: {inputs: {X: [[1, 5, 5], [3, 2, 1]]}, outputs: {indices: [[0], [2]]}}

ReduceL1:
  doc: The sum of absolute values along some axes. The slope at zero is 0.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: "X's shape, with the reduced axes of size 1 or gone."}
  args_of: ReduceSum
  ignores: [allow_broadcast_fastpath]
  dtypes: [float, integer]
  shape: reduce_axes
  formula: abs(X)
  gradient: {reads: [dY, X, Y]}
  onnx: ReduceL1
  example: {inputs: {X: [[1, -2], [-3, 5]]}, args: {axes: [1], keepdims: false}, outputs: {Y: [3, 8]}}

ReduceL2:
  doc: The root of the sum of squares along some axes. Where that is zero, the slope is 0.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: "X's shape, with the reduced axes of size 1 or gone."}
  args_of: ReduceSum
  ignores: [allow_broadcast_fastpath]
  onnx: ReduceL2
  example: {inputs: {X: [[3, -4], [0, 2]]}, args: {axes: [1], keepdims: false}, outputs: {Y: [5, 2]}}

ReduceL2Gradient:
  doc: The gradient of ReduceL2.
  gradient_of: ReduceL2
  inputs: {dY: Gradient of the output., X: ReduceL2's input., Y: ReduceL2's output.}
  outputs: {dX: Gradient of the input.}
  dtypes: float

ReduceMaxGradient:
  doc: The gradient of ReduceMax. Each element that equals the output gets all of it.
  gradient_of: ReduceMax
  inputs: {dY: Gradient of the output., X: ReduceMax's input., Y: ReduceMax's output.}
  outputs: {dX: Gradient of the input.}
  dtypes: float

ReduceMinGradient:
  doc: The gradient of ReduceMin. Each element that equals the output gets all of it.
  gradient_of: ReduceMin
  inputs: {dY: Gradient of the output., X: ReduceMin's input., Y: ReduceMin's output.}
  outputs: {dX: Gradient of the input.}
  dtypes: float

ReduceFrontSum:
  doc: The sum over the first axes.
  family: math
  inputs:
    X: Tensor of any shape.
    lengths: {doc: "For each element of Y, how many of its terms count, from the first on.", optional: true, dtypes: [int32, int64]}
  outputs: {Y: X's other axes.}
  args:
    num_reduce_dim: {type: int, default: 1, check: num_reduce_dim >= 0, doc: How many axes to reduce.}
  dtypes: [float, integer]
  example: {inputs: {X: [[1, 2], [3, 5]]}, outputs: {Y: [4, 7]}}

ReduceFrontSumGradient:
  doc: The gradient of ReduceFrontSum.
  gradient_of: ReduceFrontSum
  inputs:
    dY: Gradient of the output.
    X: Gives the shape.
    lengths: {doc: ReduceFrontSum's lengths., optional: true, dtypes: [int32, int64]}
  outputs: {dX: Gradient of the input.}
  dtypes: float

ReduceFrontMean:
  doc: The mean over the first axes; 0 if there are no elements.
  family: math
  inputs:
    X: Tensor of any shape.
    lengths: {doc: "For each element of Y, how many of its terms count, from the first on.", optional: true, dtypes: [int32, int64]}
  outputs: {Y: X's other axes.}
  args_of: ReduceFrontSum
  example: {inputs: {X: [[1, 2], [3, 5]]}, outputs: {Y: [2, 3.5]}}

ReduceFrontMeanGradient:
  doc: The gradient of ReduceFrontMean.
  gradient_of: ReduceFrontMean
  inputs:
    dY: Gradient of the output.
    X: Gives the shape.
    lengths: {doc: ReduceFrontMean's lengths., optional: true, dtypes: [int32, int64]}
  outputs: {dX: Gradient of the input.}
  dtypes: float

ReduceFrontMax:
  doc: The largest value over the first axes; NaN if one is NaN, and the type's lowest value if there are none.
  family: math
  inputs:
    X: Tensor of any shape.
    lengths: {doc: "For each element of Y, how many of its terms count, from the first on.", optional: true, dtypes: [int32, int64]}
  outputs: {Y: X's other axes.}
  args_of: ReduceFrontSum
  dtypes: [float, integer]
  example: {inputs: {X: [[1, 2], [3, 5]]}, outputs: {Y: [3, 5]}}

ReduceFrontMaxGradient:
  doc: The gradient of ReduceFrontMax. Each element that equals the output gets all of it.
  gradient_of: ReduceFrontMax
  inputs:
    dY: Gradient of the output.
    X: ReduceFrontMax's input.
    Y: Its output.
    lengths: {doc: ReduceFrontMax's lengths., optional: true, dtypes: [int32, int64]}
  outputs: {dX: Gradient of the input.}
  dtypes: float

ReduceBackSum:
  doc: The sum over the last axes.
  family: math
  inputs:
    X: Tensor of any shape.
    lengths: {doc: "For each element of Y, how many of its terms count, from the first on.", optional: true, dtypes: [int32, int64]}
  outputs: {Y: X's other axes.}
  args_of: ReduceFrontSum
  dtypes: [float, integer]
  example: {inputs: {X: [[1, 2], [3, 5]]}, outputs: {Y: [3, 8]}}

ReduceBackSumGradient:
  doc: The gradient of ReduceBackSum.
  gradient_of: ReduceBackSum
  inputs:
    dY: Gradient of the output.
    X: Gives the shape.
    lengths: {doc: ReduceBackSum's lengths., optional: true, dtypes: [int32, int64]}
  outputs: {dX: Gradient of the input.}
  dtypes: float

ReduceBackMean:
  doc: The mean over the last axes; 0 if there are no elements.
  family: math
  inputs:
    X: Tensor of any shape.
    lengths: {doc: "For each element of Y, how many of its terms count, from the first on.", optional: true, dtypes: [int32, int64]}
  outputs: {Y: X's other axes.}
  args_of: ReduceFrontSum
  example: {inputs: {X: [[1, 2], [3, 5]]}, outputs: {Y: [1.5, 4]}}

ReduceBackMeanGradient:
  doc: The gradient of ReduceBackMean.
  gradient_of: ReduceBackMean
  inputs:
    dY: Gradient of the output.
    X: Gives the shape.
    lengths: {doc: ReduceBackMean's lengths., optional: true, dtypes: [int32, int64]}
  outputs: {dX: Gradient of the input.}
  dtypes: float

ReduceBackMax:
  doc: The largest value over the last axes; NaN if one is NaN, and the type's lowest value if there are none.
  family: math
  inputs:
    X: Tensor of any shape.
    lengths: {doc: "For each element of Y, how many of its terms count, from the first on.", optional: true, dtypes: [int32, int64]}
  outputs: {Y: X's other axes.}
  args_of: ReduceFrontSum
  dtypes: [float, integer]
  example: {inputs: {X: [[1, 2], [3, 5]]}, outputs: {Y: [2, 5]}}

ReduceBackMaxGradient:
  doc: The gradient of ReduceBackMax. Each element that equals the output gets all of it.
  gradient_of: ReduceBackMax
  inputs:
    dY: Gradient of the output.
    X: ReduceBackMax's input.
    Y: Its output.
    lengths: {doc: ReduceBackMax's lengths., optional: true, dtypes: [int32, int64]}
  outputs: {dX: Gradient of the input.}
  dtypes: float

# ---- Further layers

Conv1D:
  doc: >
    Conv, on images of 1 spatial axis. A spatial axis of size n becomes `floor((n + before + after - (kernel - 1) *
    dilation - 1) / stride) + 1`, with the pads before and after it; `legacy_pad` has other rules.
  family: layer
  inputs:
    X: {doc: The images., differentiable: not no_gradient_to_input}
    W: The filters.
    b: {doc: One bias for each filter., optional: true}
  outputs: {Y: Images with a channel for each filter.}
  args_of: Conv
  ignores: [no_bias, shared_buffer, deterministic, force_algo, force_algo_fwd, force_algo_dgrad, force_algo_wgrad]
  aliases:
    conv1d: The kernel's size is W's, or an argument. padding is `pad` or `pads`, and groups is `group`.
  example: {inputs: {X: [[[1, 2, 3]]], W: [[[1, 2]]]}, outputs: {Y: [[[5, 8]]]}}

Conv2D:
  doc: >
    Conv, on images of 2 spatial axes. A spatial axis of size n becomes `floor((n + before + after - (kernel - 1) *
    dilation - 1) / stride) + 1`, with the pads before and after it; `legacy_pad` has other rules.
  family: layer
  inputs:
    X: {doc: The images., differentiable: not no_gradient_to_input}
    W: The filters.
    b: {doc: One bias for each filter., optional: true}
  outputs: {Y: Images with a channel for each filter.}
  args_of: Conv
  ignores: [no_bias, shared_buffer, deterministic, force_algo, force_algo_fwd, force_algo_dgrad, force_algo_wgrad]
  aliases:
    conv2d: The kernel's size is W's, or an argument. padding is `pad` or `pads`, and groups is `group`.
  example: {inputs: {X: [[[[1, 2, 3]]]], W: [[[[1, 2]]]]}, outputs: {Y: [[[[5, 8]]]]}}

Conv3D:
  doc: >
    Conv, on images of 3 spatial axes. A spatial axis of size n becomes `floor((n + before + after - (kernel - 1) *
    dilation - 1) / stride) + 1`, with the pads before and after it; `legacy_pad` has other rules.
  family: layer
  inputs:
    X: {doc: The images., differentiable: not no_gradient_to_input}
    W: The filters.
    b: {doc: One bias for each filter., optional: true}
  outputs: {Y: Images with a channel for each filter.}
  args_of: Conv
  ignores: [no_bias, shared_buffer, deterministic, force_algo, force_algo_fwd, force_algo_dgrad, force_algo_wgrad]
  aliases:
    conv3d: The kernel's size is W's, or an argument. padding is `pad` or `pads`, and groups is `group`.
  example: {inputs: {X: [[[[[1, 2, 3]]]]], W: [[[[[1, 2]]]]]}, outputs: {Y: [[[[[5, 8]]]]]}}

MaxPool1D:
  doc: >
    MaxPool, on images of 1 spatial axis. A spatial axis of size n becomes `floor((n + before + after - kernel) /
    stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has other rules.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: MaxPool
  ignores: [deterministic]
  aliases:
    max_pool1d: PyTorch's stride defaults to the kernel's size; here it is 1. Its ceil_mode is `legacy_pad=3`, unless the stride exceeds the kernel.
  example: {inputs: {X: [[[1, 3]]]}, args: {global_pooling: true}, outputs: {Y: [[[3]]]}}

MaxPool2D:
  doc: >
    MaxPool, on images of 2 spatial axes. A spatial axis of size n becomes `floor((n + before + after - kernel) /
    stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has other rules.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: MaxPool
  ignores: [deterministic]
  aliases:
    max_pool2d: PyTorch's stride defaults to the kernel's size; here it is 1. Its ceil_mode is `legacy_pad=3`, unless the stride exceeds the kernel.
  example: {inputs: {X: [[[[1, 3]]]]}, args: {global_pooling: true}, outputs: {Y: [[[[3]]]]}}

MaxPool3D:
  doc: >
    MaxPool, on images of 3 spatial axes. A spatial axis of size n becomes `floor((n + before + after - kernel) /
    stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has other rules.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: MaxPool
  ignores: [deterministic]
  aliases:
    max_pool3d: PyTorch's stride defaults to the kernel's size; here it is 1. Its ceil_mode is `legacy_pad=3`, unless the stride exceeds the kernel.
  example: {inputs: {X: [[[[[1, 3]]]]]}, args: {global_pooling: true}, outputs: {Y: [[[[[3]]]]]}}

AveragePool1D:
  doc: >
    AveragePool, on images of 1 spatial axis. A spatial axis of size n becomes `floor((n + before + after - kernel) /
    stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has other rules.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: AveragePool
  ignores: [deterministic]
  example: {inputs: {X: [[[1, 3]]]}, args: {global_pooling: true}, outputs: {Y: [[[2]]]}}

AveragePool2D:
  doc: >
    AveragePool, on images of 2 spatial axes. A spatial axis of size n becomes `floor((n + before + after - kernel) /
    stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has other rules.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: AveragePool
  ignores: [deterministic]
  example: {inputs: {X: [[[[1, 3]]]]}, args: {global_pooling: true}, outputs: {Y: [[[[2]]]]}}

AveragePool3D:
  doc: >
    AveragePool, on images of 3 spatial axes. A spatial axis of size n becomes `floor((n + before + after - kernel) /
    stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has other rules.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: AveragePool
  ignores: [deterministic]
  example: {inputs: {X: [[[[[1, 3]]]]]}, args: {global_pooling: true}, outputs: {Y: [[[[[2]]]]]}}

ConvTranspose:
  doc: >
    The transpose of Conv: each input element adds its filters, times itself, to a window of the output. An axis of size n
    becomes `(n - 1) * stride + (kernel - 1) * dilation + 1 + adj`, less the pads.
  family: layer
  inputs:
    X:
      doc: "Images of shape (N, M, *spatial), or (N, *spatial, M) in NHWC order."
      differentiable: not no_gradient_to_input
    W: "Filters of shape (M, C / group, *kernel), or (M, *kernel, C / group) in NHWC order."
    b: {doc: One bias for each of the C output channels., optional: true}
  outputs: {Y: Images with C channels.}
  args:
    adj: {type: int, optional: true, doc: "Added to the output's size at the end of every spatial axis; less than the stride, and 0 by default."}
    adjs: {type: ints, optional: true, doc: The adj of each spatial axis.}
    adj_h: {type: int, optional: true, doc: The adj down a 2-D image.}
    adj_w: {type: int, optional: true, doc: The adj across a 2-D image.}
    legacy_pad: {type: int, default: 0, choices: [0, 1], doc: "0: cut the pads off as given. 1: no pads."}
  args_of: Conv
  ignores: [no_bias, shared_buffer, deterministic]
  onnx: ConvTranspose
  aliases:
    conv_transpose1d: &conv_transpose1d padding is `pad` or `pads` here, output_padding is `adj`, and groups is `group`.
    conv_transpose2d: *conv_transpose1d
    conv_transpose3d: *conv_transpose1d
  example: {inputs: {X: [[[1, 2]]], W: [[[1, 2, 3]]], b: [0.5]}, args: {stride: 2}, outputs: {Y: [[[1.5, 2.5, 5.5, 4.5, 6.5]]]}}

LayerNorm:
  doc: "`(X - mean) / sqrt(variance + epsilon) * gamma + beta` for each row. A row is all the axes from `axis` on."
  family: layer
  inputs:
    X: Tensor of any shape.
    gamma: {doc: "Factors, in the shape of a row.", optional: true, dtypes: float}
    beta: {doc: "Offsets, in the shape of a row.", optional: true, dtypes: float}
  outputs:
    Y: Same shape and type as `X`.
    mean: {doc: "Each row's mean, with a last axis of size 1; float32 for 16-bit data.", optional: true}
    std: {doc: "Each row's `sqrt(variance + epsilon)`, likewise.", optional: true}
  args:
    axis: {type: int, default: 1, doc: First axis of a row.}
    epsilon: {type: float, default: 1.0e-5, check: epsilon >= 0, doc: Added to the variance.}
    elementwise_affine: {type: bool, optional: true, doc: "If given, it must tell whether there is a `gamma`."}
  onnx: LayerNormalization
  aliases:
    layer_norm: "PyTorch's normalized_shape gives the last axes. Here a row is all the axes from `axis` on, and the default is 1: pass `axis=-1` for the last alone."
    standardize: JAX's works along the last axis; pass `axis=-1`.
  example: {inputs: {X: [[1, 5]], gamma: [2, 3], beta: [1, 0]}, args: {epsilon: 12.0}, outputs: {Y: [[0, 1.5]]}}

LayerNormGradient:
  doc: The gradient of LayerNorm.
  gradient_of: LayerNorm
  inputs:
    dY: Gradient of the output.
    Y: Not read.
    mean: {doc: Not read., dtypes: float}
    std: {doc: Not read., dtypes: float}
    X: LayerNorm's input.
    gamma: {doc: Its factors., optional: true, dtypes: float}
  outputs:
    dX: Gradient of the input.
    dgamma: {doc: Gradient of the factors., optional: true}
    dbeta: {doc: Gradient of the offsets., optional: true}

LayerNormGradientGradient:
  doc: The gradient of LayerNormGradient.
  gradient_of: LayerNormGradient
  inputs:
    X: LayerNorm's input.
    dY: Gradient of its output.
    ddX: Gradient of dX.
    gamma: {doc: Its factors., optional: true, dtypes: float}
    ddgamma: {doc: Gradient of the factors' gradient., optional: true, dtypes: float}
    ddbeta: {doc: Gradient of the offsets' gradient., optional: true, dtypes: float}
  outputs:
    dX: Gradient of X.
    ddY: Gradient of dY.
    dgamma: {doc: Gradient of the factors., optional: true}

RMSNorm:
  doc: "`X / sqrt(mean(X**2) + eps) * gamma + beta` for each row. A row is all the axes from `axis` on."
  family: layer
  inputs:
    X: Tensor of any shape.
    gamma: {doc: "Factors, in the shape of a row.", optional: true, dtypes: float}
    beta: {doc: "Offsets, in the shape of a row.", optional: true, dtypes: float}
  outputs:
    Y: Same shape and type as `X`.
    rrms: {doc: "Each row's `1 / sqrt(mean(X**2) + eps)`; float32 for 16-bit data.", optional: true}
  args:
    axis: {type: int, default: 1, doc: First axis of a row.}
    eps: {type: float, default: 0.0, check: eps >= 0, doc: Added to the mean square.}
  onnx: RMSNormalization
  aliases:
    rms_norm: "PyTorch's normalized_shape gives the last axes. Here a row is all the axes from `axis` on, and the default is 1: pass `axis=-1` for the last alone. PyTorch's `eps` defaults to the type's machine epsilon, and this one to 0."
  example: {inputs: {X: [[1, -7]], gamma: [5, 10]}, outputs: {Y: [[1, -14]]}}

RMSNormGradient:
  doc: The gradient of RMSNorm.
  gradient_of: RMSNorm
  inputs:
    dY: Gradient of the output.
    X: RMSNorm's input.
    gamma: {doc: Its factors., optional: true, dtypes: float}
    rrms: {doc: Not read., optional: true, dtypes: float}
  outputs:
    dX: Gradient of the input.
    dgamma: {doc: Gradient of the factors., optional: true}
    dbeta: {doc: Gradient of the offsets., optional: true}

RMSNormGradientGradient:
  doc: The gradient of RMSNormGradient.
  gradient_of: RMSNormGradient
  inputs:
    X: RMSNorm's input.
    dY: Gradient of its output.
    ddX: Gradient of dX.
    gamma: {doc: Its factors., optional: true, dtypes: float}
    ddgamma: {doc: Gradient of the factors' gradient., optional: true, dtypes: float}
    ddbeta: {doc: Gradient of the offsets' gradient., optional: true, dtypes: float}
  outputs:
    dX: Gradient of X.
    ddY: Gradient of dY.
    dgamma: {doc: Gradient of the factors., optional: true}

InstanceNorm:
  doc: "`(X - mean) / sqrt(variance + epsilon) * scale + bias`, with the statistics of each channel of each image."
  family: layer
  inputs:
    X: "Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order."
    scale: One factor for each channel.
    bias: One offset for each channel.
  outputs:
    Y: Same shape and type as `X`.
    mean: {doc: "The means, of shape (N, C); float32 for 16-bit data.", optional: true}
    inv_std: {doc: "`1 / sqrt(variance + epsilon)`, likewise.", optional: true}
  args:
    epsilon: {type: float, default: 1.0e-5, check: epsilon >= 0, doc: Added to the variance.}
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: Whether channels are axis 1 (NCHW) or come last.}
  inplace: {Y: X}
  onnx: InstanceNormalization
  aliases:
    instance_norm: &instance_norm "`scale` and `bias` are required here, and there are no running statistics."
    InstanceNorm1d: *instance_norm
    InstanceNorm2d: *instance_norm
    InstanceNorm3d: *instance_norm
  example: {inputs: {X: [[[1, 5]]], scale: [3], bias: [0.5]}, args: {epsilon: 12.0}, outputs: {Y: [[[-1, 2]]]}}

InstanceNormGradient:
  doc: The gradient of InstanceNorm.
  gradient_of: InstanceNorm
  inputs:
    X: InstanceNorm's input.
    scale: Its factors.
    bias: Not read.
    dY: Gradient of the output.
    mean: {doc: Not read., optional: true, dtypes: float}
    inv_std: {doc: Not read., optional: true, dtypes: float}
  outputs: {dX: Gradient of the input., dscale: Gradient of the factors., dbias: Gradient of the offsets.}

InstanceNormGradientGradient:
  doc: The gradient of InstanceNormGradient.
  gradient_of: InstanceNormGradient
  inputs:
    X: InstanceNorm's input.
    dY: Gradient of its output.
    ddX: Gradient of dX.
    gamma: {doc: Its factors., optional: true}
    ddgamma: {doc: Gradient of the factors' gradient., optional: true}
    ddbeta: {doc: Gradient of the offsets' gradient., optional: true}
  outputs:
    dX: Gradient of X.
    ddY: Gradient of dY.
    dgamma: {doc: Gradient of the factors., optional: true}

AffineChannel:
  doc: Scales and shifts each channel, as a frozen batch normalisation does.
  family: layer
  inputs:
    X: "Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order."
    scale: {doc: One factor for each channel., per_channel: true, differentiable: is_learnable}
    bias: {doc: One offset for each channel., per_channel: true, differentiable: is_learnable}
  outputs: {Y: Same shape and type as `X`.}
  args:
    is_learnable: {type: bool, default: false, doc: Whether `scale` and `bias` have gradients.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: X * scale + bias
  gradient: {reads: [dY]}
  example: {inputs: {X: [[1, 2], [3, 4]], scale: [2, -1], bias: [0.5, 0]}, outputs: {Y: [[2.5, -2], [6.5, -4]]}}

Resize:
  doc: >
    Resamples some axes, as ONNX's Resize does. Beyond the edge lies the edge's value. With a factor, an axis of size n
    becomes `floor(n * factor)`.
  family: layer
  inputs:
    X: Tensor of any shape.
    target: {doc: "For each axis, the new size (integers) or the factor (floats).", decides_shape: true, dtypes: [float, integer], differentiable: false}
  outputs: {Y: The resampled tensor.}
  args:
    axes: {type: ints, default: [], doc: The axes that `target` is for; all if none are given.}
    mode: {type: string, default: nearest, choices: [nearest, linear, cubic], doc: "Whether to take the nearest element, or to interpolate among two or four."}
    cubic_coeff_a: {type: float, default: -0.75, check: -2 <= cubic_coeff_a <= 0, doc: The slope of the cubic's weights one element away.}
    exclude_outside: {type: bool, default: false, doc: Whether what lies beyond the edge gets no weight instead.}
    coordinate_transformation_mode:
      type: string
      default: half_pixel
      choices: [half_pixel, half_pixel_symmetric, pytorch_half_pixel, align_corners, asymmetric]
      doc: Where the output's elements lie in the input.
    nearest_mode:
      type: string
      default: round_prefer_floor
      choices: [round_prefer_floor, round_prefer_ceil, floor, ceil]
      doc: How a place between two elements is rounded.
  dtypes: any
  onnx: Resize
  aliases:
    interpolate: &interpolate "`target` has the sizes or the factors of `axes`, such as [2, 3]. For PyTorch's \"nearest\", pass `coordinate_transformation_mode=\"asymmetric\"` and `nearest_mode=\"floor\"`. \"bilinear\" and \"trilinear\" are `mode=\"linear\"`, and \"bicubic\" is \"cubic\"."
    upsample: *interpolate
    upsample_bilinear: &upsample_bilinear Pass `axes=[2, 3]`, `mode="linear"` and `coordinate_transformation_mode="align_corners"`.
    UpsamplingBilinear2d: *upsample_bilinear
  example: {inputs: {X: [1, 4], target: [4]}, outputs: {Y: [1, 1, 4, 4]}}

ResizeGradient:
  doc: The gradient of Resize.
  gradient_of: Resize
  inputs:
    dY: Gradient of the output.
    X: Gives the shape.
    target: {doc: Resize's sizes or factors., decides_shape: true, dtypes: [float, integer], differentiable: false}
  outputs: {dX: Gradient of the input.}
  dtypes: float

ResizeNearest:
  doc: >
    Resizes 2-D images. The output's element i along an axis is the input's `floor(i / scale)`. An axis of size n
    becomes `floor(n * scale)`.
  family: layer
  inputs:
    X: "Images of shape (N, C, H, W), or (N, H, W, C) in NHWC order."
    scales: {doc: "The height's and the width's, in place of the arguments.", optional: true, decides_shape: true, dtypes: float, differentiable: false}
  outputs: {Y: The resized images.}
  args:
    height_scale: {type: float, default: 1.0, doc: The factor for the height.}
    width_scale: {type: float, default: 1.0, doc: The factor for the width.}
    order: {type: string, default: NCHW, choices: [NCHW, NHWC], doc: Whether channels are axis 1 (NCHW) or come last.}
  dtypes: any
  onnx: Resize
  aliases:
    upsample_nearest: &upsample_nearest scale_factor is `height_scale` and `width_scale` here.
    UpsamplingNearest2d: *upsample_nearest
  example: {inputs: {X: [[[[1, 2]]]]}, args: {width_scale: 2.0}, outputs: {Y: [[[[1, 1, 2, 2]]]]}}

ResizeNearestGradient:
  doc: The gradient of ResizeNearest.
  gradient_of: ResizeNearest
  inputs:
    dY: Gradient of the output.
    X: Gives the shape.
    scales: {doc: ResizeNearest's scales., optional: true, decides_shape: true, dtypes: float, differentiable: false}
  outputs: {dX: Gradient of the input.}
  dtypes: float

DotProduct:
  doc: The sum of products, for each index of the first axis.
  family: math
  inputs: {A: Tensor of any shape., B: Same shape as `A`.}
  outputs: {Y: One value for each item.}
  shape: reduce_items
  formula: A * B
  gradient: {reads: [A, B, dY]}
  example: {inputs: {A: [[1, 2], [0, 3]], B: [[3, 4], [5, -1]]}, outputs: {Y: [11, -3]}}

SigmoidCrossEntropyWithLogits:
  doc: The binary cross entropy of `sigmoid(X)` with the targets, averaged over the last axis.
  family: loss
  inputs:
    X: The logits.
    T: {doc: "Targets between 0 and 1, of the same shape.", differentiable: grad_on_targets}
  outputs: {Y: X's shape without its last axis.}
  args:
    log_D_trick: {type: bool, default: false, doc: "Whether to use a GAN's `-(2 * T - 1) * log(sigmoid(X))` instead."}
    unjoined_lr_loss:
      type: bool
      default: false
      check: unjoined_lr_loss + log_D_trick < 2
      doc: Whether to use `(1 - T) * softplus(X) - T * X` instead.
    grad_on_targets: {type: bool, default: false, doc: Whether the targets get a gradient. An exact gradient implies it.}
  shape: reduce_last
  formula: |
    if_true = -X if unjoined_lr_loss else softplus(-X)
    if_false = -softplus(-X) if log_D_trick else softplus(X)
    ((0 if T == 0 else T * if_true) + (0 if T == 1 else (1 - T) * if_false)) / count
  gradient:
    # Written out, since the choices at T = 0 and T = 1 would hide a term from the slopes by T.
    reads: [dY, X, T]
    X: |
      if_true = -1 if unjoined_lr_loss else -sigmoid(-X)
      if_false = sigmoid(-X) if log_D_trick else sigmoid(X)
      dY * ((T * if_true + (1 - T) * if_false) / count)
    T: |
      slope = 2 * softplus(-X) if log_D_trick else -X - softplus(X) if unjoined_lr_loss else -X
      is_masked = (X == -inf and T == 0) or (X == inf and T == 1)
      0 if is_masked else dY * (slope / count)
  aliases:
    binary_cross_entropy_with_logits: &binary_cross_entropy_with_logits PyTorch's gives the mean of all elements, and this one that of each row. Follow it with AveragedLoss.
    BCEWithLogitsLoss: *binary_cross_entropy_with_logits
  example: {inputs: {X: [[0, 0], [1.0986123, -1.0986123]], T: [[1, 0], [1, 0]]}, outputs: {Y: [0.6931472, 0.28768207]}}

# ---- Further pointwise math

Reciprocal:
  doc: One over each value.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: 1 / X
  gradient:
    X: -(dY * Y) * Y
  onnx: Reciprocal
  example: {inputs: {X: [2, -0.25]}, outputs: {Y: [0.5, -4]}}

Rsqrt:
  doc: One over the square root; NaN below zero.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: 1 / sqrt(X)
  gradient:
    reads: [dY, Y]
    X: -0.5 * (dY * Y) * Y * Y
  example: {inputs: {X: [4, 0.25]}, outputs: {Y: [0.5, 2]}}

Cube:
  doc: The third power.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  dtypes: [float, integer]
  inplace: {Y: X}
  shape: same_as(X)
  formula: X * X * X
  gradient: {reads: [dY, X]}
  example: {inputs: {X: [2, -3]}, outputs: {Y: [8, -27]}}

Cbrt:
  doc: The cube root, which has the sign of `X`. The slope at zero is infinite.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: cbrt(X)
  gradient:
    reads: [dY, Y]
    X: dY / (3 * Y * Y)
  example: {inputs: {X: [8, -27]}, outputs: {Y: [2, -3]}}

Log1p:
  doc: The natural logarithm of `1 + X`.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: log1p(X)
  example: {inputs: {X: [0, 1]}, outputs: {Y: [0, 0.6931472]}}

Sign:
  doc: "1 above zero and -1 below it; zero and NaN stay. The slope is 0 everywhere."
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  dtypes: [float, integer]
  inplace: {Y: X}
  shape: same_as(X)
  formula: 1 if X > 0 else -1 if X < 0 else X
  gradient:
    X: "0"
  onnx: Sign
  example: {inputs: {X: [-3, 0, 2]}, outputs: {Y: [-1, 0, 1]}}

Tan:
  doc: The tangent.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: tan(X)
  onnx: Tan
  example: {inputs: {X: [0, 1]}, outputs: {Y: [0, 1.5574077]}}

Atan:
  doc: The inverse tangent.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: atan(X)
  onnx: Atan
  example: {inputs: {X: [0, 1]}, outputs: {Y: [0, 0.78539816]}}

Sinh:
  doc: The hyperbolic sine.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: sinh(X)
  gradient: {reads: [dY, X]}
  onnx: Sinh
  example: {inputs: {X: [0, 1]}, outputs: {Y: [0, 1.1752012]}}

Cosh:
  doc: The hyperbolic cosine.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: cosh(X)
  gradient: {reads: [dY, X]}
  onnx: Cosh
  example: {inputs: {X: [0, 1]}, outputs: {Y: [1, 1.5430806]}}

Ceil:
  doc: Rounds up to a whole number. The slope is 0 everywhere.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: ceil(X)
  onnx: Ceil
  example: {inputs: {X: [-1.5, 0.5, 2]}, outputs: {Y: [-1, 1, 2]}}

Round:
  doc: Rounds to the nearest whole number, and a half to the even one. The slope is 0 everywhere.
  family: math
  inputs: {X: Tensor of any shape.}
  outputs: {Y: Same shape and type as `X`.}
  inplace: {Y: X}
  shape: same_as(X)
  formula: round(X)
  onnx: Round
  example: {inputs: {X: [-1.5, 0.5, 2.75]}, outputs: {Y: [-2, 0, 3]}}
