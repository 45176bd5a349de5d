"""Making a layer's parameters, which are named after its output."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

from opreg.errors import OpregError
from opreg.model_helper import BuiltInFill, ExternalInitializer, Initializer, ModelHelper
from opreg.nets.references import BlobReference

Output = str | BlobReference | None
Init = tuple[str, Mapping[str, Any]] | None  # a fill operator and its arguments


def output_name(model: ModelHelper, blob_out: Output, op_type: str) -> str | BlobReference:
    if not isinstance(blob_out, Output):
        raise OpregError(f"blob_out must be one name, found {blob_out!r}")
    return blob_out or model.net.NextName(op_type)


def filled_with(value: float) -> Init:
    return BuiltInFill("ConstantFill"), {"value": float(value)}


def parameter(
    model: ModelHelper,
    name: str | BlobReference,
    shape: Sequence[int],
    init: Init,
    tag: str | None = None,
    initializer_class: Callable[..., Initializer] | None = None,
) -> BlobReference:
    if not all(isinstance(size, Integral) and size > 0 for size in shape):
        raise OpregError(f"the sizes of {str(name)!r} must be whole numbers above 0, found {list(shape)}")
    match init:
        case (str(fill), Mapping() as args):
            make = initializer_class or Initializer
            is_filled = model.init_params and make is not ExternalInitializer
            initializer = make(fill, **args) if is_filled else ExternalInitializer()
            return model.create_param(name, shape, initializer, tag)
    raise OpregError(
        f"the init of {str(name)!r} must be a pair such as ('GaussianFill', {{'std': 0.1}}), found {init!r}"
    )
