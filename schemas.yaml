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
  formula: |
    below = -0.0 if alpha == 0 else alpha * X  # 0 * -inf would be NaN
    below if X < 0 else X + 0  # adding 0 turns -0.0 into +0.0
  gradient:
    # Reads Y, so X may be overwritten. The sign bit survives where alpha * X rounds to zero.
    X: (0 if alpha == 0 else alpha * dY) if signbit(Y) else dY
    requires: alpha >= 0
  onnx: LeakyRelu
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
  formula: |
    lowest = -largest if Slope == 0 else -inf  # 0 * -inf would be NaN
    Slope * (lowest if X < lowest else X) if X < 0 else X
  gradient:
    reads: [Y, dY, X, Slope]
    X: Slope * dY if X < 0 else dY
    Slope: X * dY if X < 0 else 0
  onnx: PRelu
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
  formula: min(max(beta if alpha == 0 else alpha * X + beta, 0), 1)
  gradient:
    X: alpha * dY if 0 < Y < 1 else 0
  onnx: HardSigmoid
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
  formula: min(max(X, 0), z)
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

# ---- Smooth and shrinking activations

# ---- Activations along an axis

Softmax:
  doc: Turns each row into probabilities. A row is all the axes from `axis` on.
  inputs: {X: Scores.}
  outputs: {Y: Same shape and type as `X`.}
  args:
    axis: {type: int, default: 1, doc: First axis of a row. A vector is one row.}
  shape: rows
  formula: |
    e = exp(0 if X == inf else X - row_max(X))
    e * (1 / row_sum(e))
  gradient:
    X: Y * (dY - row_sum(Y * dY))
  onnx: Softmax
  example: {inputs: {X: [[0, 0], [0, 1.0986123]]}, outputs: {Y: [[0.5, 0.5], [0.25, 0.75]]}}

# ---- Arithmetic and reductions

Sum:
  doc: Adds tensors of one shape.
  family: math
  inputs:
    X: {doc: The terms., variadic: true}
  outputs: {Y: Their sum.}
  dtypes: [float, integer]
  inplace: {Y: X}
  shape: same_as(X)
  formula: X
  fold: add
  onnx: Sum
  example: {inputs: {X: [[1, 2], [10, 20], [100, 200]]}, outputs: {Y: [111, 222]}}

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
  example: {inputs: {X: [1, 2]}, outputs: {Y: [1, 2]}}

CopyCPUToGPU:
  doc: Copies a tensor to the operator's CUDA device.
  family: shape
  inputs:
    X: {doc: Tensor of any shape., any_device: true}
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

# ---- Fills

ConstantFill:
  doc: >
    Fills a tensor with one value. Without `dtype`, a whole number gives int64, and any other gives float32 or the
    input's floating-point type.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The filled tensor.}
  args:
    value: {type: number, default: 0.0, doc: The value.}
    dtype: {type: int, optional: true, doc: A `core.DataType`.}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: ConstantOfShape
  example: {args: {shape: [2], value: 1.5}, outputs: {Y: [1.5, 1.5]}}

XavierFill:
  doc: Draws float32 weights uniformly within sqrt(3 / fan_in) of zero, where fan_in is the size of all axes but the first.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The weights.}
  args:
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  dtypes: any
  inplace: {Y: Like}
  random: true
  gradient: none
  example: {args: {shape: [2, 3]}}

MSRAFill:
  doc: >
    Draws float32 weights from a normal distribution with mean 0 and standard deviation sqrt(2 / fan_out), where
    fan_out is the size of all axes but the second.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The weights.}
  args:
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  dtypes: any
  inplace: {Y: Like}
  random: true
  gradient: none
  example: {args: {shape: [2, 3]}}

GaussianFill:
  doc: Draws float32 values from a normal distribution.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The values.}
  args:
    mean: {type: float, default: 0.0, doc: The mean.}
    std: {type: float, default: 1.0, check: std >= 0, doc: The standard deviation.}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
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
      decides_shape: true
      dtypes: any
    Min: {doc: One element; replaces the argument `min`., optional: true, dtypes: float, any_device: true}
    Max: {doc: One element; replaces the argument `max`., optional: true, dtypes: float, any_device: true}
  outputs: {Y: The values.}
  args:
    min: {type: float, default: 0.0, doc: The lower bound.}
    max: {type: float, default: 1.0, doc: The upper bound.}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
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
      decides_shape: true
      dtypes: any
    Min: {doc: One element; replaces the argument `min`., optional: true, dtypes: int32, any_device: true}
    Max: {doc: One element; replaces the argument `max`., optional: true, dtypes: int32, any_device: true}
  outputs: {Y: The values.}
  args:
    min: {type: int, default: 0, doc: The lowest value.}
    max: {type: int, default: 1, doc: The highest value.}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  dtypes: any
  inplace: {Y: Like}
  random: true
  gradient: none
  example: {args: {shape: [2, 3], min: 1, max: 6}}

