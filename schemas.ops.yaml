# ---- Keys to append to existing entries

Add:
  ignores: [allow_broadcast_fastpath]

Sub:
  ignores: [allow_broadcast_fastpath]

Mul:
  ignores: [allow_broadcast_fastpath]

Div:
  ignores: [allow_broadcast_fastpath]

ReduceSum:
  ignores: [allow_broadcast_fastpath]

ReduceMean:
  ignores: [allow_broadcast_fastpath]

ReduceMax:
  ignores: [allow_broadcast_fastpath]

ReduceMin:
  ignores: [allow_broadcast_fastpath]

GivenTensorDoubleFill:
  ignores: [dtype]

GivenTensorIntFill:
  ignores: [dtype]

GivenTensorInt16Fill:
  ignores: [dtype]

GivenTensorInt64Fill:
  ignores: [dtype]

GivenTensorBoolFill:
  ignores: [dtype]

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
  doc: The mean over the first axes; 0 if they are empty.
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
  doc: The mean over the last axes; 0 if they are empty.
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
  doc: Conv, on images of 1 spatial axis.
  family: layer
  inputs:
    X: {doc: The images., differentiable: not no_gradient_to_input}
    W: The filters.
    b: {doc: One bias for each filter., optional: true}
  outputs: {Y: Images with a channel for each filter.}
  args_of: Conv
  ignores: [no_bias, shared_buffer, deterministic, force_algo, force_algo_fwd, force_algo_dgrad, force_algo_wgrad]
  example: {inputs: {X: [[[1, 2, 3]]], W: [[[1, 2]]]}, outputs: {Y: [[[5, 8]]]}}

Conv2D:
  doc: Conv, on images of 2 spatial axes.
  family: layer
  inputs:
    X: {doc: The images., differentiable: not no_gradient_to_input}
    W: The filters.
    b: {doc: One bias for each filter., optional: true}
  outputs: {Y: Images with a channel for each filter.}
  args_of: Conv
  ignores: [no_bias, shared_buffer, deterministic, force_algo, force_algo_fwd, force_algo_dgrad, force_algo_wgrad]
  example: {inputs: {X: [[[[1, 2, 3]]]], W: [[[[1, 2]]]]}, outputs: {Y: [[[[5, 8]]]]}}

Conv3D:
  doc: Conv, on images of 3 spatial axes.
  family: layer
  inputs:
    X: {doc: The images., differentiable: not no_gradient_to_input}
    W: The filters.
    b: {doc: One bias for each filter., optional: true}
  outputs: {Y: Images with a channel for each filter.}
  args_of: Conv
  ignores: [no_bias, shared_buffer, deterministic, force_algo, force_algo_fwd, force_algo_dgrad, force_algo_wgrad]
  example: {inputs: {X: [[[[[1, 2, 3]]]]], W: [[[[[1, 2]]]]]}, outputs: {Y: [[[[[5, 8]]]]]}}

MaxPool1D:
  doc: MaxPool, on images of 1 spatial axis.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: MaxPool
  ignores: [deterministic]
  example: {inputs: {X: [[[1, 3]]]}, args: {global_pooling: true}, outputs: {Y: [[[3]]]}}

MaxPool2D:
  doc: MaxPool, on images of 2 spatial axes.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: MaxPool
  ignores: [deterministic]
  example: {inputs: {X: [[[[1, 3]]]]}, args: {global_pooling: true}, outputs: {Y: [[[[3]]]]}}

MaxPool3D:
  doc: MaxPool, on images of 3 spatial axes.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: MaxPool
  ignores: [deterministic]
  example: {inputs: {X: [[[[[1, 3]]]]]}, args: {global_pooling: true}, outputs: {Y: [[[[[3]]]]]}}

AveragePool1D:
  doc: AveragePool, on images of 1 spatial axis.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: AveragePool
  ignores: [deterministic]
  example: {inputs: {X: [[[1, 3]]]}, args: {global_pooling: true}, outputs: {Y: [[[2]]]}}

AveragePool2D:
  doc: AveragePool, on images of 2 spatial axes.
  family: layer
  inputs: {X: The images.}
  outputs: {Y: One value for each window of each channel.}
  args_of: AveragePool
  ignores: [deterministic]
  example: {inputs: {X: [[[[1, 3]]]]}, args: {global_pooling: true}, outputs: {Y: [[[[2]]]]}}

