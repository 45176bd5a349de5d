# Generated from schemas.yaml by `python tools/generate.py`.

from collections.abc import Iterable
from typing import Any

from numpy.typing import ArrayLike

from opreg.nets.references import BlobReference, Names

class OperatorMethods:
    def Abs(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The absolute value. The slope at zero is 0.

        Abs(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Accuracy(self, inputs: Names = None, outputs: Names | int = None, *, top_k: int | None = 1, **options: Any) -> BlobReference:
        """The share of rows whose label is among the `top_k` highest scores; 0 if there are none. At a tie the lower
        class ranks first. A NaN outranks the label, and a NaN at the label is a miss.

        Accuracy(X, label, top_k=1) -> Y

        X: Scores or probabilities, with a row for each example.
        label: Each row's class, of shape (N,) or (N, 1).
        Y: A float32 scalar.
        top_k: How many guesses count. (top_k > 0)
        """

    def Adagrad(self, inputs: Names = None, outputs: Names | int = None, *, epsilon: float | None = 1e-05, decay: float | None = 1.0, weight_decay: float | None = 0.0, **options: Any) -> Any:
        """One step of Adagrad. The step is added, so the rate is negative.

        Adagrad(param, moment, grad, lr, epsilon=1e-05, decay=1.0, weight_decay=0.0) -> new_param, new_moment

        param: The parameter.
        moment: The sum of squared gradients.
        grad: The gradient.
        lr: The learning rate.
        new_param: The new parameter.
        new_moment: The new sum.
        epsilon: Added to the root of the sum. (epsilon >= 0)
        decay: How much of the sum is kept. (decay >= 0)
        weight_decay: How much of the parameter is added to the gradient.
        """

    def Adam(self, inputs: Names = None, outputs: Names | int = None, *, beta1: float | None = 0.9, beta2: float | None = 0.999, epsilon: float | None = 1e-05, **options: Any) -> Any:
        """One step of Adam, number `iter` + 1. The step is added, so the rate is negative.

        Adam(param, moment_1, moment_2, grad, lr, iter, beta1=0.9, beta2=0.999, epsilon=1e-05) -> new_param,
        new_moment_1, new_moment_2

        param: The parameter.
        moment_1: The running mean of the gradient.
        moment_2: The running mean of its square.
        grad: The gradient.
        lr: The learning rate.
        iter: One int64.
        new_param: The new parameter.
        new_moment_1: The new mean.
        new_moment_2: The new mean square.
        beta1: How much of the mean is kept. (0 <= beta1 < 1)
        beta2: How much of the mean square is kept. (0 <= beta2 < 1)
        epsilon: Added to the root of the mean square. (epsilon >= 0)
        """

    def Add(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Adds two tensors, which broadcast as in NumPy.

        Add(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: First term.
        B: Second term.
        C: The sum.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def AffineChannel(self, inputs: Names = None, outputs: Names | int = None, *, is_learnable: bool | int | None = False, order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Scales and shifts each channel, as a frozen batch normalisation does.

        AffineChannel(X, scale, bias, is_learnable=False, order='NCHW') -> Y

        X: Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order.
        scale: One factor for each channel.
        bias: One offset for each channel.
        Y: Same shape and type as `X`.
        is_learnable: Whether `scale` and `bias` have gradients.
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def Allreduce(self, inputs: Names = None, outputs: Names | int = None, *, average: bool | int | None = False, bucket_bytes: int | None = 4194304, **options: Any) -> Any:
        """Gives every rank of an MPI job the sum or mean of each tensor over the ranks. 16-bit floats are added in
        float32.

        Allreduce(X..., average=False, bucket_bytes=4194304) -> Y...

        X...: Tensors whose shapes and types are the same on every rank.
        Y...: The sum or mean of each input.
        average: Whether to divide by the number of ranks.
        bucket_bytes: Inputs share messages of up to this size. (bucket_bytes > 0)
        """

    def And(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Whether both tensors are true, element by element. They broadcast as in NumPy.

        And(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: First condition.
        B: Second condition.
        C: A tensor of bool.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def ArgMax(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = -1, keepdims: bool | int | None = True, select_last_index: bool | int | None = False, **options: Any) -> BlobReference:
        """The place of the largest value along an axis. A NaN wins over any number.

        ArgMax(X, axis=-1, keepdims=True, select_last_index=False) -> indices

        X: Tensor whose axis is not empty.
        indices: int64, in X's shape with the axis of size 1 or gone.
        axis: The axis to search.
        keepdims: Whether the axis stays, with size 1.
        select_last_index: Whether a tie goes to the last place, not the first.
        """

    def ArgMin(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = -1, keepdims: bool | int | None = True, select_last_index: bool | int | None = False, **options: Any) -> BlobReference:
        """The place of the smallest value along an axis. A NaN wins over any number.

        ArgMin(X, axis=-1, keepdims=True, select_last_index=False) -> indices

        X: Tensor whose axis is not empty.
        indices: int64, in X's shape with the axis of size 1 or gone.
        axis: The axis to search.
        keepdims: Whether the axis stays, with size 1.
        select_last_index: Whether a tie goes to the last place, not the first.
        """

    def Atan(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The inverse tangent.

        Atan(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def AtomicIter(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Adds one to an iteration counter.

        AtomicIter(mutex, iter) -> next

        mutex: From CreateMutex.
        iter: One integer.
        next: The counter plus one, as int64.
        """

    def AveragePool(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, count_include_pad: bool | int | None = False, **options: Any) -> BlobReference:
        """The mean of each window. The padding does not count, unless `count_include_pad` is set. A spatial axis of
        size n becomes `floor((n + before + after - kernel) / stride) + 1`, with the pads before and after it, or 1
        with `global_pooling`; `legacy_pad` has other rules.

        AveragePool(X, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', global_pooling=False,
        count_include_pad=False) -> Y

        X: Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order.
        Y: One value for each window of each channel.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        count_include_pad: Whether every sum is divided by the whole window's size.
        """

    def AveragePool1D(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, count_include_pad: bool | int | None = False, **options: Any) -> BlobReference:
        """AveragePool, on images of 1 spatial axis. A spatial axis of size n becomes `floor((n + before + after -
        kernel) / stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has
        other rules.

        AveragePool1D(X, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', global_pooling=False,
        count_include_pad=False) -> Y

        X: The images.
        Y: One value for each window of each channel.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        count_include_pad: Whether every sum is divided by the whole window's size.
        """

    def AveragePool2D(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, count_include_pad: bool | int | None = False, **options: Any) -> BlobReference:
        """AveragePool, on images of 2 spatial axes. A spatial axis of size n becomes `floor((n + before + after -
        kernel) / stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has
        other rules.

        AveragePool2D(X, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', global_pooling=False,
        count_include_pad=False) -> Y

        X: The images.
        Y: One value for each window of each channel.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        count_include_pad: Whether every sum is divided by the whole window's size.
        """

    def AveragePool3D(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, count_include_pad: bool | int | None = False, **options: Any) -> BlobReference:
        """AveragePool, on images of 3 spatial axes. A spatial axis of size n becomes `floor((n + before + after -
        kernel) / stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has
        other rules.

        AveragePool3D(X, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', global_pooling=False,
        count_include_pad=False) -> Y

        X: The images.
        Y: One value for each window of each channel.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        count_include_pad: Whether every sum is divided by the whole window's size.
        """

    def AveragePoolGradient(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, count_include_pad: bool | int | None = False, **options: Any) -> BlobReference:
        """The gradient of AveragePool.

        AveragePoolGradient(X, Y, dY, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None,
        strides=None, stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None,
        pad=None, pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW',
        global_pooling=False, count_include_pad=False) -> dX

        X: Gives the input's shape.
        Y: Gives the output's shape.
        dY: Gradient of the output.
        dX: Gradient of the input.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        count_include_pad: Whether every sum is divided by the whole window's size.
        """

    def AveragedLoss(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The mean of all elements; 0 if there are none.

        AveragedLoss(X) -> Y

        X: Losses.
        Y: A scalar.
        """

    def BatchMatMul(self, inputs: Names = None, outputs: Names | int = None, *, trans_a: bool | int | None = False, trans_b: bool | int | None = False, broadcast: bool | int | None = False, **options: Any) -> BlobReference:
        """Multiplies the matrices on the last two axes, for each index of the axes before them.

        BatchMatMul(A, B, trans_a=False, trans_b=False, broadcast=False) -> Y

        A: First factors.
        B: Second factors.
        Y: The products.
        trans_a: Whether to transpose A first.
        trans_b: Whether to transpose B first.
        broadcast: Whether the leading axes broadcast, and vectors are taken, as in `numpy.matmul`.
        """

    def BatchMatMulGradient(self, inputs: Names = None, outputs: Names | int = None, *, trans_a: bool | int | None = False, trans_b: bool | int | None = False, broadcast: bool | int | None = False, factors: str | None = 'AB', **options: Any) -> Any:
        """The gradient of BatchMatMul.

        BatchMatMulGradient(A, B, dY, trans_a=False, trans_b=False, broadcast=False, factors='AB') -> first,
        [second]

        A: First factor.
        B: Second factor.
        dY: Gradient of the product.
        first: Gradient of the first factor that `factors` names.
        [second]: Gradient of the second.
        trans_a: Whether to transpose A first.
        trans_b: Whether to transpose B first.
        broadcast: Whether the leading axes broadcast, and vectors are taken, as in `numpy.matmul`.
        factors: The factors whose gradients are given. (one of AB, A, B)
        """

    def Broadcast(self, inputs: Names = None, outputs: Names | int = None, *, root: int | None = 0, bucket_bytes: int | None = 4194304, **options: Any) -> Any:
        """Gives every rank of an MPI job the tensors of one rank.

        Broadcast(X..., root=0, bucket_bytes=4194304) -> Y...

        X...: Tensors whose shapes and types are the same on every rank.
        Y...: The root's value of each input.
        root: The rank that sends. (root >= 0)
        bucket_bytes: Inputs share messages of up to this size. (bucket_bytes > 0)
        """

    def CRelu(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, **options: Any) -> BlobReference:
        """The concatenated Relu. Joins `Relu(X)` and `Relu(-X)` along `axis`. The slope at zero is 0.

        CRelu(X, axis=1) -> Y

        X: Tensor with at least one axis.
        Y: Twice the size of `X` along `axis`.
        axis: The axis to join along. For a vector the default means its only axis.
        """

    def CReluGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, **options: Any) -> BlobReference:
        """The gradient of CRelu.

        CReluGradient(X, dY, axis=1) -> dX

        X: CRelu's input.
        dY: Gradient of the output.
        dX: Gradient of the input.
        axis: The axis to join along. For a vector the default means its only axis.
        """

    def CReluGradientGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, **options: Any) -> BlobReference:
        """The gradient of CReluGradient by `dY`. That by `X` is zero.

        CReluGradientGradient(X, ddX, axis=1) -> ddY

        X: CRelu's input.
        ddX: Gradient of `dX`.
        ddY: Gradient of `dY`.
        axis: The axis to join along. For a vector the default means its only axis.
        """

    def Cast(self, inputs: Names = None, outputs: Names | int = None, *, to: int | str | None = 1, **options: Any) -> BlobReference:
        """Converts to another type. A float becomes an integer by losing its fraction; beyond the type's range it
        becomes the nearer limit, and NaN becomes 0. An integer that does not fit another integer type wraps around.
        Gradients pass between floating-point types only.

        Cast(X, to=1) -> Y

        X: Tensor of any shape.
        Y: Same shape as `X`.
        to: A `core.DataType`, or its name in any case, such as `int32`.
        """

    def CastGradient(self, inputs: Names = None, outputs: Names | int = None, *, to: int | str | None = 1, **options: Any) -> BlobReference:
        """The gradient of Cast, in the type of its input. It is zero unless both types are floating-point.

        CastGradient(X, dY, to=1) -> dX

        X: Only its shape and type matter.
        dY: Gradient of the output.
        dX: Gradient of the input.
        to: A `core.DataType`, or its name in any case, such as `int32`.
        """

    def Cbrt(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The cube root, which has the sign of `X`. The slope at zero is infinite.

        Cbrt(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Ceil(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Rounds up to a whole number. The slope is 0 everywhere.

        Ceil(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Celu(self, inputs: Names = None, outputs: Names | int = None, *, alpha: float | None = 1.0, **options: Any) -> BlobReference:
        """Like Elu, but stretched by `alpha` along both axes, so that the slope is continuous. It is 1 at zero.

        Celu(X, alpha=1.0) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        alpha: How far below zero the output can go. (alpha != 0)
        """

    def ChannelShuffle(self, inputs: Names = None, outputs: Names | int = None, *, group: int | None = 1, order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Deals the channels of `group` equal groups out in turn, as ShuffleNet does.

        ChannelShuffle(X, group=1, order='NCHW') -> Y

        X: Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order.
        Y: Same shape and type as `X`.
        group: The number of groups. (group > 0)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def ChannelShuffleGradient(self, inputs: Names = None, outputs: Names | int = None, *, group: int | None = 1, order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """The gradient of ChannelShuffle.

        ChannelShuffleGradient(dY, group=1, order='NCHW') -> dX

        dY: Gradient of the output.
        dX: Gradient of the input.
        group: The number of groups. (group > 0)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def Checkpoint(self, inputs: Names = None, outputs: Names | int = None, *, db: str, every: int | None = 1, db_type: str | None = None, absolute_path: bool | int | None = False, strip_prefix: str | None = '', blob_name_overrides: Iterable[str] | str | None = [], chunk_size: int | None = 1000000, **options: Any) -> Any:
        """Does what Save does, whenever the iteration is a multiple of `every`.

        Checkpoint(iter, [X...], db, every=1, db_type=None, absolute_path=False, strip_prefix='',
        blob_name_overrides=[], chunk_size=1000000) -> nothing

        iter: One integer, which is saved too.
        [X...]: The other blobs.
        db: The file's name, in which `%d` or `%05d` stands for the iteration.
        every: Iterations between saves. (every > 0)
        db_type: The format. By default safetensors if the file's name ends in `.safetensors`, else minidb. (one of
        minidb, safetensors, lmdb)
        absolute_path: Whether to leave out the workspace's root folder.
        strip_prefix: Drops this text and all before it from each stored name.
        blob_name_overrides: A name to store each input under.
        chunk_size: Elements in a minidb or lmdb record. 0 is no limit, and -1 the default. (chunk_size >= -1)
        """

    def Clip(self, inputs: Names = None, outputs: Names | int = None, *, min: float | None = -3.4028235e+38, max: float | None = 3.4028235e+38, **options: Any) -> BlobReference:
        """Holds values between two bounds, given as arguments or as inputs. The slope at either end is 0; there the
        gradient goes to the bound. Where the bounds cross, the upper one wins. The default bounds are float32's
        limits; on float64 and integer data they stand for that type's own.

        Clip(X, [Min], [Max], min=-3.4028235e+38, max=3.4028235e+38) -> Y

        X: Tensor of any shape.
        [Min]: One element, which replaces `min`.
        [Max]: One element, which replaces `max`.
        Y: Same shape and type as `X`.
        min: The lower bound.
        max: The upper bound.
        """

    def ClippedRelu(self, inputs: Names = None, outputs: Names | int = None, *, z: float | None = 20.0, **options: Any) -> BlobReference:
        """Holds values between 0 and the cap `z`. The slope at either end is 0.

        ClippedRelu(X, z=20.0) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        z: The cap. (z > 0)
        """

    def Concat(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = None, order: str | None = 'NCHW', add_axis: bool | int | None = False, **options: Any) -> Any:
        """Joins tensors along an axis.

        Concat(X..., axis=None, order='NCHW', add_axis=False) -> Y, [split_info]

        X...: Their shapes differ on that axis at most.
        Y: The joined tensor.
        [split_info]: Each input's size on the axis, as int32.
        axis: The axis; by default the channel axis of `order`, 1 or 3.
        order: Decides the default axis. (one of NCHW, NHWC)
        add_axis: Whether to stack the inputs along a new axis.
        """

    def ConcatGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = None, order: str | None = 'NCHW', add_axis: bool | int | None = False, **options: Any) -> Any:
        """The gradient of a Concat that has no split_info.

        ConcatGradient(dY, X..., axis=None, order='NCHW', add_axis=False) -> dX...

        dY: Gradient of the output.
        X...: Concat's inputs; only their shapes matter.
        dX...: Gradient of each input.
        axis: The axis; by default the channel axis of `order`, 1 or 3.
        order: Decides the default axis. (one of NCHW, NHWC)
        add_axis: Whether to stack the inputs along a new axis.
        """

    def ConstantFill(self, inputs: Names = None, outputs: Names | int = None, *, value: float | None = 0.0, dtype: int | None = None, shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Fills a tensor with one value. Without `dtype`, a whole number gives int64, and any other gives float32 or
        the input's floating-point type.

        ConstantFill([Like], value=0.0, dtype=None, shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The filled tensor.
        value: The value.
        dtype: A `core.DataType`.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def Conv(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', group: int | None = 1, no_gradient_to_input: bool | int | None = False, **options: Any) -> BlobReference:
        """Slides filters over images of one or more spatial axes, padded with zeros. The filters are not flipped. A
        spatial axis of size n becomes `floor((n + before + after - (kernel - 1) * dilation - 1) / stride) + 1`,
        with the pads before and after it; `legacy_pad` has other rules.

        Conv(X, W, [b], kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', group=1,
        no_gradient_to_input=False) -> Y

        X: Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order.
        W: Filters of shape (M, C / group, *kernel), or (M, *kernel, C / group) in NHWC order.
        [b]: One bias for each filter.
        Y: Images with a channel for each filter.
        kernel: The window's size on every spatial axis; by default W's.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; 1 by default.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        group: Into how many separate groups the channels and filters fall. (group > 0)
        no_gradient_to_input: Whether to leave out the gradient of `X`.
        """

    def Conv1D(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', group: int | None = 1, no_gradient_to_input: bool | int | None = False, **options: Any) -> BlobReference:
        """Conv, on images of 1 spatial axis. A spatial axis of size n becomes `floor((n + before + after - (kernel -
        1) * dilation - 1) / stride) + 1`, with the pads before and after it; `legacy_pad` has other rules.

        Conv1D(X, W, [b], kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', group=1,
        no_gradient_to_input=False) -> Y

        X: The images.
        W: The filters.
        [b]: One bias for each filter.
        Y: Images with a channel for each filter.
        kernel: The window's size on every spatial axis; by default W's.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; 1 by default.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        group: Into how many separate groups the channels and filters fall. (group > 0)
        no_gradient_to_input: Whether to leave out the gradient of `X`.
        """

    def Conv2D(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', group: int | None = 1, no_gradient_to_input: bool | int | None = False, **options: Any) -> BlobReference:
        """Conv, on images of 2 spatial axes. A spatial axis of size n becomes `floor((n + before + after - (kernel -
        1) * dilation - 1) / stride) + 1`, with the pads before and after it; `legacy_pad` has other rules.

        Conv2D(X, W, [b], kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', group=1,
        no_gradient_to_input=False) -> Y

        X: The images.
        W: The filters.
        [b]: One bias for each filter.
        Y: Images with a channel for each filter.
        kernel: The window's size on every spatial axis; by default W's.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; 1 by default.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        group: Into how many separate groups the channels and filters fall. (group > 0)
        no_gradient_to_input: Whether to leave out the gradient of `X`.
        """

    def Conv3D(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', group: int | None = 1, no_gradient_to_input: bool | int | None = False, **options: Any) -> BlobReference:
        """Conv, on images of 3 spatial axes. A spatial axis of size n becomes `floor((n + before + after - (kernel -
        1) * dilation - 1) / stride) + 1`, with the pads before and after it; `legacy_pad` has other rules.

        Conv3D(X, W, [b], kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', group=1,
        no_gradient_to_input=False) -> Y

        X: The images.
        W: The filters.
        [b]: One bias for each filter.
        Y: Images with a channel for each filter.
        kernel: The window's size on every spatial axis; by default W's.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; 1 by default.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        group: Into how many separate groups the channels and filters fall. (group > 0)
        no_gradient_to_input: Whether to leave out the gradient of `X`.
        """

    def ConvGradient(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', group: int | None = 1, no_gradient_to_input: bool | int | None = False, no_bias: bool | int | None = False, **options: Any) -> Any:
        """The gradient of Conv.

        ConvGradient(X, W, dY, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', group=1,
        no_gradient_to_input=False, no_bias=False) -> dW, [db], [dX]

        X: Conv's input.
        W: Conv's filters.
        dY: Gradient of the output.
        dW: Gradient of the filters.
        [db]: Gradient of the bias; with `no_bias`, that of the input.
        [dX]: Gradient of the input.
        kernel: The window's size on every spatial axis; by default W's.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; 1 by default.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        group: Into how many separate groups the channels and filters fall. (group > 0)
        no_gradient_to_input: Whether to leave out the gradient of `X`.
        no_bias: Whether Conv had no bias.
        """

    def ConvTranspose(self, inputs: Names = None, outputs: Names | int = None, *, adj: int | None = None, adjs: Iterable[int] | int | None = None, adj_h: int | None = None, adj_w: int | None = None, legacy_pad: int | None = 0, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, order: str | None = 'NCHW', group: int | None = 1, no_gradient_to_input: bool | int | None = False, **options: Any) -> BlobReference:
        """The transpose of Conv: each input element adds its filters, times itself, to a window of the output. An axis
        of size n becomes `(n - 1) * stride + (kernel - 1) * dilation + 1 + adj`, less the pads.

        ConvTranspose(X, W, [b], adj=None, adjs=None, adj_h=None, adj_w=None, legacy_pad=0, kernel=None,
        kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None, stride_h=None, stride_w=None,
        dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None, pads=None, pad_t=None,
        pad_l=None, pad_b=None, pad_r=None, order='NCHW', group=1, no_gradient_to_input=False) -> Y

        X: Images of shape (N, M, *spatial), or (N, *spatial, M) in NHWC order.
        W: Filters of shape (M, C / group, *kernel), or (M, *kernel, C / group) in NHWC order.
        [b]: One bias for each of the C output channels.
        Y: Images with C channels.
        adj: Added to the output's size at the end of every spatial axis; less than the stride, and 0 by default.
        adjs: The adj of each spatial axis.
        adj_h: The adj down a 2-D image.
        adj_w: The adj across a 2-D image.
        legacy_pad: 0: cut the pads off as given. 1: no pads. (one of 0, 1)
        kernel: The window's size on every spatial axis; by default W's.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; 1 by default.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        group: Into how many separate groups the channels and filters fall. (group > 0)
        no_gradient_to_input: Whether to leave out the gradient of `X`.
        """

    def Copy(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Copies a tensor.

        Copy(X) -> Y

        X: Tensor of any shape.
        Y: The copy.
        """

    def CopyCPUToGPU(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Copies a tensor to the operator's CUDA device.

        CopyCPUToGPU(X) -> Y

        X: Tensor of any shape.
        Y: The copy.
        """

    def CopyGPUToCPU(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Copies a tensor to the host.

        CopyGPUToCPU(X) -> Y

        X: Tensor of any shape.
        Y: The copy.
        """

    def CopyOnDeviceLike(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Copies a tensor to the device that another lies on.

        CopyOnDeviceLike(X, Like) -> Y

        X: Tensor of any shape.
        Like: Only its device matters.
        Y: The copy.
        """

    def Cos(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The cosine.

        Cos(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Cosh(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The hyperbolic cosine.

        Cosh(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def CreateDB(self, inputs: Names = None, outputs: Names | int = None, *, db: str, db_type: str, num_shards: int | None = 1, shard_id: int | None = 0, **options: Any) -> BlobReference:
        """Opens a database for TensorProtosDBInput. The reader holds its position, so a checkpoint of it resumes
        there.

        CreateDB(db, db_type, num_shards=1, shard_id=0) -> reader

        reader: The database's path and the position in it, as bytes.
        db: The database's path. A relative one starts at the working directory.
        db_type: The format. (one of minidb, lmdb)
        num_shards: The reader takes one record in so many. (num_shards > 0)
        shard_id: Which of those it takes. (0 <= shard_id < num_shards)
        """

    def CreateMutex(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Makes the token that AtomicIter takes. A workspace runs one net at a time, so it is an empty tensor.

        CreateMutex() -> mutex

        mutex: The token.
        """

    def Cube(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The third power.

        Cube(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def CumSum(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 0, exclusive: bool | int | None = False, reverse: bool | int | None = False, **options: Any) -> BlobReference:
        """Running sums along an axis. They are kept in float64 or int64, and each is rounded once.

        CumSum(X, axis=0, exclusive=False, reverse=False) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        axis: The axis to add along.
        exclusive: Whether a sum leaves out its own element.
        reverse: Whether to start from the end.
        """

    def Div(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Divides one tensor by another. They broadcast as in NumPy. Integers round towards zero, and may not be
        divided by 0.

        Div(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: The dividend.
        B: The divisor.
        C: The quotient.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def DotProduct(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The sum of products, for each index of the first axis.

        DotProduct(A, B) -> Y

        A: Tensor of any shape.
        B: Same shape as `A`.
        Y: One value for each item.
        """

    def Dropout(self, inputs: Names = None, outputs: Names | int = None, *, ratio: float | None = 0.5, is_test: bool | int | None = False, **options: Any) -> Any:
        """Sets each element to zero with probability `ratio`, and scales the others by 1 / (1 - ratio). With `is_test`
        it keeps every element as it is.

        Dropout(X, ratio=0.5, is_test=False) -> Y, [mask]

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        [mask]: True where an element was kept. The gradient needs it in training.
        ratio: The probability of dropping an element. (0 <= ratio <= 1)
        is_test: Whether to keep every element.
        """

    def DropoutGrad(self, inputs: Names = None, outputs: Names | int = None, *, ratio: float | None = 0.5, is_test: bool | int | None = False, **options: Any) -> BlobReference:
        """The gradient of Dropout.

        DropoutGrad(dY, [mask], ratio=0.5, is_test=False) -> dX

        dY: Gradient of the output.
        [mask]: Dropout's mask; not read with `is_test`.
        dX: Gradient of the input.
        ratio: The probability of dropping an element. (0 <= ratio <= 1)
        is_test: Whether to keep every element.
        """

    def EQ(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Whether A is equal to B, element by element. They broadcast as in NumPy.

        EQ(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: Left side.
        B: Right side.
        C: A tensor of bool; false where either side is NaN.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def Elu(self, inputs: Names = None, outputs: Names | int = None, *, alpha: float | None = 1.0, **options: Any) -> BlobReference:
        """Keeps non-negative values; negative ones approach `-alpha` exponentially. The slope at zero is 1.

        Elu(X, alpha=1.0) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        alpha: How far below zero the output can go.
        """

    def Erf(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The error function.

        Erf(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Exp(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The exponential function.

        Exp(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Expand(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Broadcasts a tensor with a shape, as in NumPy. A size of -1 counts as 1.

        Expand(X, shape) -> Y

        X: Tensor of any shape.
        shape: A vector of sizes.
        Y: The broadcast tensor.
        """

    def ExpandDims(self, inputs: Names = None, outputs: Names | int = None, *, dims: Iterable[int] | int, **options: Any) -> BlobReference:
        """Inserts axes of size 1.

        ExpandDims(X, dims) -> Y

        X: Tensor of any shape.
        Y: The same elements.
        dims: Where the new axes are in the output.
        """

    def ExpandGradient(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The gradient of Expand.

        ExpandGradient(dY, X, shape) -> dX

        dY: Gradient of the output.
        X: Gives the shape.
        shape: Expand's sizes.
        dX: Gradient of the input.
        """

    def FC(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, axis_w: int | None = 1, **options: Any) -> BlobReference:
        """A fully connected layer: `X @ W.T + b`.

        FC(X, W, b, axis=1, axis_w=1) -> Y

        X: Its axes from `axis` on are the features.
        W: One row of weights for each output feature; its axes from `axis_w` on are the input features.
        b: One bias for each output feature.
        Y: X's axes before `axis`, then the output features.
        axis: First axis of X's features.
        axis_w: First axis of W's input features.
        """

    def FCGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, axis_w: int | None = 1, **options: Any) -> Any:
        """The gradient of FC.

        FCGradient(X, W, dY, axis=1, axis_w=1) -> dW, db, [dX]

        X: FC's input.
        W: FC's weights.
        dY: Gradient of the output.
        dW: Gradient of the weights.
        db: Gradient of the bias.
        [dX]: Gradient of the input.
        axis: First axis of X's features.
        axis_w: First axis of W's input features.
        """

    def Flatten(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, **options: Any) -> BlobReference:
        """Makes a matrix, by joining the axes before `axis` and those from it on.

        Flatten(X, axis=1) -> Y

        X: Tensor of any shape.
        Y: A matrix.
        axis: First axis of a row.
        """

    def FlattenToVec(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Joins all axes into one.

        FlattenToVec(X) -> Y

        X: Tensor of any shape.
        Y: A vector.
        """

    def Floor(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Rounds down to a whole number. The slope is 0 everywhere.

        Floor(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def GE(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Whether A is at least B, element by element. They broadcast as in NumPy.

        GE(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: Left side.
        B: Right side.
        C: A tensor of bool; false where either side is NaN.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def GT(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Whether A is greater than B, element by element. They broadcast as in NumPy.

        GT(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: Left side.
        B: Right side.
        C: A tensor of bool; false where either side is NaN.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def Gather(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 0, wrap_indices: bool | int | None = True, match_outer: bool | int | None = False, **options: Any) -> BlobReference:
        """Takes slices along an axis, as NumPy's `take` does. An index out of range is an error. The gradient is
        dense, and adds the shares of a repeated index in the order of the indices.

        Gather(X, indices, axis=0, wrap_indices=True, match_outer=False) -> Y

        X: Tensor of any shape.
        indices: Places along the axis, in any shape.
        Y: X's shape, with that of `indices` in the place of the axis.
        axis: The axis to take from.
        wrap_indices: Whether a negative index counts from the end.
        match_outer: Whether `indices` starts with X's axes before `axis`, and has its own places for each.
        """

    def GatherElements(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 0, **options: Any) -> BlobReference:
        """Takes one element for each index, as `torch.gather` does. Indices are treated as in Gather.

        GatherElements(X, indices, axis=0) -> Y

        X: Tensor of any shape.
        indices: Places along the axis. It has X's rank, and is no longer than X on the other axes.
        Y: Same shape as `indices`.
        axis: The axis that the indices run along.
        """

    def GatherElementsGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 0, **options: Any) -> BlobReference:
        """The gradient of GatherElements.

        GatherElementsGradient(X, indices, dY, axis=0) -> dX

        X: Gives the shape.
        indices: GatherElements' indices.
        dY: Gradient of the output.
        dX: Gradient of the input.
        axis: The axis that the indices run along.
        """

    def GatherGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 0, wrap_indices: bool | int | None = True, match_outer: bool | int | None = False, **options: Any) -> BlobReference:
        """The gradient of Gather.

        GatherGradient(X, indices, dY, axis=0, wrap_indices=True, match_outer=False) -> dX

        X: Gives the shape.
        indices: Gather's indices.
        dY: Gradient of the output.
        dX: Gradient of the input.
        axis: The axis to take from.
        wrap_indices: Whether a negative index counts from the end.
        match_outer: Whether `indices` starts with X's axes before `axis`, and has its own places for each.
        """

    def GatherND(self, inputs: Names = None, outputs: Names | int = None, *, batch_dims: int | None = 0, **options: Any) -> BlobReference:
        """Takes one slice for each tuple of indices. Indices are treated as in Gather.

        GatherND(X, indices, batch_dims=0) -> Y

        X: Tensor of any shape.
        indices: Its last axis holds a place on each of X's first axes, after the shared ones.
        Y: The other axes of `indices`, then those of X that are not indexed.
        batch_dims: How many leading axes X and `indices` share. (batch_dims >= 0)
        """

    def GatherNDGradient(self, inputs: Names = None, outputs: Names | int = None, *, batch_dims: int | None = 0, **options: Any) -> BlobReference:
        """The gradient of GatherND.

        GatherNDGradient(X, indices, dY, batch_dims=0) -> dX

        X: Gives the shape.
        indices: GatherND's indices.
        dY: Gradient of the output.
        dX: Gradient of the input.
        batch_dims: How many leading axes X and `indices` share. (batch_dims >= 0)
        """

    def GaussianFill(self, inputs: Names = None, outputs: Names | int = None, *, mean: float | None = 0.0, std: float | None = 1.0, shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Draws float32 values from a normal distribution.

        GaussianFill([Like], mean=0.0, std=1.0, shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The values.
        mean: The mean.
        std: The standard deviation. (std >= 0)
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def GeGlu(self, inputs: Names = None, outputs: Names | int = None, *, fast_gelu: bool | int | None = False, **options: Any) -> BlobReference:
        """A gate like SwiGlu, `Gelu(A) * B`.

        GeGlu(A, B, fast_gelu=False) -> Y

        A: The gate.
        B: The values, of the same shape.
        Y: Same shape and type as `A`.
        fast_gelu: Whether to use Gelu's approximation by tanh.
        """

    def Gelu(self, inputs: Names = None, outputs: Names | int = None, *, fast_gelu: bool | int | None = False, **options: Any) -> BlobReference:
        """`X` times the probability that a standard normal variable is below it.

        Gelu(X, fast_gelu=False) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        fast_gelu: Whether to approximate that probability by `(1 + tanh(sqrt(2 / pi) * (X + 0.044715 * X**3))) /
        2`.
        """

    def GivenTensorBoolFill(self, inputs: Names = None, outputs: Names | int = None, *, values: Iterable[int] | int | None = [], shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Makes a bool tensor of the given values, each 0 or 1.

        GivenTensorBoolFill([Like], values=[], shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The tensor.
        values: The elements, in row-major order.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def GivenTensorByteStringToUInt8Fill(self, inputs: Names = None, outputs: Names | int = None, *, values: Iterable[str] | str, shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Makes a uint8 tensor of the bytes of a string.

        GivenTensorByteStringToUInt8Fill([Like], values, shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The tensor.
        values: One string, with a byte for each element in row-major order.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def GivenTensorDoubleFill(self, inputs: Names = None, outputs: Names | int = None, *, values: ArrayLike | None = [], shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Makes a float64 tensor of the given values. A definition holds them with the precision of float32.

        GivenTensorDoubleFill([Like], values=[], shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The tensor.
        values: The elements, in row-major order.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def GivenTensorFill(self, inputs: Names = None, outputs: Names | int = None, *, values: ArrayLike | None = [], dtype: int | None = None, shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Makes a tensor of the given values, float32 unless `dtype` says otherwise.

        GivenTensorFill([Like], values=[], dtype=None, shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The tensor.
        values: The elements, in row-major order.
        dtype: A `core.DataType`.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def GivenTensorInt16Fill(self, inputs: Names = None, outputs: Names | int = None, *, values: Iterable[int] | int | None = [], shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Makes an int16 tensor of the given values.

        GivenTensorInt16Fill([Like], values=[], shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The tensor.
        values: The elements, in row-major order.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def GivenTensorInt64Fill(self, inputs: Names = None, outputs: Names | int = None, *, values: Iterable[int] | int | None = [], shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Makes an int64 tensor of the given values.

        GivenTensorInt64Fill([Like], values=[], shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The tensor.
        values: The elements, in row-major order.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def GivenTensorIntFill(self, inputs: Names = None, outputs: Names | int = None, *, values: Iterable[int] | int | None = [], shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Makes an int32 tensor of the given values.

        GivenTensorIntFill([Like], values=[], shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The tensor.
        values: The elements, in row-major order.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def GivenTensorRawFill(self, inputs: Names = None, outputs: Names | int = None, *, values: str, dtype: int, shape: Iterable[int] | int | None = [], **options: Any) -> BlobReference:
        """Makes a tensor from its bytes, and so holds every type exactly, float64 too.

        GivenTensorRawFill(values, dtype, shape=[]) -> Y

        Y: The tensor.
        values: The elements' little-endian bytes, in row-major order.
        dtype: A `core.DataType`.
        shape: The shape.
        """

    def Glu(self, inputs: Names = None, outputs: Names | int = None, *, dim: int | None = -1, **options: Any) -> BlobReference:
        """The gated linear unit. Cuts `X` into two halves along `dim`, and multiplies the first by the sigmoid of the
        second.

        Glu(X, dim=-1) -> Y

        X: Its size along `dim` is even.
        Y: Half the size of `X` along `dim`.
        dim: The axis to cut.
        """

    def GluGradient(self, inputs: Names = None, outputs: Names | int = None, *, dim: int | None = -1, **options: Any) -> BlobReference:
        """The gradient of Glu.

        GluGradient(X, dY, dim=-1) -> dX

        X: Glu's input.
        dY: Gradient of the output.
        dX: Gradient of the input.
        dim: The axis to cut.
        """

    def HardSigmoid(self, inputs: Names = None, outputs: Names | int = None, *, alpha: float | None = 0.2, beta: float | None = 0.5, **options: Any) -> BlobReference:
        """A straight line, held between 0 and 1. The slope at either end is 0.

        HardSigmoid(X, alpha=0.2, beta=0.5) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        alpha: Slope of the line.
        beta: Value at zero.
        """

    def HardSwish(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Zero up to -3, `X` from 3 on, and the parabola `X * (X + 3) / 6` between. The slope is 0 at -3 and 1 at 3.

        HardSwish(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Hardmax(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, **options: Any) -> BlobReference:
        """Marks the first of each row's largest values with 1, and all others with 0. A row is all the axes from
        `axis` on. The slope is 0 everywhere.

        Hardmax(X, axis=1) -> Y

        X: Scores.
        Y: Same shape and type as `X`.
        axis: First axis of a row. A vector is one row.
        """

    def Hardshrink(self, inputs: Names = None, outputs: Names | int = None, *, lambd: float | None = 0.5, **options: Any) -> BlobReference:
        """Sets values within `lambd` of zero to zero. The slope at either threshold is 0.

        Hardshrink(X, lambd=0.5) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        lambd: The threshold. (lambd >= 0)
        """

    def InstanceNorm(self, inputs: Names = None, outputs: Names | int = None, *, epsilon: float | None = 1e-05, order: str | None = 'NCHW', **options: Any) -> Any:
        """`(X - mean) / sqrt(variance + epsilon) * scale + bias`, with the statistics of each channel of each image.

        InstanceNorm(X, scale, bias, epsilon=1e-05, order='NCHW') -> Y, [mean], [inv_std]

        X: Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order.
        scale: One factor for each channel.
        bias: One offset for each channel.
        Y: Same shape and type as `X`.
        [mean]: The means, of shape (N, C); float32 for 16-bit data.
        [inv_std]: `1 / sqrt(variance + epsilon)`, likewise.
        epsilon: Added to the variance. (epsilon >= 0)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def InstanceNormGradient(self, inputs: Names = None, outputs: Names | int = None, *, epsilon: float | None = 1e-05, order: str | None = 'NCHW', **options: Any) -> Any:
        """The gradient of InstanceNorm.

        InstanceNormGradient(X, scale, bias, dY, [mean], [inv_std], epsilon=1e-05, order='NCHW') -> dX, dscale,
        dbias

        X: InstanceNorm's input.
        scale: Its factors.
        bias: Not read.
        dY: Gradient of the output.
        [mean]: Not read.
        [inv_std]: Not read.
        dX: Gradient of the input.
        dscale: Gradient of the factors.
        dbias: Gradient of the offsets.
        epsilon: Added to the variance. (epsilon >= 0)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def InstanceNormGradientGradient(self, inputs: Names = None, outputs: Names | int = None, *, epsilon: float | None = 1e-05, order: str | None = 'NCHW', **options: Any) -> Any:
        """The gradient of InstanceNormGradient.

        InstanceNormGradientGradient(X, dY, ddX, [gamma], [ddgamma], [ddbeta], epsilon=1e-05, order='NCHW') -> dX,
        ddY, [dgamma]

        X: InstanceNorm's input.
        dY: Gradient of its output.
        ddX: Gradient of dX.
        [gamma]: Its factors.
        [ddgamma]: Gradient of the factors' gradient.
        [ddbeta]: Gradient of the offsets' gradient.
        dX: Gradient of X.
        ddY: Gradient of dY.
        [dgamma]: Gradient of the factors.
        epsilon: Added to the variance. (epsilon >= 0)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def Iter(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Adds one to an iteration counter. With no input the output's blob is the counter, and starts at 0.

        Iter([iter]) -> next

        [iter]: One integer.
        next: The counter plus one, as int64.
        """

    def LE(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Whether A is at most B, element by element. They broadcast as in NumPy.

        LE(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: Left side.
        B: Right side.
        C: A tensor of bool; false where either side is NaN.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def LRN(self, inputs: Names = None, outputs: Names | int = None, *, size: int, alpha: float | None = 0.0, beta: float | None = 0.0, bias: float | None = 1.0, order: str | None = 'NCHW', **options: Any) -> Any:
        """Local response normalisation: `X * scale ** -beta`, where `scale` is `bias` plus `alpha / size` times the
        sum of squares over the `size` channels around each element.

        LRN(X, size, alpha=0.0, beta=0.0, bias=1.0, order='NCHW') -> Y, [scale]

        X: Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order.
        Y: Same shape and type as `X`.
        [scale]: The scale of each element.
        size: How many channels are summed; an odd number. (size > 0)
        alpha: The weight of the mean square.
        beta: The exponent.
        bias: The scale of zeros.
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def LRNGradient(self, inputs: Names = None, outputs: Names | int = None, *, size: int, alpha: float | None = 0.0, beta: float | None = 0.0, bias: float | None = 1.0, order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """The gradient of LRN.

        LRNGradient(X, Y, dY, size, alpha=0.0, beta=0.0, bias=1.0, order='NCHW') -> dX

        X: LRN's input.
        Y: Gives the output's shape.
        dY: Gradient of the output.
        dX: Gradient of the input.
        size: How many channels are summed; an odd number. (size > 0)
        alpha: The weight of the mean square.
        beta: The exponent.
        bias: The scale of zeros.
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def LT(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Whether A is less than B, element by element. They broadcast as in NumPy.

        LT(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: Left side.
        B: Right side.
        C: A tensor of bool; false where either side is NaN.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def LabelCrossEntropy(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The negative logarithm of each row's probability at its label. A probability counts as at least 1e-20.

        LabelCrossEntropy(X, label) -> Y

        X: Probabilities, with a row for each example.
        label: Each row's class, of shape (N,) or (N, 1).
        Y: The loss of each row.
        """

    def LabelCrossEntropyGradient(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The gradient of LabelCrossEntropy.

        LabelCrossEntropyGradient(X, label, dY) -> dX

        X: The probabilities.
        label: The labels.
        dY: Gradient of the losses.
        dX: Gradient of the probabilities.
        """

    def LayerNorm(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, epsilon: float | None = 1e-05, elementwise_affine: bool | int | None = None, **options: Any) -> Any:
        """`(X - mean) / sqrt(variance + epsilon) * gamma + beta` for each row. A row is all the axes from `axis` on.

        LayerNorm(X, [gamma], [beta], axis=1, epsilon=1e-05, elementwise_affine=None) -> Y, [mean], [std]

        X: Tensor of any shape.
        [gamma]: Factors, in the shape of a row.
        [beta]: Offsets, in the shape of a row.
        Y: Same shape and type as `X`.
        [mean]: Each row's mean, with a last axis of size 1; float32 for 16-bit data.
        [std]: Each row's `sqrt(variance + epsilon)`, likewise.
        axis: First axis of a row.
        epsilon: Added to the variance. (epsilon >= 0)
        elementwise_affine: If given, it must tell whether there is a `gamma`.
        """

    def LayerNormGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, epsilon: float | None = 1e-05, elementwise_affine: bool | int | None = None, **options: Any) -> Any:
        """The gradient of LayerNorm.

        LayerNormGradient(dY, Y, mean, std, X, [gamma], axis=1, epsilon=1e-05, elementwise_affine=None) -> dX,
        [dgamma], [dbeta]

        dY: Gradient of the output.
        Y: Not read.
        mean: Not read.
        std: Not read.
        X: LayerNorm's input.
        [gamma]: Its factors.
        dX: Gradient of the input.
        [dgamma]: Gradient of the factors.
        [dbeta]: Gradient of the offsets.
        axis: First axis of a row.
        epsilon: Added to the variance. (epsilon >= 0)
        elementwise_affine: If given, it must tell whether there is a `gamma`.
        """

    def LayerNormGradientGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, epsilon: float | None = 1e-05, elementwise_affine: bool | int | None = None, **options: Any) -> Any:
        """The gradient of LayerNormGradient.

        LayerNormGradientGradient(X, dY, ddX, [gamma], [ddgamma], [ddbeta], axis=1, epsilon=1e-05,
        elementwise_affine=None) -> dX, ddY, [dgamma]

        X: LayerNorm's input.
        dY: Gradient of its output.
        ddX: Gradient of dX.
        [gamma]: Its factors.
        [ddgamma]: Gradient of the factors' gradient.
        [ddbeta]: Gradient of the offsets' gradient.
        dX: Gradient of X.
        ddY: Gradient of dY.
        [dgamma]: Gradient of the factors.
        axis: First axis of a row.
        epsilon: Added to the variance. (epsilon >= 0)
        elementwise_affine: If given, it must tell whether there is a `gamma`.
        """

    def LeakyRelu(self, inputs: Names = None, outputs: Names | int = None, *, alpha: float | None = 0.01, **options: Any) -> BlobReference:
        """Keeps non-negative values and scales negative ones by `alpha`. The slope at zero is 1.

        LeakyRelu(X, alpha=0.01) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        alpha: Slope for negative inputs.
        """

    def LearningRate(self, inputs: Names = None, outputs: Names | int = None, *, base_lr: float, policy: str | None = 'fixed', stepsize: int | None = None, gamma: float | None = None, power: float | None = None, max_iter: int | None = None, **options: Any) -> BlobReference:
        """`base_lr` times a factor for iteration i. fixed: 1. step: gamma ** floor(i / stepsize). exp: gamma ** i.
        inv: (1 + gamma * i) ** -power. poly: (1 - i / max_iter) ** power, and 0 after max_iter.

        LearningRate(iter, base_lr, policy='fixed', stepsize=None, gamma=None, power=None, max_iter=None) -> lr

        iter: One int64.
        lr: A float32 scalar.
        base_lr: The rate at iteration 0; negative where the update adds the gradient.
        policy: How the rate decays. (one of fixed, step, exp, inv, poly)
        stepsize: For step. (stepsize > 0)
        gamma: For step, exp and inv. (gamma > 0)
        power: For inv and poly. (power > 0)
        max_iter: For poly. (max_iter > 0)
        """

    def Load(self, inputs: Names = None, outputs: Names | int = None, *, db: str | None = '', dbs: Iterable[str] | str | None = [], db_type: str | None = None, absolute_path: bool | int | None = False, load_all: bool | int | None = False, allow_incomplete: bool | int | None = False, source_blob_names: Iterable[str] | str | None = [], strip_prefix: str | None = '', add_prefix: str | None = '', **options: Any) -> Any:
        """Reads blobs from a file onto the operator's device. If anything is missing or damaged, no blob changes.

        Load(db='', dbs=[], db_type=None, absolute_path=False, load_all=False, allow_incomplete=False,
        source_blob_names=[], strip_prefix='', add_prefix='') -> [Y...]

        [Y...]: The blobs to load.
        db: The file's name.
        dbs: Several files' names, in place of `db`.
        db_type: The format. By default safetensors if the file's name ends in `.safetensors`, else minidb. (one of
        minidb, safetensors, lmdb)
        absolute_path: Whether to leave out the workspace's root folder.
        load_all: Whether to load every stored blob, not only the outputs.
        allow_incomplete: Whether to pass over outputs that the file lacks.
        source_blob_names: The stored name of each output.
        strip_prefix: Drops this text and all before it from each stored name.
        add_prefix: Is then put before each stored name.
        """

    def Log(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The natural logarithm; minus infinity at zero, and NaN below it.

        Log(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Log1p(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The natural logarithm of `1 + X`.

        Log1p(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def LogSigmoid(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The logarithm of Sigmoid, `-log(1 + exp(-X))`.

        LogSigmoid(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def LogSoftmax(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, **options: Any) -> BlobReference:
        """The logarithm of Softmax, exact also where that rounds to 0 or 1. A row is all the axes from `axis` on.

        LogSoftmax(X, axis=1) -> Y

        X: Scores.
        Y: Same shape and type as `X`.
        axis: First axis of a row. A vector is one row.
        """

    def MSRAFill(self, inputs: Names = None, outputs: Names | int = None, *, shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Draws float32 weights from a normal distribution with mean 0 and standard deviation sqrt(2 / fan_out), where
        fan_out is the size of all axes but the second.

        MSRAFill([Like], shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The weights.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def MatMul(self, inputs: Names = None, outputs: Names | int = None, *, trans_a: bool | int | None = False, trans_b: bool | int | None = False, axis_a: int | None = 1, axis_b: int | None = 1, **options: Any) -> BlobReference:
        """The product of two matrices. An input with more axes is made a matrix as by Flatten.

        MatMul(A, B, [Like], trans_a=False, trans_b=False, axis_a=1, axis_b=1) -> Y

        A: First factor.
        B: Second factor.
        [Like]: The product takes its shape.
        Y: The product.
        trans_a: Whether to transpose A first.
        trans_b: Whether to transpose B first.
        axis_a: First axis of A's rows.
        axis_b: First axis of B's rows.
        """

    def MatMulGradient(self, inputs: Names = None, outputs: Names | int = None, *, trans_a: bool | int | None = False, trans_b: bool | int | None = False, axis_a: int | None = 1, axis_b: int | None = 1, factors: str | None = 'AB', reshaped: bool | int | None = False, **options: Any) -> Any:
        """The gradient of MatMul.

        MatMulGradient(A, B, dY, trans_a=False, trans_b=False, axis_a=1, axis_b=1, factors='AB', reshaped=False) ->
        first, [second]

        A: First factor.
        B: Second factor.
        dY: Gradient of the product.
        first: Gradient of the first factor that `factors` names.
        [second]: Gradient of the second.
        trans_a: Whether to transpose A first.
        trans_b: Whether to transpose B first.
        axis_a: First axis of A's rows.
        axis_b: First axis of B's rows.
        factors: The factors whose gradients are given. (one of AB, A, B)
        reshaped: Whether the product took its shape from a third input.
        """

    def Max(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The largest of several tensors at each place. They broadcast as in NumPy. At a tie the first takes the
        gradient.

        Max(X...) -> Y

        X...: The candidates.
        Y: The largest values; NaN where any input is.
        """

    def MaxPool(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, **options: Any) -> BlobReference:
        """The largest element of each window, or NaN if it holds one; the padding never wins. In a tie the gradient
        goes to the first element in row-major order. A spatial axis of size n becomes `floor((n + before + after -
        kernel) / stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has
        other rules.

        MaxPool(X, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', global_pooling=False)
        -> Y

        X: Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order.
        Y: One value for each window of each channel.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        """

    def MaxPool1D(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, **options: Any) -> BlobReference:
        """MaxPool, on images of 1 spatial axis. A spatial axis of size n becomes `floor((n + before + after - kernel)
        / stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has other rules.

        MaxPool1D(X, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', global_pooling=False)
        -> Y

        X: The images.
        Y: One value for each window of each channel.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        """

    def MaxPool2D(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, **options: Any) -> BlobReference:
        """MaxPool, on images of 2 spatial axes. A spatial axis of size n becomes `floor((n + before + after - kernel)
        / stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has other rules.

        MaxPool2D(X, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', global_pooling=False)
        -> Y

        X: The images.
        Y: One value for each window of each channel.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        """

    def MaxPool3D(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, **options: Any) -> BlobReference:
        """MaxPool, on images of 3 spatial axes. A spatial axis of size n becomes `floor((n + before + after - kernel)
        / stride) + 1`, with the pads before and after it, or 1 with `global_pooling`; `legacy_pad` has other rules.

        MaxPool3D(X, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None, strides=None,
        stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None, pad=None,
        pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW', global_pooling=False)
        -> Y

        X: The images.
        Y: One value for each window of each channel.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        """

    def MaxPoolGradient(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, **options: Any) -> BlobReference:
        """The gradient of MaxPool.

        MaxPoolGradient(X, Y, dY, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None,
        strides=None, stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None,
        pad=None, pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW',
        global_pooling=False) -> dX

        X: MaxPool's input.
        Y: MaxPool's output.
        dY: Gradient of the output.
        dX: Gradient of the input.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        """

    def MaxPoolGradientGradient(self, inputs: Names = None, outputs: Names | int = None, *, kernel: int | None = None, kernels: Iterable[int] | int | None = None, kernel_h: int | None = None, kernel_w: int | None = None, stride: int | None = None, strides: Iterable[int] | int | None = None, stride_h: int | None = None, stride_w: int | None = None, dilation: int | None = None, dilations: Iterable[int] | int | None = None, dilation_h: int | None = None, dilation_w: int | None = None, pad: int | None = None, pads: Iterable[int] | int | None = None, pad_t: int | None = None, pad_l: int | None = None, pad_b: int | None = None, pad_r: int | None = None, legacy_pad: int | None = 0, order: str | None = 'NCHW', global_pooling: bool | int | None = False, **options: Any) -> BlobReference:
        """The gradient of MaxPoolGradient. It picks the element of `ddX` at each window's maximum.

        MaxPoolGradientGradient(X, Y, ddX, kernel=None, kernels=None, kernel_h=None, kernel_w=None, stride=None,
        strides=None, stride_h=None, stride_w=None, dilation=None, dilations=None, dilation_h=None, dilation_w=None,
        pad=None, pads=None, pad_t=None, pad_l=None, pad_b=None, pad_r=None, legacy_pad=0, order='NCHW',
        global_pooling=False) -> ddY

        X: MaxPool's input.
        Y: MaxPool's output.
        ddX: Gradient of `dX`.
        ddY: Gradient of `dY`.
        kernel: The window's size on every spatial axis.
        kernels: The kernel of each spatial axis.
        kernel_h: The kernel down a 2-D image.
        kernel_w: The kernel across a 2-D image.
        stride: The step between windows on every spatial axis; 1 by default.
        strides: The stride of each spatial axis.
        stride_h: The stride down a 2-D image.
        stride_w: The stride across a 2-D image.
        dilation: The step between the elements of a window on every spatial axis; it must be 1.
        dilations: The dilation of each spatial axis.
        dilation_h: The dilation down a 2-D image.
        dilation_w: The dilation across a 2-D image.
        pad: The padding at both ends of every spatial axis; 0 by default.
        pads: The padding before each spatial axis, then that after each.
        pad_t: The padding above a 2-D image.
        pad_l: The padding to its left.
        pad_b: The padding below it.
        pad_r: The padding to its right.
        legacy_pad: 0: pad as given. 1: no padding. 2: pad so that there are ceil(size / stride) outputs, with any
        odd element at the end. 3: pad as given, and round the number of outputs up, as Caffe's pooling does. (one
        of 0, 1, 2, 3)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        global_pooling: Whether the window is the whole image.
        """

    def Maxout(self, inputs: Names = None, outputs: Names | int = None, *, pool_size: int | None = 2, axis: int | None = 1, **options: Any) -> BlobReference:
        """The largest of every `pool_size` neighbours along `axis`. At a tie, the first of the largest gets the whole
        gradient.

        Maxout(X, pool_size=2, axis=1) -> Y

        X: Its size along `axis` is a multiple of `pool_size`.
        Y: `pool_size` times smaller than `X` along `axis`.
        pool_size: How many neighbours compete. (pool_size > 0)
        axis: The axis to pool along. For a vector the default means its only axis.
        """

    def MaxoutGradient(self, inputs: Names = None, outputs: Names | int = None, *, pool_size: int | None = 2, axis: int | None = 1, **options: Any) -> BlobReference:
        """The gradient of Maxout.

        MaxoutGradient(X, dY, pool_size=2, axis=1) -> dX

        X: Maxout's input.
        dY: Gradient of the output.
        dX: Gradient of the input.
        pool_size: How many neighbours compete. (pool_size > 0)
        axis: The axis to pool along. For a vector the default means its only axis.
        """

    def MaxoutGradientGradient(self, inputs: Names = None, outputs: Names | int = None, *, pool_size: int | None = 2, axis: int | None = 1, **options: Any) -> BlobReference:
        """The gradient of MaxoutGradient by `dY`. That by `X` is zero.

        MaxoutGradientGradient(X, ddX, pool_size=2, axis=1) -> ddY

        X: Maxout's input.
        ddX: Gradient of `dX`.
        ddY: Gradient of `dY`.
        pool_size: How many neighbours compete. (pool_size > 0)
        axis: The axis to pool along. For a vector the default means its only axis.
        """

    def Min(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The smallest of several tensors at each place. They broadcast as in NumPy. At a tie the first takes the
        gradient.

        Min(X...) -> Y

        X...: The candidates.
        Y: The smallest values; NaN where any input is.
        """

    def Mish(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """`X * tanh(softplus(X))`.

        Mish(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def MomentumSGDUpdate(self, inputs: Names = None, outputs: Names | int = None, *, momentum: float | None = 0.0, nesterov: bool | int | None = False, **options: Any) -> Any:
        """One step of gradient descent with momentum. The rate is positive, and is part of the momentum.

        MomentumSGDUpdate(grad, moment, lr, param, momentum=0.0, nesterov=False) -> step, new_moment, new_param

        grad: The gradient.
        moment: The last step.
        lr: The learning rate.
        param: The parameter.
        step: What is taken off the parameter.
        new_moment: The new momentum.
        new_param: The new parameter.
        momentum: How much of the last step is kept.
        nesterov: Whether to look one step ahead.
        """

    def Mul(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Multiplies two tensors element by element. They broadcast as in NumPy.

        Mul(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: First factor.
        B: Second factor.
        C: The product.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def NCHW2NHWC(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Moves the channels from axis 1 to the end.

        NCHW2NHWC(X) -> Y

        X: Has three axes or more.
        Y: The same with channels last.
        """

    def NE(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Whether A is different from B, element by element. They broadcast as in NumPy.

        NE(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: Left side.
        B: Right side.
        C: A tensor of bool; true where either side is NaN.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def NHWC2NCHW(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Moves the channels from the end to axis 1.

        NHWC2NCHW(X) -> Y

        X: Has three axes or more.
        Y: The same with channels on axis 1.
        """

    def Negative(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Changes the sign.

        Negative(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Not(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Swaps true and false.

        Not(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Or(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Whether either tensor is true, element by element. They broadcast as in NumPy.

        Or(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: First condition.
        B: Second condition.
        C: A tensor of bool.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def PRelu(self, inputs: Names = None, outputs: Names | int = None, *, order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Keeps non-negative values and scales negative ones by a learned slope. The slope at zero is 1.

        PRelu(X, Slope, order='NCHW') -> Y

        X: Tensor of any shape.
        Slope: One element, or the shape `X.shape[1:1+Slope.ndim]`; in NHWC order, that of X's last axes.
        Y: Same shape and type as `X`.
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def PickLabel(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Each row's element at its label.

        PickLabel(X, label) -> Y

        X: Has a row for each example.
        label: Each row's class, of shape (N,) or (N, 1).
        Y: One value for each row.
        """

    def PickLabelGradient(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The gradient of PickLabel.

        PickLabelGradient(X, label, dY) -> dX

        X: Only its shape matters.
        label: The labels.
        dY: Gradient of the picked values.
        dX: Gradient of the rows.
        """

    def Pow(self, inputs: Names = None, outputs: Names | int = None, *, exponent: float | None = None, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Raises to a power, given as a second input or as `exponent`. Two inputs broadcast as in NumPy.

        Pow(X, [E], exponent=None, broadcast=False, axis=-1, axis_str='', order='NCHW') -> Y

        X: The base.
        [E]: The exponents.
        Y: The power.
        exponent: The exponent, if there is no second input.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def Print(self, inputs: Names = None, outputs: Names | int = None, *, to_file: bool | int | None = False, limit: int | None = 0, every_n: int | None = 1, **options: Any) -> Any:
        """Writes a line with a tensor's name, type, shape and first elements to standard error.

        Print(X, to_file=False, limit=0, every_n=1) -> nothing

        X: Tensor of any shape.
        to_file: Whether to append to `<blob>.log` in the workspace's root folder instead.
        limit: How many elements to show; 0 means 1000. (limit >= 0)
        every_n: Prints on the first run, and on every n-th after that. (every_n > 0)
        """

    def PythonGradient(self, inputs: Names = None, outputs: Names | int = None, *, token: str, grad_output_indices: Iterable[int] | int | None = None, grad_input_indices: Iterable[int] | int | None = None, **options: Any) -> Any:
        """Calls the `grad_f` that was given to `net.Python`.

        PythonGradient([inputs...], token, grad_output_indices=None, grad_input_indices=None) -> [outputs...]

        [inputs...]: The forward inputs, the outputs, then the outputs' gradients.
        [outputs...]: The gradients of the forward inputs.
        token: Stands for the function. `net.Python` sets it.
        grad_output_indices: The outputs whose gradients `grad_f` gets; by default all.
        grad_input_indices: The inputs whose gradients `grad_f` gives; by default all.
        """

    def RMSNorm(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, eps: float | None = 0.0, **options: Any) -> Any:
        """`X / sqrt(mean(X**2) + eps) * gamma + beta` for each row. A row is all the axes from `axis` on.

        RMSNorm(X, [gamma], [beta], axis=1, eps=0.0) -> Y, [rrms]

        X: Tensor of any shape.
        [gamma]: Factors, in the shape of a row.
        [beta]: Offsets, in the shape of a row.
        Y: Same shape and type as `X`.
        [rrms]: Each row's `1 / sqrt(mean(X**2) + eps)`; float32 for 16-bit data.
        axis: First axis of a row.
        eps: Added to the mean square. (eps >= 0)
        """

    def RMSNormGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, eps: float | None = 0.0, **options: Any) -> Any:
        """The gradient of RMSNorm.

        RMSNormGradient(dY, X, [gamma], [rrms], axis=1, eps=0.0) -> dX, [dgamma], [dbeta]

        dY: Gradient of the output.
        X: RMSNorm's input.
        [gamma]: Its factors.
        [rrms]: Not read.
        dX: Gradient of the input.
        [dgamma]: Gradient of the factors.
        [dbeta]: Gradient of the offsets.
        axis: First axis of a row.
        eps: Added to the mean square. (eps >= 0)
        """

    def RMSNormGradientGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, eps: float | None = 0.0, **options: Any) -> Any:
        """The gradient of RMSNormGradient.

        RMSNormGradientGradient(X, dY, ddX, [gamma], [ddgamma], [ddbeta], axis=1, eps=0.0) -> dX, ddY, [dgamma]

        X: RMSNorm's input.
        dY: Gradient of its output.
        ddX: Gradient of dX.
        [gamma]: Its factors.
        [ddgamma]: Gradient of the factors' gradient.
        [ddbeta]: Gradient of the offsets' gradient.
        dX: Gradient of X.
        ddY: Gradient of dY.
        [dgamma]: Gradient of the factors.
        axis: First axis of a row.
        eps: Added to the mean square. (eps >= 0)
        """

    def Range(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Evenly spaced numbers, as NumPy's `arange` gives them. A lone input is the stop, and the start is then 0.

        Range(start, [stop], [step]) -> Y

        start: The first number.
        [stop]: The bound, which is never reached.
        [step]: The spacing; 1 by default.
        Y: A vector of the inputs' type.
        """

    def Reciprocal(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """One over each value.

        Reciprocal(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def ReduceBackMax(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The largest value over the last axes; NaN if one is NaN, and the type's lowest value if there are none.

        ReduceBackMax(X, [lengths], num_reduce_dim=1) -> Y

        X: Tensor of any shape.
        [lengths]: For each element of Y, how many of its terms count, from the first on.
        Y: X's other axes.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceBackMaxGradient(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The gradient of ReduceBackMax. Each element that equals the output gets all of it.

        ReduceBackMaxGradient(dY, X, Y, [lengths], num_reduce_dim=1) -> dX

        dY: Gradient of the output.
        X: ReduceBackMax's input.
        Y: Its output.
        [lengths]: ReduceBackMax's lengths.
        dX: Gradient of the input.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceBackMean(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The mean over the last axes; 0 if there are no elements.

        ReduceBackMean(X, [lengths], num_reduce_dim=1) -> Y

        X: Tensor of any shape.
        [lengths]: For each element of Y, how many of its terms count, from the first on.
        Y: X's other axes.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceBackMeanGradient(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The gradient of ReduceBackMean.

        ReduceBackMeanGradient(dY, X, [lengths], num_reduce_dim=1) -> dX

        dY: Gradient of the output.
        X: Gives the shape.
        [lengths]: ReduceBackMean's lengths.
        dX: Gradient of the input.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceBackSum(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The sum over the last axes.

        ReduceBackSum(X, [lengths], num_reduce_dim=1) -> Y

        X: Tensor of any shape.
        [lengths]: For each element of Y, how many of its terms count, from the first on.
        Y: X's other axes.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceBackSumGradient(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The gradient of ReduceBackSum.

        ReduceBackSumGradient(dY, X, [lengths], num_reduce_dim=1) -> dX

        dY: Gradient of the output.
        X: Gives the shape.
        [lengths]: ReduceBackSum's lengths.
        dX: Gradient of the input.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceFrontMax(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The largest value over the first axes; NaN if one is NaN, and the type's lowest value if there are none.

        ReduceFrontMax(X, [lengths], num_reduce_dim=1) -> Y

        X: Tensor of any shape.
        [lengths]: For each element of Y, how many of its terms count, from the first on.
        Y: X's other axes.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceFrontMaxGradient(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The gradient of ReduceFrontMax. Each element that equals the output gets all of it.

        ReduceFrontMaxGradient(dY, X, Y, [lengths], num_reduce_dim=1) -> dX

        dY: Gradient of the output.
        X: ReduceFrontMax's input.
        Y: Its output.
        [lengths]: ReduceFrontMax's lengths.
        dX: Gradient of the input.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceFrontMean(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The mean over the first axes; 0 if there are no elements.

        ReduceFrontMean(X, [lengths], num_reduce_dim=1) -> Y

        X: Tensor of any shape.
        [lengths]: For each element of Y, how many of its terms count, from the first on.
        Y: X's other axes.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceFrontMeanGradient(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The gradient of ReduceFrontMean.

        ReduceFrontMeanGradient(dY, X, [lengths], num_reduce_dim=1) -> dX

        dY: Gradient of the output.
        X: Gives the shape.
        [lengths]: ReduceFrontMean's lengths.
        dX: Gradient of the input.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceFrontSum(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The sum over the first axes.

        ReduceFrontSum(X, [lengths], num_reduce_dim=1) -> Y

        X: Tensor of any shape.
        [lengths]: For each element of Y, how many of its terms count, from the first on.
        Y: X's other axes.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceFrontSumGradient(self, inputs: Names = None, outputs: Names | int = None, *, num_reduce_dim: int | None = 1, **options: Any) -> BlobReference:
        """The gradient of ReduceFrontSum.

        ReduceFrontSumGradient(dY, X, [lengths], num_reduce_dim=1) -> dX

        dY: Gradient of the output.
        X: Gives the shape.
        [lengths]: ReduceFrontSum's lengths.
        dX: Gradient of the input.
        num_reduce_dim: How many axes to reduce. (num_reduce_dim >= 0)
        """

    def ReduceL1(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], keepdims: bool | int | None = True, **options: Any) -> BlobReference:
        """The sum of absolute values along some axes. The slope at zero is 0.

        ReduceL1(X, axes=[], keepdims=True) -> Y

        X: Tensor of any shape.
        Y: X's shape, with the reduced axes of size 1 or gone.
        axes: The axes to reduce; all if none are given.
        keepdims: Whether the reduced axes stay, with size 1.
        """

    def ReduceL2(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], keepdims: bool | int | None = True, **options: Any) -> BlobReference:
        """The root of the sum of squares along some axes. Where that is zero, the slope is 0.

        ReduceL2(X, axes=[], keepdims=True) -> Y

        X: Tensor of any shape.
        Y: X's shape, with the reduced axes of size 1 or gone.
        axes: The axes to reduce; all if none are given.
        keepdims: Whether the reduced axes stay, with size 1.
        """

    def ReduceL2Gradient(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], keepdims: bool | int | None = True, **options: Any) -> BlobReference:
        """The gradient of ReduceL2.

        ReduceL2Gradient(dY, X, Y, axes=[], keepdims=True) -> dX

        dY: Gradient of the output.
        X: ReduceL2's input.
        Y: ReduceL2's output.
        dX: Gradient of the input.
        axes: The axes to reduce; all if none are given.
        keepdims: Whether the reduced axes stay, with size 1.
        """

    def ReduceMax(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], keepdims: bool | int | None = True, **options: Any) -> BlobReference:
        """The largest value along some axes; NaN if one is NaN, and the type's lowest value if there are none.

        ReduceMax(X, axes=[], keepdims=True) -> Y

        X: Tensor of any shape.
        Y: X's shape, with the reduced axes of size 1 or gone.
        axes: The axes to reduce; all if none are given.
        keepdims: Whether the reduced axes stay, with size 1.
        """

    def ReduceMaxGradient(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], keepdims: bool | int | None = True, **options: Any) -> BlobReference:
        """The gradient of ReduceMax. Each element that equals the output gets all of it.

        ReduceMaxGradient(dY, X, Y, axes=[], keepdims=True) -> dX

        dY: Gradient of the output.
        X: ReduceMax's input.
        Y: ReduceMax's output.
        dX: Gradient of the input.
        axes: The axes to reduce; all if none are given.
        keepdims: Whether the reduced axes stay, with size 1.
        """

    def ReduceMean(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], keepdims: bool | int | None = True, **options: Any) -> BlobReference:
        """The mean along some axes; 0 if there are no elements.

        ReduceMean(X, axes=[], keepdims=True) -> Y

        X: Tensor of any shape.
        Y: X's shape, with the reduced axes of size 1 or gone.
        axes: The axes to reduce; all if none are given.
        keepdims: Whether the reduced axes stay, with size 1.
        """

    def ReduceMin(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], keepdims: bool | int | None = True, **options: Any) -> BlobReference:
        """The smallest value along some axes; NaN if one is NaN, and the type's highest value if there are none.

        ReduceMin(X, axes=[], keepdims=True) -> Y

        X: Tensor of any shape.
        Y: X's shape, with the reduced axes of size 1 or gone.
        axes: The axes to reduce; all if none are given.
        keepdims: Whether the reduced axes stay, with size 1.
        """

    def ReduceMinGradient(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], keepdims: bool | int | None = True, **options: Any) -> BlobReference:
        """The gradient of ReduceMin. Each element that equals the output gets all of it.

        ReduceMinGradient(dY, X, Y, axes=[], keepdims=True) -> dX

        dY: Gradient of the output.
        X: ReduceMin's input.
        Y: ReduceMin's output.
        dX: Gradient of the input.
        axes: The axes to reduce; all if none are given.
        keepdims: Whether the reduced axes stay, with size 1.
        """

    def ReduceSum(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], keepdims: bool | int | None = True, **options: Any) -> BlobReference:
        """Adds up along some axes.

        ReduceSum(X, axes=[], keepdims=True) -> Y

        X: Tensor of any shape.
        Y: X's shape, with the reduced axes of size 1 or gone.
        axes: The axes to reduce; all if none are given.
        keepdims: Whether the reduced axes stay, with size 1.
        """

    def Relu(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Sets negative values to zero. The slope at zero is 0.

        Relu(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Relu6(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Holds values between 0 and 6. The slope at either end is 0.

        Relu6(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def ReluN(self, inputs: Names = None, outputs: Names | int = None, *, n: float | None = 6.0, **options: Any) -> BlobReference:
        """Holds values between 0 and the cap `n`. The slope at either end is 0.

        ReluN(X, n=6.0) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        n: The cap. (n > 0)
        """

    def Reshape(self, inputs: Names = None, outputs: Names | int = None, *, shape: Iterable[int] | int | None = None, allowzero: bool | int | None = False, **options: Any) -> Any:
        """The same elements in another shape. One size may be -1, to be worked out; a 0 keeps the input's size on that
        axis.

        Reshape(X, [new_shape], shape=None, allowzero=False) -> Y, [old_shape]

        X: Tensor of any shape.
        [new_shape]: The sizes, in place of the argument `shape`.
        Y: The reshaped tensor.
        [old_shape]: X's sizes, as int64.
        shape: The sizes, if there is no second input.
        allowzero: Whether a 0 means an empty axis.
        """

    def Resize(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], mode: str | None = 'nearest', cubic_coeff_a: float | None = -0.75, exclude_outside: bool | int | None = False, coordinate_transformation_mode: str | None = 'half_pixel', nearest_mode: str | None = 'round_prefer_floor', **options: Any) -> BlobReference:
        """Resamples some axes, as ONNX's Resize does. Beyond the edge lies the edge's value. With a factor, an axis of
        size n becomes `floor(n * factor)`.

        Resize(X, target, axes=[], mode='nearest', cubic_coeff_a=-0.75, exclude_outside=False,
        coordinate_transformation_mode='half_pixel', nearest_mode='round_prefer_floor') -> Y

        X: Tensor of any shape.
        target: For each axis, the new size (integers) or the factor (floats).
        Y: The resampled tensor.
        axes: The axes that `target` is for; all if none are given.
        mode: Whether to take the nearest element, or to interpolate among two or four. (one of nearest, linear,
        cubic)
        cubic_coeff_a: The slope of the cubic's weights one element away. (-2 <= cubic_coeff_a <= 0)
        exclude_outside: Whether what lies beyond the edge gets no weight instead.
        coordinate_transformation_mode: Where the output's elements lie in the input. (one of half_pixel,
        half_pixel_symmetric, pytorch_half_pixel, align_corners, asymmetric)
        nearest_mode: How a place between two elements is rounded. (one of round_prefer_floor, round_prefer_ceil,
        floor, ceil)
        """

    def ResizeGradient(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], mode: str | None = 'nearest', cubic_coeff_a: float | None = -0.75, exclude_outside: bool | int | None = False, coordinate_transformation_mode: str | None = 'half_pixel', nearest_mode: str | None = 'round_prefer_floor', **options: Any) -> BlobReference:
        """The gradient of Resize.

        ResizeGradient(dY, X, target, axes=[], mode='nearest', cubic_coeff_a=-0.75, exclude_outside=False,
        coordinate_transformation_mode='half_pixel', nearest_mode='round_prefer_floor') -> dX

        dY: Gradient of the output.
        X: Gives the shape.
        target: Resize's sizes or factors.
        dX: Gradient of the input.
        axes: The axes that `target` is for; all if none are given.
        mode: Whether to take the nearest element, or to interpolate among two or four. (one of nearest, linear,
        cubic)
        cubic_coeff_a: The slope of the cubic's weights one element away. (-2 <= cubic_coeff_a <= 0)
        exclude_outside: Whether what lies beyond the edge gets no weight instead.
        coordinate_transformation_mode: Where the output's elements lie in the input. (one of half_pixel,
        half_pixel_symmetric, pytorch_half_pixel, align_corners, asymmetric)
        nearest_mode: How a place between two elements is rounded. (one of round_prefer_floor, round_prefer_ceil,
        floor, ceil)
        """

    def ResizeLike(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The same elements in the shape of another tensor.

        ResizeLike(X, Like) -> Y

        X: Tensor of any shape.
        Like: Has as many elements; only its shape matters.
        Y: The reshaped tensor.
        """

    def ResizeNearest(self, inputs: Names = None, outputs: Names | int = None, *, height_scale: float | None = 1.0, width_scale: float | None = 1.0, order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Resizes 2-D images. The output's element i along an axis is the input's `floor(i / scale)`. An axis of size
        n becomes `floor(n * scale)`.

        ResizeNearest(X, [scales], height_scale=1.0, width_scale=1.0, order='NCHW') -> Y

        X: Images of shape (N, C, H, W), or (N, H, W, C) in NHWC order.
        [scales]: The height's and the width's, in place of the arguments.
        Y: The resized images.
        height_scale: The factor for the height.
        width_scale: The factor for the width.
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def ResizeNearestGradient(self, inputs: Names = None, outputs: Names | int = None, *, height_scale: float | None = 1.0, width_scale: float | None = 1.0, order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """The gradient of ResizeNearest.

        ResizeNearestGradient(dY, X, [scales], height_scale=1.0, width_scale=1.0, order='NCHW') -> dX

        dY: Gradient of the output.
        X: Gives the shape.
        [scales]: ResizeNearest's scales.
        dX: Gradient of the input.
        height_scale: The factor for the height.
        width_scale: The factor for the width.
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        """

    def Round(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Rounds to the nearest whole number, and a half to the even one. The slope is 0 everywhere.

        Round(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Rsqrt(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """One over the square root; NaN below zero.

        Rsqrt(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Save(self, inputs: Names = None, outputs: Names | int = None, *, db: str, db_type: str | None = None, absolute_path: bool | int | None = False, strip_prefix: str | None = '', blob_name_overrides: Iterable[str] | str | None = [], chunk_size: int | None = 1000000, **options: Any) -> Any:
        """Writes blobs to a file. An earlier file of that name is replaced only once the new one is whole.

        Save(X..., db, db_type=None, absolute_path=False, strip_prefix='', blob_name_overrides=[],
        chunk_size=1000000) -> nothing

        X...: The blobs, of any type and on any device.
        db: The file's name.
        db_type: The format. By default safetensors if the file's name ends in `.safetensors`, else minidb. (one of
        minidb, safetensors, lmdb)
        absolute_path: Whether to leave out the workspace's root folder.
        strip_prefix: Drops this text and all before it from each stored name.
        blob_name_overrides: A name to store each input under.
        chunk_size: Elements in a minidb or lmdb record. 0 is no limit, and -1 the default. (chunk_size >= -1)
        """

    def Scale(self, inputs: Names = None, outputs: Names | int = None, *, scale: float | None = 1.0, **options: Any) -> BlobReference:
        """Multiplies by a constant.

        Scale(X, scale=1.0) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        scale: The factor; a whole number for integer data.
        """

    def ScatterElements(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 0, reduction: str | None = 'none', **options: Any) -> BlobReference:
        """As ScatterND, for the elements that GatherElements would take.

        ScatterElements(X, indices, updates, axis=0, reduction='none') -> Y

        X: Tensor of any shape.
        indices: Places along the axis. It has X's rank, and is no longer than X on the other axes.
        updates: Same shape as `indices`.
        Y: Same shape and type as `X`.
        axis: The axis that the indices run along.
        reduction: Whether the updates replace or add. (one of none, add)
        """

    def ScatterND(self, inputs: Names = None, outputs: Names | int = None, *, reduction: str | None = 'none', **options: Any) -> BlobReference:
        """X with the slices that GatherND would take replaced by `updates`, or added to. Of several that replace one
        slice the last stands, though each gets its gradient.

        ScatterND(X, indices, updates, reduction='none') -> Y

        X: Tensor of any shape.
        indices: Its last axis holds a place on each of X's first axes.
        updates: A slice for each tuple of indices.
        Y: Same shape and type as `X`.
        reduction: Whether the updates replace or add. (one of none, add)
        """

    def Selu(self, inputs: Names = None, outputs: Names | int = None, *, alpha: float | None = 1.6732632423543772, scale: float | None = 1.0507009873554805, **options: Any) -> BlobReference:
        """Elu times `scale`, with defaults that keep a layer's mean at 0 and its variance at 1. The slope at zero is
        `alpha * scale`.

        Selu(X, alpha=1.6732632423543772, scale=1.0507009873554805) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        alpha: Elu's `alpha`.
        scale: Slope for positive inputs. (scale > 0)
        """

    def Shape(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], **options: Any) -> BlobReference:
        """The sizes of a tensor's axes.

        Shape(X, axes=[]) -> shape

        X: Tensor of any shape.
        shape: A vector of int64.
        axes: The axes to list; all if none are given.
        """

    def Shrink(self, inputs: Names = None, outputs: Names | int = None, *, lambd: float | None = 0.5, bias: float | None = 0.0, **options: Any) -> BlobReference:
        """Sets values within `lambd` of zero to zero, and moves the others towards it by `bias`. The slope at either
        threshold is 0.

        Shrink(X, lambd=0.5, bias=0.0) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        lambd: The threshold. (lambd >= 0)
        bias: How far the other values move.
        """

    def Sigmoid(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The logistic function, `1 / (1 + exp(-X))`.

        Sigmoid(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def SigmoidCrossEntropyWithLogits(self, inputs: Names = None, outputs: Names | int = None, *, log_D_trick: bool | int | None = False, unjoined_lr_loss: bool | int | None = False, grad_on_targets: bool | int | None = False, **options: Any) -> BlobReference:
        """The binary cross entropy of `sigmoid(X)` with the targets, averaged over the last axis.

        SigmoidCrossEntropyWithLogits(X, T, log_D_trick=False, unjoined_lr_loss=False, grad_on_targets=False) -> Y

        X: The logits.
        T: Targets between 0 and 1, of the same shape.
        Y: X's shape without its last axis.
        log_D_trick: Whether to use a GAN's `-(2 * T - 1) * log(sigmoid(X))` instead.
        unjoined_lr_loss: Whether to use `(1 - T) * softplus(X) - T * X` instead. (unjoined_lr_loss + log_D_trick <
        2)
        grad_on_targets: Whether the targets get a gradient. An exact gradient implies it.
        """

    def Sign(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """1 above zero and -1 below it; zero and NaN stay. The slope is 0 everywhere.

        Sign(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Sin(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The sine.

        Sin(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Sinh(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The hyperbolic sine.

        Sinh(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Sizes(self, inputs: Names = None, outputs: Names | int = None, *, values: Iterable[str] | str, shape: Iterable[int] | int | None = None, **options: Any) -> BlobReference:
        """Whole numbers worked out from the inputs' shapes while the net is planned, so that they can decide other
        shapes. An expression has at most 200 characters: whole numbers, `+ - * %`, `min`, `max`, `div` (which
        rounds towards zero) and `size(input, axis)`.

        Sizes(X..., values, shape=None) -> Y

        X...: Only their shapes are read.
        Y: A tensor of int64.
        values: An expression for each element.
        shape: The output's shape; a vector if it is not given.
        """

    def Slice(self, inputs: Names = None, outputs: Names | int = None, *, starts: Iterable[int] | int | None = [], ends: Iterable[int] | int | None = [], steps: Iterable[int] | int | None = [], axes: Iterable[int] | int | None = [], as_numpy: bool | int | None = False, **options: Any) -> BlobReference:
        """The elements from `starts` up to, but not including, `ends`. As in Caffe2, a bound of -1 lies after the last
        element, and -2 before it; `as_numpy` gives NumPy's and ONNX's meaning instead.

        Slice(X, [starts], [ends], [steps], starts=[], ends=[], steps=[], axes=[], as_numpy=False) -> Y

        X: Tensor of any shape.
        [starts]: In place of the argument.
        [ends]: In place of the argument.
        [steps]: In place of the argument.
        Y: The part.
        starts: The first place on each axis.
        ends: The place after the last.
        steps: The distances between the elements taken; 1 if none are given.
        axes: The axes that the bounds are for; the first ones if none are given.
        as_numpy: Whether -1 is the last element, steps may be negative, and any bound is allowed.
        """

    def SliceGradient(self, inputs: Names = None, outputs: Names | int = None, *, starts: Iterable[int] | int | None = [], ends: Iterable[int] | int | None = [], steps: Iterable[int] | int | None = [], axes: Iterable[int] | int | None = [], as_numpy: bool | int | None = False, **options: Any) -> BlobReference:
        """The gradient of Slice.

        SliceGradient(X, dY, [starts], [ends], [steps], starts=[], ends=[], steps=[], axes=[], as_numpy=False) -> dX

        X: Gives the shape.
        dY: Gradient of the output.
        [starts]: As in Slice.
        [ends]: As in Slice.
        [steps]: As in Slice.
        dX: Gradient of the input.
        starts: The first place on each axis.
        ends: The place after the last.
        steps: The distances between the elements taken; 1 if none are given.
        axes: The axes that the bounds are for; the first ones if none are given.
        as_numpy: Whether -1 is the last element, steps may be negative, and any bound is allowed.
        """

    def Softmax(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, **options: Any) -> BlobReference:
        """Turns each row into probabilities. A row is all the axes from `axis` on.

        Softmax(X, axis=1) -> Y

        X: Scores.
        Y: Same shape and type as `X`.
        axis: First axis of a row. A vector is one row.
        """

    def SoftmaxWithLoss(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, scale: float | None = 1.0, label_prob: bool | int | None = False, average_by_batch_size: bool | int | None = False, **options: Any) -> Any:
        """Softmax, and the mean cross-entropy of its rows. The loss is worked out from the scores, so it stays exact
        where a probability rounds to zero. An exact gradient reaches soft labels and weights too.

        SoftmaxWithLoss(X, label, [weight], axis=1, scale=1.0, label_prob=False, average_by_batch_size=False) -> P,
        loss

        X: Scores.
        label: Each row's class; or with `label_prob`, probabilities of X's shape.
        [weight]: One for each row. The mean is then weighted, and 0 if they add up to 0.
        P: The probabilities.
        loss: A scalar.
        axis: First axis of a row. A vector is one row.
        scale: Multiplies the loss. (scale >= 0)
        label_prob: Whether each row's label is a distribution over the classes.
        average_by_batch_size: Whether to divide by the number of rows even if there are weights.
        """

    def SoftmaxWithLossGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, scale: float | None = 1.0, label_prob: bool | int | None = False, average_by_batch_size: bool | int | None = False, **options: Any) -> BlobReference:
        """The gradient of SoftmaxWithLoss's loss. Without weights there are four inputs, X, label, P and dloss.

        SoftmaxWithLossGradient(X, label, weight, P, [dloss], axis=1, scale=1.0, label_prob=False,
        average_by_batch_size=False) -> dX

        X: The scores; only their shape matters.
        label: The labels.
        weight: The weights.
        P: The probabilities.
        [dloss]: Gradient of the loss.
        dX: Gradient of the scores.
        axis: First axis of a row. A vector is one row.
        scale: Multiplies the loss. (scale >= 0)
        label_prob: Whether each row's label is a distribution over the classes.
        average_by_batch_size: Whether to divide by the number of rows even if there are weights.
        """

    def SoftmaxWithLossLabelGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, scale: float | None = 1.0, label_prob: bool | int | None = False, average_by_batch_size: bool | int | None = False, **options: Any) -> BlobReference:
        """The gradient of SoftmaxWithLoss's loss by soft labels. It is 0 where a label of 0 masks a score of -inf.

        SoftmaxWithLossLabelGradient(X, label, dloss, [weight], axis=1, scale=1.0, label_prob=False,
        average_by_batch_size=False) -> dlabel

        X: The scores.
        label: The labels.
        dloss: Gradient of the loss.
        [weight]: The weights.
        dlabel: Gradient of the labels.
        axis: First axis of a row. A vector is one row.
        scale: Multiplies the loss. (scale >= 0)
        label_prob: Whether each row's label is a distribution over the classes.
        average_by_batch_size: Whether to divide by the number of rows even if there are weights.
        """

    def SoftmaxWithLossWeightGradient(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = 1, scale: float | None = 1.0, label_prob: bool | int | None = False, average_by_batch_size: bool | int | None = False, **options: Any) -> BlobReference:
        """The gradient of SoftmaxWithLoss's loss by the weights; or, if P is given, that of SoftmaxWithLossGradient's
        output. It is 0 where a weight of 0 masks a row whose loss is not finite.

        SoftmaxWithLossWeightGradient(X, label, dloss, weight, [P], axis=1, scale=1.0, label_prob=False,
        average_by_batch_size=False) -> dweight

        X: The scores; with P, the gradient of that output.
        label: The labels.
        dloss: Gradient of the loss.
        weight: The weights.
        [P]: The probabilities.
        dweight: Gradient of the weights.
        axis: First axis of a row. A vector is one row.
        scale: Multiplies the loss. (scale >= 0)
        label_prob: Whether each row's label is a distribution over the classes.
        average_by_batch_size: Whether to divide by the number of rows even if there are weights.
        """

    def Softplus(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """A smooth Relu, `log(1 + exp(X))`.

        Softplus(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Softshrink(self, inputs: Names = None, outputs: Names | int = None, *, lambd: float | None = 0.5, **options: Any) -> BlobReference:
        """Moves values towards zero by `lambd`, and no further than zero. The slope at either threshold is 0.

        Softshrink(X, lambd=0.5) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        lambd: The threshold. (0 <= lambd < inf)
        """

    def Softsign(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """`X / (1 + abs(X))`, which approaches -1 and 1 more slowly than Tanh. The second derivative at zero is 0.

        Softsign(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def SpatialBN(self, inputs: Names = None, outputs: Names | int = None, *, is_test: bool | int | None = False, epsilon: float | None = 1e-05, momentum: float | None = 0.9, order: str | None = 'NCHW', num_batches: int | None = 1, **options: Any) -> Any:
        """Batch normalisation: `(X - mean) / sqrt(var + epsilon) * scale + bias` for each channel. With `is_test` it
        uses the given statistics, which count as constants, and has one output. Otherwise it uses the batch's, and
        has five.

        SpatialBN(X, scale, bias, mean, var, is_test=False, epsilon=1e-05, momentum=0.9, order='NCHW',
        num_batches=1) -> Y, [new_mean], [new_var], [saved_mean], [saved_inv_std]

        X: Images of shape (N, C, *spatial), or (N, *spatial, C) in NHWC order.
        scale: One factor for each channel.
        bias: One offset for each channel, of the type of `scale`.
        mean: The running mean of each channel.
        var: The running variance of each channel.
        Y: Same shape and type as `X`.
        [new_mean]: The running mean, moved towards the batch's.
        [new_var]: The running variance, moved towards the batch's unbiased one.
        [saved_mean]: The batch's mean; float32 for 16-bit data.
        [saved_inv_std]: `1 / sqrt(variance + epsilon)` of the batch; float32 for 16-bit data.
        is_test: Whether to use the given statistics.
        epsilon: Added to the variance. (epsilon >= 0)
        momentum: How much of the running statistics is kept. (0 <= momentum <= 1)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        num_batches: Statistics are never shared between devices. (one of 1)
        """

    def SpatialBNGradient(self, inputs: Names = None, outputs: Names | int = None, *, is_test: bool | int | None = False, epsilon: float | None = 1e-05, momentum: float | None = 0.9, order: str | None = 'NCHW', num_batches: int | None = 1, **options: Any) -> Any:
        """The gradient of SpatialBN.

        SpatialBNGradient(X, scale, dY, mean, spread, is_test=False, epsilon=1e-05, momentum=0.9, order='NCHW',
        num_batches=1) -> dX, dscale, dbias

        X: SpatialBN's input.
        scale: Its factors.
        dY: Gradient of the output.
        mean: `saved_mean`; with `is_test`, the running mean.
        spread: `saved_inv_std`; with `is_test`, the running variance.
        dX: Gradient of the input.
        dscale: Gradient of the factors.
        dbias: Gradient of the offsets.
        is_test: Whether to use the given statistics.
        epsilon: Added to the variance. (epsilon >= 0)
        momentum: How much of the running statistics is kept. (0 <= momentum <= 1)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        num_batches: Statistics are never shared between devices. (one of 1)
        """

    def SpatialBNGradientGradient(self, inputs: Names = None, outputs: Names | int = None, *, is_test: bool | int | None = False, epsilon: float | None = 1e-05, momentum: float | None = 0.9, order: str | None = 'NCHW', num_batches: int | None = 1, **options: Any) -> Any:
        """The gradient of SpatialBNGradient.

        SpatialBNGradientGradient(X, scale, dY, mean, spread, ddX, ddscale, ddbias, is_test=False, epsilon=1e-05,
        momentum=0.9, order='NCHW', num_batches=1) -> dX, dscale, ddY

        X: SpatialBN's input.
        scale: Its factors.
        dY: Gradient of its output.
        mean: As for SpatialBNGradient.
        spread: As for SpatialBNGradient.
        ddX: Gradient of `dX`.
        ddscale: Gradient of `dscale`.
        ddbias: Gradient of `dbias`.
        dX: Gradient of the input.
        dscale: Gradient of the factors.
        ddY: Gradient of `dY`.
        is_test: Whether to use the given statistics.
        epsilon: Added to the variance. (epsilon >= 0)
        momentum: How much of the running statistics is kept. (0 <= momentum <= 1)
        order: Whether channels are axis 1 (NCHW) or come last. (one of NCHW, NHWC)
        num_batches: Statistics are never shared between devices. (one of 1)
        """

    def Split(self, inputs: Names = None, outputs: Names | int = None, *, axis: int | None = None, order: str | None = 'NCHW', split: Iterable[int] | int | None = [], add_axis: bool | int | None = False, **options: Any) -> Any:
        """Cuts a tensor along an axis, into one part for each output.

        Split(X, [sizes], axis=None, order='NCHW', split=[], add_axis=False) -> Y...

        X: Tensor of any shape.
        [sizes]: The parts' sizes, in place of the argument `split`.
        Y...: The parts.
        axis: The axis; by default the channel axis of `order`, 1 or 3.
        order: Decides the default axis. (one of NCHW, NHWC)
        split: The parts' sizes; equal if none are given.
        add_axis: Whether to drop the axis, on which each part then has size 1.
        """

    def Sqr(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The square.

        Sqr(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Sqrt(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The square root; NaN below zero. The slope at zero is infinite.

        Sqrt(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def SquaredL2Distance(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Half the sum of squared differences, for each index of the first axis.

        SquaredL2Distance(A, B) -> Y

        A: Tensor of any shape.
        B: Same shape as `A`.
        Y: One value for each item.
        """

    def Squareplus(self, inputs: Names = None, outputs: Names | int = None, *, b: float | None = 4.0, **options: Any) -> BlobReference:
        """A smooth Relu without exponentials, `(X + sqrt(X**2 + b)) / 2`. With `b` at 0 it is Relu, with slope 0 at
        zero.

        Squareplus(X, b=4.0) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        b: Four times the square of the value at zero. (0 <= b <= 1e18)
        """

    def Squeeze(self, inputs: Names = None, outputs: Names | int = None, *, dims: Iterable[int] | int, **options: Any) -> BlobReference:
        """Removes axes of size 1.

        Squeeze(X, dims) -> Y

        X: Tensor of any shape.
        Y: The same elements.
        dims: The axes to remove.
        """

    def StopGradient(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Copies a tensor, and lets no gradient through.

        StopGradient(X) -> Y

        X: Tensor of any shape.
        Y: The copy.
        """

    def Sub(self, inputs: Names = None, outputs: Names | int = None, *, broadcast: bool | int | None = False, axis: int | None = -1, axis_str: str | None = '', order: str | None = 'NCHW', **options: Any) -> BlobReference:
        """Subtracts one tensor from another. They broadcast as in NumPy.

        Sub(A, B, broadcast=False, axis=-1, axis_str='', order='NCHW') -> C

        A: What is subtracted from.
        B: What is subtracted.
        C: The difference.
        broadcast: Use Caffe2's older rule: the second input matches a run of the first's axes.
        axis: With `broadcast`, where that run starts; -1 puts it at the end.
        axis_str: With `broadcast`, that axis as a letter of `order`.
        order: The axes' letters. (one of NCHW, NHWC)
        """

    def Sum(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Adds tensors of one shape; ReduceSum adds along axes. A sum of bools is true where any term is.

        Sum(X...) -> Y

        X...: The terms.
        Y: Their sum.
        """

    def SumElements(self, inputs: Names = None, outputs: Names | int = None, *, average: bool | int | None = False, **options: Any) -> BlobReference:
        """The sum or the mean of all elements; 0 if there are none.

        SumElements(X, average=False) -> Y

        X: Tensor of any shape.
        Y: A scalar.
        average: Whether to give the mean.
        """

    def Summarize(self, inputs: Names = None, outputs: Names | int = None, *, to_file: bool | int | None = False, **options: Any) -> Any:
        """The minimum, maximum, mean and standard deviation of a tensor. The variance is the unbiased one.

        Summarize(X, to_file=False) -> [Y]

        X: Tensor with at least one element.
        [Y]: The four numbers; float32 for 16-bit data.
        to_file: Whether to append them to `<blob>.summary` in the workspace's root folder.
        """

    def SwiGlu(self, inputs: Names = None, outputs: Names | int = None, *, alpha: float | None = 1.0, **options: Any) -> BlobReference:
        """The gate of many transformers' feed-forward layers, `Swish(A) * B`.

        SwiGlu(A, B, alpha=1.0) -> Y

        A: The gate.
        B: The values, of the same shape.
        Y: Same shape and type as `A`.
        alpha: Steepness of Swish's sigmoid.
        """

    def Swish(self, inputs: Names = None, outputs: Names | int = None, *, alpha: float | None = 1.0, **options: Any) -> BlobReference:
        """`X * sigmoid(alpha * X)`, also known as SiLU.

        Swish(X, alpha=1.0) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        alpha: Steepness of the sigmoid.
        """

    def Tan(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The tangent.

        Tan(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Tanh(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """The hyperbolic tangent.

        Tanh(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def Tanhshrink(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """`X - tanh(X)`, which is about `X**3 / 3` next to zero.

        Tanhshrink(X) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        """

    def TensorProtosDBInput(self, inputs: Names = None, outputs: Names | int = None, *, batch_size: int | None = 0, **options: Any) -> Any:
        """Reads the next records of a database, each a `TensorProtos`, and starts again after the last.

        TensorProtosDBInput(reader, batch_size=0) -> Y...

        reader: From CreateDB. It moves on.
        Y...: One for each tensor of a record, with the batch as a new first axis.
        batch_size: How many records. 0 reads one, and adds no axis. (0 <= batch_size <= 2**24)
        """

    def ThresholdedRelu(self, inputs: Names = None, outputs: Names | int = None, *, alpha: float | None = 1.0, **options: Any) -> BlobReference:
        """Keeps values above `alpha` and sets the others to zero. The slope at `alpha` is 0.

        ThresholdedRelu(X, alpha=1.0) -> Y

        X: Tensor of any shape.
        Y: Same shape and type as `X`.
        alpha: The threshold.
        """

    def Tile(self, inputs: Names = None, outputs: Names | int = None, *, tiles: int | None = 1, axis: int | None = 0, **options: Any) -> BlobReference:
        """Lays copies of a tensor end to end, along one axis or along each.

        Tile(X, [tiles], [axis], tiles=1, axis=0) -> Y

        X: Tensor of any shape.
        [tiles]: In place of the argument: one count, or one for each axis.
        [axis]: In place of the argument.
        Y: The copies.
        tiles: How many copies.
        axis: Along which axis.
        """

    def TileGradient(self, inputs: Names = None, outputs: Names | int = None, *, tiles: int | None = 1, axis: int | None = 0, **options: Any) -> BlobReference:
        """The gradient of Tile.

        TileGradient(dY, [tiles], [axis], tiles=1, axis=0) -> dX

        dY: Gradient of the output.
        [tiles]: Tile's counts.
        [axis]: Tile's axis.
        dX: Gradient of the input.
        tiles: How many copies.
        axis: Along which axis.
        """

    def Transpose(self, inputs: Names = None, outputs: Names | int = None, *, axes: Iterable[int] | int | None = [], **options: Any) -> BlobReference:
        """Puts the axes in another order.

        Transpose(X, axes=[]) -> Y

        X: Tensor of any shape.
        Y: Its axis i is X's axis `axes[i]`.
        axes: Each axis once; by default in reverse.
        """

    def Trilu(self, inputs: Names = None, outputs: Names | int = None, *, upper: bool | int | None = True, k: int | None = 0, **options: Any) -> BlobReference:
        """Keeps the upper or lower triangle of each matrix, and sets the rest to zero.

        Trilu(X, [k], upper=True, k=0) -> Y

        X: Matrices in the last two axes.
        [k]: In place of the argument.
        Y: Same shape and type as `X`.
        upper: Whether to keep what lies on and above the diagonal; else on and below.
        k: How far that diagonal lies above the main one.
        """

    def UniformFill(self, inputs: Names = None, outputs: Names | int = None, *, min: float | None = 0.0, max: float | None = 1.0, shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Draws float32 values uniformly between `min` and `max`.

        UniformFill([Like], [Min], [Max], min=0.0, max=1.0, shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        [Min]: One element; replaces the argument `min`.
        [Max]: One element; replaces the argument `max`.
        Y: The values.
        min: The lower bound.
        max: The upper bound.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def UniformIntFill(self, inputs: Names = None, outputs: Names | int = None, *, min: int | None = 0, max: int | None = 1, shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Draws int32 values uniformly from `min` to `max`, both included.

        UniformIntFill([Like], [Min], [Max], min=0, max=1, shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        [Min]: One element; replaces the argument `min`.
        [Max]: One element; replaces the argument `max`.
        Y: The values.
        min: The lowest value.
        max: The highest value.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def WeightedSum(self, inputs: Names = None, outputs: Names | int = None, *, grad_on_w: bool | int | None = False, **options: Any) -> BlobReference:
        """Adds tensors of one shape, each times its weight. The inputs alternate, a tensor and then its weight.

        WeightedSum(X..., W..., grad_on_w=False) -> Y

        X...: A term.
        W...: Its weight; one element.
        Y: The sum.
        grad_on_w: Whether the weights get gradients too.
        """

    def Where(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Takes each element from X where the condition is true, and else from Y. All three broadcast as in NumPy.

        Where(C, X, Y) -> Z

        C: The condition.
        X: Values where it is true.
        Y: Values where it is false.
        Z: The chosen values.
        """

    def XavierFill(self, inputs: Names = None, outputs: Names | int = None, *, shape: Iterable[int] | int | None = [], extra_shape: Iterable[int] | int | None = [], input_as_shape: bool | int | None = False, **options: Any) -> BlobReference:
        """Draws float32 weights uniformly within sqrt(3 / fan_in) of zero, where fan_in is the size of all axes but
        the first.

        XavierFill([Like], shape=[], extra_shape=[], input_as_shape=False) -> Y

        [Like]: Gives the shape: its own, or with `input_as_shape` its values.
        Y: The weights.
        shape: The shape, if there is no input.
        extra_shape: Axes to add after those from the input.
        input_as_shape: Whether the input's values are the shape.
        """

    def ZerosLike(self, inputs: Names = None, outputs: Names | int = None, **options: Any) -> BlobReference:
        """Zeros in the shape and type of a tensor. It stands in for a gradient that does not reach an output.

        ZerosLike(Like) -> Y

        Like: Only its shape and type matter.
        Y: The zeros.
        """