GivenTensorFill:
  doc: Makes a tensor of the given values, float32 unless `dtype` says otherwise.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The tensor.}
  args:
    values: {type: floats, default: [], doc: "The elements, in row-major order."}
    dtype: {type: int, optional: true, doc: A `core.DataType`.}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  example: {args: {shape: [2, 1], values: [1.5, -2.0]}, outputs: {Y: [[1.5], [-2]]}}

GivenTensorDoubleFill:
  doc: Makes a float64 tensor of the given values. A definition holds them with the precision of float32.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The tensor.}
  args:
    values: {type: floats, default: [], doc: "The elements, in row-major order."}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  example: {args: {shape: [2], values: [1.5, -2.0]}, outputs: {Y: [1.5, -2]}}

GivenTensorIntFill:
  doc: Makes an int32 tensor of the given values.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The tensor.}
  args:
    values: {type: ints, default: [], doc: "The elements, in row-major order."}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  example: {args: {shape: [2], values: [3, -4]}, outputs: {Y: [3, -4]}}

GivenTensorInt16Fill:
  doc: Makes an int16 tensor of the given values.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The tensor.}
  args:
    values: {type: ints, default: [], doc: "The elements, in row-major order."}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  example: {args: {shape: [2], values: [3, -4]}, outputs: {Y: [3, -4]}}

GivenTensorInt64Fill:
  doc: Makes an int64 tensor of the given values.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The tensor.}
  args:
    values: {type: ints, default: [], doc: "The elements, in row-major order."}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  example: {args: {shape: [2], values: [3, -4]}, outputs: {Y: [3, -4]}}

GivenTensorBoolFill:
  doc: Makes a bool tensor of the given values, each 0 or 1.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The tensor.}
  args:
    values: {type: ints, default: [], doc: "The elements, in row-major order."}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
  dtypes: any
  inplace: {Y: Like}
  gradient: none
  onnx: Constant
  example: {args: {shape: [2], values: [1, 0]}, outputs: {Y: [true, false]}}

GivenTensorByteStringToUInt8Fill:
  doc: Makes a uint8 tensor of the bytes of a string.
  family: fill
  inputs:
    Like: {doc: "Gives the shape: its own, or with `input_as_shape` its values.", optional: true, decides_shape: true}
  outputs: {Y: The tensor.}
  args:
    values: {type: strings, doc: "One string, with a byte for each element in row-major order."}
    shape: {type: ints, default: [], doc: "The shape, if there is no input."}
    extra_shape: {type: ints, default: [], doc: Axes to add after those from the input.}
    input_as_shape: {type: bool, default: false, doc: Whether the input's values are the shape.}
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
  example: {inputs: {X: [[1, 2]], W: [[3, 4], [5, 6]], b: [0.5, -0.5]}, outputs: {Y: [[11.5, 16.5]]}}

FCGradient:
  doc: The gradient of FC.
  gradient_of: FC
  inputs: {X: FC's input., W: FC's weights., dY: Gradient of the output.}
  outputs:
    dW: Gradient of the weights.
    db: Gradient of the bias.
    dX: {doc: Gradient of the input., optional: true}

# ---- Convolution, pooling and normalisation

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

# ---- Training steps

CreateMutex:
  doc: Makes the token that AtomicIter takes. A workspace runs one net at a time, so it is an empty tensor.
  inputs: {}
  outputs: {mutex: The token.}
  gradient: none

Iter:
  doc: Adds one to an iteration counter.
  family: optimizer
  inputs:
    iter: {doc: One int64., any_device: true}
  outputs: {next: The counter plus one.}
  dtypes: int64
  inplace: {next: iter}
  gradient: none
  example: {inputs: {iter: [4]}, outputs: {next: [5]}}

AtomicIter:
  doc: Adds one to an iteration counter.
  family: optimizer
  inputs:
    mutex: {doc: From CreateMutex., dtypes: any, any_device: true}
    iter: {doc: One int64., any_device: true}
  outputs: {next: The counter plus one.}
  dtypes: int64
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
  example:
    inputs: {param: [5], moment: [9], grad: [4], lr: [-0.5]}
    args: {epsilon: 0.0}
    outputs: {new_param: [4.6], new_moment: [25]}

# ---- Files, printing, Python and several machines