AveragePool3D:
  doc: AveragePool, on images of 3 spatial axes.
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
  example: {inputs: {X: [[[1, 2]]], W: [[[1, 2, 3]]], b: [0.5]}, args: {stride: 2}, outputs: {Y: [[[1.5, 2.5, 5.5, 4.5, 6.5]]]}}

LayerNorm:
  doc: "`(X - mean) / sqrt(variance + epsilon) * gamma + beta` for each row. A row is all the axes from `axis` on."
  family: layer
  inputs:
    X: Tensor of any shape.
    gamma: {doc: "Factors, in the shape of a row.", optional: true}
    beta: {doc: "Offsets, in the shape of a row.", optional: true}
  outputs:
    Y: Same shape and type as `X`.
    mean: {doc: "Each row's mean, with a last axis of size 1; float32 for 16-bit data.", optional: true}
    std: {doc: "Each row's `sqrt(variance + epsilon)`, likewise.", optional: true}
  args:
    axis: {type: int, default: 1, doc: First axis of a row.}
    epsilon: {type: float, default: 1.0e-5, check: epsilon >= 0, doc: Added to the variance.}
    elementwise_affine: {type: bool, optional: true, doc: "If given, it must tell whether there is a `gamma`."}
  onnx: LayerNormalization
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
    gamma: {doc: Its factors., optional: true}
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
    gamma: {doc: Its factors., optional: true}
    ddgamma: {doc: Gradient of the factors' gradient., optional: true}
    ddbeta: {doc: Gradient of the offsets' gradient., optional: true}
  outputs:
    dX: Gradient of X.
    ddY: Gradient of dY.
    dgamma: {doc: Gradient of the factors., optional: true}

RMSNorm:
  doc: "`X / sqrt(mean(X**2) + eps) * gamma + beta` for each row. A row is all the axes from `axis` on."
  family: layer
  inputs:
    X: Tensor of any shape.
    gamma: {doc: "Factors, in the shape of a row.", optional: true}
    beta: {doc: "Offsets, in the shape of a row.", optional: true}
  outputs:
    Y: Same shape and type as `X`.
    rrms: {doc: "Each row's `1 / sqrt(mean(X**2) + eps)`; float32 for 16-bit data.", optional: true}
  args:
    axis: {type: int, default: 1, doc: First axis of a row.}
    eps: {type: float, default: 0.0, check: eps >= 0, doc: Added to the mean square.}
  onnx: RMSNormalization
  example: {inputs: {X: [[1, -7]], gamma: [5, 10]}, outputs: {Y: [[1, -14]]}}

RMSNormGradient:
  doc: The gradient of RMSNorm.
  gradient_of: RMSNorm
  inputs:
    dY: Gradient of the output.
    X: RMSNorm's input.
    gamma: {doc: Its factors., optional: true}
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
    gamma: {doc: Its factors., optional: true}
    ddgamma: {doc: Gradient of the factors' gradient., optional: true}
    ddbeta: {doc: Gradient of the offsets' gradient., optional: true}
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
  doc: Resamples some axes to at most 16,777,216 elements each, as ONNX's Resize does. Beyond the edge lies the edge's value.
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
  doc: Resizes 2-D images. The output's element i along an axis is the input's `floor(i / scale)`.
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
    T: {doc: "Targets between 0 and 1, of the same shape.", differentiable: false}
  outputs: {Y: X's shape without its last axis.}
  args:
    log_D_trick: {type: bool, default: false, doc: "Whether to use a GAN's `-(2 * T - 1) * log(sigmoid(X))` instead."}
    unjoined_lr_loss:
      type: bool
      default: false
      check: unjoined_lr_loss + log_D_trick < 2
      doc: Whether to use `(1 - T) * softplus(X) - T * X` instead.
  shape: reduce_last
  formula: |
    if_true = -X if unjoined_lr_loss else softplus(-X)
    if_false = -softplus(-X) if log_D_trick else softplus(X)
    ((0 if T == 0 else T * if_true) + (0 if T == 1 else (1 - T) * if_false)) / count
  gradient: {reads: [dY, X, T]}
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
  formula: |
    rough = abs(X) ** (1 / 3)
    root = rough if X == 0 or abs(X) == inf else rough + (abs(X) / (rough * rough) - rough) / 3  # mends 1 / 3's rounding
    X if X == 0 else -root if X < 0 else root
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
