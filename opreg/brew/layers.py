"""The helpers that Caffe2 has. They write the definitions that its own do, cuDNN's hints included."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opreg.brew.activations import helper_for
from opreg.brew.defaults import Helper, with_defaults
from opreg.brew.parameters import Init, Output, filled_with, output_name, parameter
from opreg.errors import OpregError
from opreg.model_helper import BuiltInFill, Initializer, ModelHelper, ParameterTags
from opreg.nets import scopes
from opreg.nets.net import BuiltIns
from opreg.nets.references import BlobReference, Name, Names, as_list
from opreg.optimizer import add_weight_decay
from opreg.proto.caffe2_pb2 import PROTO_CPU, TensorProto
from opreg.registry import registry

LAYERS: dict[str, Helper] = {"add_weight_decay": add_weight_decay}
_XAVIER, _ZEROS = (BuiltInFill("XavierFill"), dict[str, Any]()), (BuiltInFill("ConstantFill"), dict[str, Any]())
_WEIGHT, _BIAS = ParameterTags.WEIGHT, ParameterTags.BIAS


def _layer(op_type: str) -> Callable[[Helper], Helper]:
    def register(function: Helper) -> Helper:
        LAYERS[function.__name__] = with_defaults(function, op_type)
        return function

    return register


def _engine(kwargs: dict[str, Any]) -> dict[str, Any]:
    """`use_cudnn` becomes the engine's name. An operator without that engine runs opreg's own kernels."""
    return {"engine": "CUDNN", **kwargs} if kwargs.pop("use_cudnn", False) else kwargs


def _plain(name: str, op_type: str) -> None:
    def helper(model: ModelHelper, blob_in: Names, blob_out: Output = None, **kwargs: Any) -> Any:
        return getattr(BuiltIns(model.net), op_type)(blob_in, blob_out, **_engine(kwargs))

    helper.__name__ = helper.__qualname__ = name
    helper.__doc__ = f"Adds {op_type}; the keywords are its arguments."
    _layer(op_type)(helper)


_plain("relu", "Relu")
_plain("tanh", "Tanh")
_plain("softmax", "Softmax")
_plain("max_pool", "MaxPool")
_plain("average_pool", "AveragePool")
_plain("accuracy", "Accuracy")
_plain("sum", "Sum")
_plain("transpose", "Transpose")


@_layer("FC")
def fc(
    model: ModelHelper,
    blob_in: Name,
    blob_out: Output,
    dim_in: int,
    dim_out: int,
    weight_init: Init = None,
    bias_init: Init = None,
    *,
    WeightInitializer: type[Initializer] | None = None,
    BiasInitializer: type[Initializer] | None = None,
    **kwargs: Any,
) -> BlobReference:
    """A fully connected layer, with `<blob_out>_w` and `<blob_out>_b`. An init is (fill operator, its arguments)."""
    out = output_name(model, blob_out, "FC")
    weight = parameter(model, out + "_w", [dim_out, dim_in], weight_init or _XAVIER, _WEIGHT, WeightInitializer)
    bias = parameter(model, out + "_b", [dim_out], bias_init or _ZEROS, _BIAS, BiasInitializer)
    return BuiltIns(model.net).FC([blob_in, weight, bias], out, **kwargs)


@_layer("Conv")
def conv(
    model: ModelHelper,
    blob_in: Name,
    blob_out: Output,
    dim_in: int,
    dim_out: int,
    kernel: int | Sequence[int],
    weight_init: Init = None,
    bias_init: Init = None,
    group: int = 1,
    order: str = "NCHW",
    no_bias: bool = False,
    *,
    WeightInitializer: type[Initializer] | None = None,
    BiasInitializer: type[Initializer] | None = None,
    **kwargs: Any,
) -> BlobReference:
    """A convolution, with `<blob_out>_w` and, unless `no_bias`, `<blob_out>_b`. `kernel` may list each axis's size."""
    if group < 1 or dim_in % group or dim_out % group:
        raise OpregError(f"brew.conv: group ({group}) must divide dim_in ({dim_in}) and dim_out ({dim_out})")
    out, is_listed = output_name(model, blob_out, "Conv"), isinstance(kernel, Sequence)
    window = as_list(kernel) if is_listed else [kernel, kernel]
    shape = [dim_out, *window, dim_in // group] if order == "NHWC" else [dim_out, dim_in // group, *window]
    inputs = [blob_in, parameter(model, out + "_w", shape, weight_init or _XAVIER, _WEIGHT, WeightInitializer)]
    if not no_bias:
        inputs.append(parameter(model, out + "_b", [dim_out], bias_init or _ZEROS, _BIAS, BiasInitializer))
    search = kwargs.pop("cudnn_exhaustive_search", False)
    if kwargs.get("use_cudnn"):
        kwargs.setdefault("exhaustive_search", search)
    args = {"kernels" if is_listed else "kernel": kernel, "order": order, **_engine(kwargs)}
    return BuiltIns(model.net).Conv(inputs, out, **args, group=None if group == 1 else group)


LAYERS["group_conv"] = LAYERS["conv"]


@_layer("TensorProtosDBInput")
def db_input(model: ModelHelper, blobs_out: Names, batch_size: int, db: str, db_type: str) -> Any:
    """Reads a batch from a minidb or an lmdb in each run: one blob for each tensor of a record."""
    return model.TensorProtosDBInput([], blobs_out, batch_size, db, db_type)


@_layer("PRelu")
def prelu(
    model: ModelHelper, blob_in: Name, blob_out: Output, num_channels: int = 1, slope_init: Init = None, **kwargs: Any
) -> BlobReference:
    """PRelu, with the learned `<blob_out>_slope`, which starts at 0.25."""
    generic = helper_for(registry.own("PRelu"), "prelu")
    return generic(model, blob_in, blob_out, num_channels, slope_init=slope_init, **kwargs)


@_layer("SpatialBN")
def spatial_bn(
    model: ModelHelper,
    blob_in: Name,
    blob_out: Output,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    **kwargs: Any,
) -> BlobReference:
    """Batch normalisation, with the learned `_s` and `_b`, the running mean `_rm` and the running variance `_riv`."""
    out = output_name(model, blob_out, "SpatialBN")
    scale = parameter(model, out + "_s", [dim_in], filled_with(init_scale), _WEIGHT)
    bias = parameter(model, out + "_b", [dim_in], filled_with(init_bias), _BIAS)
    mean = parameter(model, out + "_rm", [dim_in], filled_with(0), ParameterTags.COMPUTED_PARAM)
    variance = parameter(model, out + "_riv", [dim_in], filled_with(1), ParameterTags.COMPUTED_PARAM)
    outputs = [out] if kwargs.get("is_test") else [out, mean, variance, out + "_sm", out + "_siv"]
    return as_list(BuiltIns(model.net).SpatialBN([blob_in, scale, bias, mean, variance], outputs, **kwargs))[0]


def _with_second_output(
    model: ModelHelper, op_type: str, blob_in: Names, blob_out: Output, suffix: str, kwargs: dict[str, Any]
) -> BlobReference:
    out = output_name(model, blob_out, op_type)
    return getattr(BuiltIns(model.net), op_type)(blob_in, [out, "_" + out + suffix], **kwargs)[0]


@_layer("LRN")
def lrn(model: ModelHelper, blob_in: Name, blob_out: Output, use_cudnn: bool = False, **kwargs: Any) -> BlobReference:
    """Local response normalisation; it also writes `_<blob_out>_scale`."""
    return _with_second_output(model, "LRN", blob_in, blob_out, "_scale", kwargs)


@_layer("Dropout")
def dropout(
    model: ModelHelper, blob_in: Name, blob_out: Output, use_cudnn: bool = False, **kwargs: Any
) -> BlobReference:
    """Dropout, which needs `is_test`; it also writes `_<blob_out>_mask`."""
    if "is_test" not in kwargs:
        raise OpregError("brew.dropout needs is_test: False to train, True to predict")
    return _with_second_output(model, "Dropout", blob_in, blob_out, "_mask", kwargs)


@_layer("Concat")
def concat(model: ModelHelper, blobs_in: Names, blob_out: Output, **kwargs: Any) -> BlobReference:
    """Joins along `axis`, or else along the channels; it also writes `_<blob_out>_concat_dims`."""
    if kwargs.get("axis") is not None:
        kwargs.pop("order", None)
    return _with_second_output(model, "Concat", blobs_in, blob_out, "_concat_dims", kwargs)


LAYERS["depth_concat"] = LAYERS["concat"]


@_layer("Iter")
def iter(model: ModelHelper, blob_out: Name, **kwargs: Any) -> BlobReference:
    """A counter on the host, which each run of the net raises by one."""
    kwargs["device_option"] = host = scopes.DeviceOption(PROTO_CPU)
    BuiltIns(model.param_init_net).ConstantFill(
        [], blob_out, shape=[1], value=0, dtype=TensorProto.INT64, device_option=host
    )
    return BuiltIns(model.net).Iter(blob_out, blob_out, **kwargs)
