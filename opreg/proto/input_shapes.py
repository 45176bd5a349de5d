"""A NetDef has no field for its inputs' shapes, so a converted model keeps them in an argument."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from opreg.proto.caffe2_pb2 import NetDef

_ARGUMENT = "input_shape_info"


def note_inputs(net: NetDef, inputs: Mapping[str, tuple[int, Sequence[object]]]) -> None:
    """Each input has a `DataType` and a shape. A size that is not a number is free."""
    note = net.arg.add(name=_ARGUMENT)
    for name, (data_type, shape) in inputs.items():
        note.tensors.add(name=name, data_type=data_type, dims=[n if isinstance(n, int) else -1 for n in shape])


def noted_inputs(net: NetDef) -> dict[str, tuple[int, tuple[int | None, ...]]]:
    tensors = (each for argument in net.arg if argument.name == _ARGUMENT for each in argument.tensors)
    return {each.name: (each.data_type, tuple(n if n >= 0 else None for n in each.dims)) for each in tensors}
