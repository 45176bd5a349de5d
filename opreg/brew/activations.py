"""A helper for each activation in the registry."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from opreg import functional
from opreg.brew.defaults import Helper, with_defaults
from opreg.brew.parameters import filled_with, parameter
from opreg.errors import OpregError
from opreg.model_helper import ModelHelper
from opreg.nets.references import Names, as_list
from opreg.registry import Entry
from opreg.schema.arguments import ALWAYS_IGNORED
from opreg.schema.text import signature_text


def activation_helper(name: str) -> Helper | None:
    entry = functional._entry_called(name)
    return helper_for(entry, name) if entry else None


@lru_cache(maxsize=1024)
def helper_for(entry: Entry, name: str) -> Helper:
    schema = entry.schema
    learned = [port.name for port in schema.inputs if port.per_channel or port.initial is not None]

    def helper(
        model: ModelHelper, blob_in: Names, blob_out: Names = None, num_channels: int | None = None, **kwargs: Any
    ) -> Any:
        inputs = as_list(blob_in)
        made = [port for port in schema.inputs[len(inputs) :] if port.name in learned]
        if made != list(schema.inputs[len(inputs) :][: len(made)]):
            raise OpregError(f"brew.{name}: blob_in must list every input that comes before {made[-1].name}")
        if num_channels is not None and not made:
            raise OpregError(f"brew.{name} makes no parameter here, so it takes no num_channels")
        outputs = as_list(blob_out)
        if made and not outputs:
            outputs = [model.net.NextName(schema.name) for _ in range(schema.min_output)]
        for port in made:
            key = port.name.lower()
            init = kwargs.pop(f"{key}_init", None) or filled_with(1 if port.initial is None else port.initial)
            size = num_channels if port.per_channel and num_channels is not None else 1
            inputs.append(parameter(model, outputs[0] + f"_{key}", [size], init))
        for key in ALWAYS_IGNORED.intersection(kwargs):
            if key not in schema.arguments or kwargs[key] == schema.arguments[key].default:
                del kwargs[key]
        return model.net._add_operator(entry, inputs, outputs or None, kwargs)

    helper.__name__ = helper.__qualname__ = name
    helper.__doc__ = f"Adds {signature_text(schema)}.\n\n{schema.doc}" + "".join(
        f"\n\n{port} is made as the parameter `<blob_out>_{port.lower()}`, filled as `{port.lower()}_init` says."
        for port in learned
    )
    return with_defaults(helper, entry)
