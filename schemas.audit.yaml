LeakyRelu:
  aliases:
    leaky_relu: PyTorch and JAX call `alpha` negative_slope, and PyTorch's slope at zero is `alpha`. TensorFlow's default is 0.2.

PRelu:
  aliases:
    prelu: PyTorch calls `Slope` weight, and its slope at zero is the learned one.

HardSigmoid:
  aliases:
    hardsigmoid: PyTorch, JAX and Keras 3 use `alpha` = 1/6. The default here, 0.2, is that of Caffe2 and ONNX.

Clip:
  aliases:
    hardtanh: Its bounds default to -1 and 1; here, pass `min=-1, max=1`.
    clamp: In PyTorch its slope at either bound is 1; here it is 0.
    clip_by_value: ""

ThresholdedRelu:
  aliases:
    threshold: PyTorch's can put any value below the threshold; here that is 0.

HardSwish:
  aliases: [hard_silu, h_swish]

Sigmoid:
  aliases: [logistic, expit]

Softplus:
  aliases:
    softplus: PyTorch's has `beta`, and gives `X` itself above a threshold. This has neither.

Swish:
  aliases:
    silu: It is Swish at the default, `alpha` = 1.
    quick_gelu: It is Swish with `alpha` = 1.702.

Gelu:
  aliases:
    gelu: PyTorch's approximate="tanh" is `fast_gelu` here. JAX uses that form by default.
    gelu_new: Pass `fast_gelu`.
    gelu_pytorch_tanh: Pass `fast_gelu`.

Softmax:
  aliases:
    softmax: Elsewhere it works along one axis, and here along all those from `axis` on. `axis=-1` means the same in both.

LogSoftmax:
  aliases:
    log_softmax: Elsewhere it works along one axis, and here along all those from `axis` on. `axis=-1` means the same in both.

Negative:
  aliases: [neg]

Sqr:
  aliases: [square]

FC:
  aliases:
    linear: PyTorch's maps the last axis. FC joins all the axes from `axis` on, so pass `axis=-1` for more than two.
    dense: Its kernel is the transpose of `W`, and it maps the last axis; pass `axis=-1`.
    fully_connected: ""
    inner_product: ""

Conv:
  aliases:
    convolution: ""
    conv1d: The kernel's size is an argument here. padding is `pad` or `pads`, and groups is `group`.
    conv2d: The kernel's size is an argument here. padding is `pad` or `pads`, and groups is `group`.
    conv3d: The kernel's size is an argument here. padding is `pad` or `pads`, and groups is `group`.

SpatialBN:
  aliases:
    batch_norm: "`momentum` weighs the old running statistics here, so PyTorch's 0.1 is 0.9."
    BatchNorm1d: "`momentum` weighs the old running statistics here, so PyTorch's 0.1 is 0.9."
    BatchNorm2d: "`momentum` weighs the old running statistics here, so PyTorch's 0.1 is 0.9."
    BatchNorm3d: "`momentum` weighs the old running statistics here, so PyTorch's 0.1 is 0.9."
    batch_normalization: ""

MaxPool:
  aliases:
    max_pool2d: PyTorch's stride defaults to the kernel's size; here it is 1.
    MaxPooling2D: Keras's stride defaults to the kernel's size; here it is 1.

AveragePool:
  aliases:
    avg_pool: ""
    avg_pool2d: PyTorch's stride defaults to the kernel's size, and it counts the padding. Here neither is the default.
    global_average_pool: Pass `global_pooling`.

Dropout:
  aliases:
    dropout: PyTorch's p and Keras's rate are `ratio` here.

LRN:
  aliases:
    local_response_norm: PyTorch's k is `bias` here, and its `alpha` and `beta` default to 0.0001 and 0.75.

Concat:
  aliases:
    cat: PyTorch joins axis 0 by default; here it is the channels.
    concatenate: NumPy joins axis 0 by default; here it is the channels.
    stack: Pass `add_axis`.

Split:
  aliases: [chunk]

Transpose:
  aliases: [permute]

ExpandDims:
  aliases: [unsqueeze]

Reshape:
  aliases: [view]

BatchMatMul:
  aliases: [bmm]

StopGradient:
  aliases: [detach]

SoftmaxWithLoss:
  aliases:
    cross_entropy: This has two outputs, the probabilities and then the loss.
    CrossEntropyLoss: This has two outputs, the probabilities and then the loss.

LabelCrossEntropy:
  aliases:
    nll_loss: PyTorch's takes logarithms of probabilities, and gives their mean. This takes probabilities, and gives a loss for each row.

XavierFill:
  aliases:
    xavier_uniform: Its bound is sqrt(6 / (fan_in + fan_out)); here it is sqrt(3 / fan_in).

MSRAFill:
  aliases:
    kaiming_normal: It goes by fan_in by default, and this by fan_out.
    he_normal: It goes by fan_in by default, and this by fan_out.
