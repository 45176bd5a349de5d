"""A module's forward pass, traced for one kind of inputs: views and functions of parameters around one formula."""

from __future__ import annotations

import keyword
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial
from operator import getitem
from typing import Any, NamedTuple

import torch
from torch import fx

from opreg.capture.purity import Observer, UnfitError, apart
from opreg.capture.torch_recording import Recorder, is_of_parameters
from opreg.capture.torch_regions import Region, grown, meanings, steps_of, value_of
from opreg.capture.watching import UnwatchableError, Watch
from opreg.errors import OpregError
from opreg.formula.nodes import Node, var
from opreg.formula.shorthands import as_number, written
from opreg.torch.fusing import Fusion

_READING_SIZES = frozenset({"shape", "size", "numel", "nelement", "len", "stride", "nbytes", "view_as", "reshape_as"})


class Inputs(NamedTuple):
    """Of a call. The last of `values` have the `keywords`."""

    values: tuple[Any, ...]
    keywords: tuple[str, ...] = ()


class Program:
    """It holds while `watch` does. If there is a `problem`, or `run` is None, the module's own code serves."""

    watch: Watch | None = None
    problem: OpregError | None = None
    run: Callable[[Sequence[Any], Sequence[Any]], Any] | None = None  # of the inputs and the watched values
    formula, gains, needs_same_sizes = "", False, True
    numbers: Sequence[float] = ()
    varying: Collection[int] = ()

    def __init__(self, module: Any, forward: Any, inputs: Inputs, engine: str | None, earlier: Program | None) -> None:
        observer, recorder = Observer(module), Recorder()
        try:
            try:
                root = _recorded(recorder, lambda *x, **k: observer.run(forward, module, *x, **k), inputs)
            finally:
                self.watch = observer.watch()
            self._compile(module, recorder, root, inputs, engine, earlier)
            self.needs_same_sizes = self.needs_same_sizes or not observer.names.isdisjoint(_READING_SIZES)
        except UnwatchableError as error:
            self.problem = UnfitError(f"{type(module).__name__} is no formula: {error}")
        except OpregError as error:
            self.problem = type(error)(str(error))  # without the frames, which hold the module
        except Exception as error:  # It is the code's own, so running that raises it again.
            self.problem = WrongInputsError(f"tracing {type(module).__name__} raised {type(error).__name__}: {error}")

    def _compile(
        self,
        module: Any,
        recorder: Recorder,
        root: fx.Node,
        inputs: Inputs,
        engine: str | None,
        earlier: Program | None,
    ) -> None:
        assert self.watch is not None
        nodes = list(recorder.graph.nodes)[:-1]
        places = {found: self.watch.position(x) for found, x in recorder.given.items() if found.users}
        if None in places.values():
            raise UnfitError(f"{type(module).__name__} reads a tensor that is not among its attributes")
        positions = [number for number, x in enumerate(inputs.values) if isinstance(x, torch.Tensor)]
        data = dict(zip(nodes, positions))
        top = root
        while top.op != "placeholder" and steps_of(top) is None:
            if is_of_parameters(top):
                raise top.meta["step"].unfit()
            top = top.args[0]
        region = grown(top, lambda found: True) if top.op != "placeholder" else Region([], [top])
        outside = [found for found in nodes if found.op != "placeholder" and found not in region.nodes[:-1]]
        self.formula = _text(top, region, _names(module, recorder.given, list(data)))
        if not region.nodes:
            return
        fusion = Fusion(region)
        if earlier and len(earlier.numbers) == len(fusion.numbers):  # An attribute is being annealed.
            changed = (number for number, pair in enumerate(zip(earlier.numbers, fusion.numbers)) if pair[0] != pair[1])
            self.varying = {*earlier.varying, *changed}
            fusion = Fusion(region, self.varying)
        self.numbers = fusion.numbers
        # A constant may be needed outside the region too.
        outside = [
            x
            for x in nodes
            if x in outside or (x.op != "placeholder" and any(y in outside and y is not top for y in x.users))
        ]
        others = [found for found in outside if found is not top]
        if fusion.is_possible and not any(_writes(found) for found in others):
            self.gains = fusion.gains
            # `expand_as` dispatches the input's sizes as plain numbers.
            expands = any(found.target is torch.ops.aten.expand.default for found in others)
            self.needs_same_sizes = expands or not _dependents(nodes, data).isdisjoint(others)
            steps: list[Any] = [
                (x, fusion.function(engine), fusion.leaves, {}) if x is top else (x, x.target, x.args, x.kwargs)
                for x in outside
            ]
            self.run = _runner(data, places, steps, root)


class WrongInputsError(UnfitError):
    """The code itself has raised an error."""


def _recorded(recorder: Recorder, call: Callable[..., Any], inputs: Inputs) -> fx.Node:
    kind = next(x.device.type for x in inputs.values if isinstance(x, torch.Tensor))
    is_cast = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    narrow = torch.get_autocast_dtype(kind) if is_cast else None

    def work() -> fx.Node:
        given = [recorder.input(x) if isinstance(x, torch.Tensor) else x for x in inputs.values]
        count = len(given) - len(inputs.keywords)
        with torch.autocast(kind, narrow) if narrow else ExitStack():
            return recorder.run(lambda: call(*given[:count], **dict(zip(inputs.keywords, given[count:]))))

    return apart(work)


def _writes(found: fx.Node) -> bool:
    return "step" in found.meta and found.meta["step"].op._schema.is_mutable


def _dependents(nodes: Sequence[fx.Node], sources: Collection[fx.Node]) -> set[fx.Node]:
    found = set(sources)
    for current in nodes:
        found.update([current] * (not found.isdisjoint(current.all_input_nodes)))
    return found


def _runner(data: dict[fx.Node, int], places: dict[fx.Node, Any], steps: list[Any], root: fx.Node) -> Any:
    """As Python, which holds neither the graph nor the tensors of the trace."""
    graph, twins = fx.Graph(), dict[fx.Node, fx.Node]()
    inputs, watched = graph.placeholder("inputs"), graph.placeholder("watched")
    for source, positions in ((inputs, data), (watched, places)):
        twins |= {found: graph.call_function(getitem, (source, number)) for found, number in positions.items()}
    for found, target, args, kwargs in steps:
        args, kwargs = fx.map_arg((tuple(args), kwargs), twins.__getitem__)
        twins[found] = graph.call_function(target, args, kwargs)
    graph.output(twins[root])
    code = graph.python_code("self")
    exec(code.src, scope := dict(code.globals))
    return partial(scope["forward"], None)


def _names(module: Any, given: dict[fx.Node, Any], data: Sequence[fx.Node]) -> dict[fx.Node, str]:
    own = {id(x): name.replace(".", "_") for name, x in (*module.named_parameters(), *module.named_buffers())}
    names = {found: own.get(id(x), "") for found, x in given.items()}
    names = {
        x: name if name.isidentifier() and not keyword.iskeyword(name) else f"p{n}"
        for n, (x, name) in enumerate(names.items())
    }
    return names | {found: "X" if len(data) == 1 else f"X{number + 1}" for number, found in enumerate(data)}


def _text(top: fx.Node, region: Region, names: dict[fx.Node, str]) -> str:
    """The whole formula, with the functions of parameters in it. Each part of a tensor has a name of its own."""
    parts, uses = Counter[Node](), Counter[tuple[str, str]]()
    known: dict[fx.Node, Node] = {}

    def meaning(found: fx.Node) -> Node:
        if found not in known:
            view = found.args[0] if found.target is getitem else found
            source = view.args[0] if view.args else None
            if found.op == "placeholder":
                known[found] = var(names[found])
            elif is_of_parameters(found):
                whole, step = meaning(found.all_input_nodes[0]), found.meta["step"].name.split("_")[-1]
                uses[key := (step, whole.value if whole.op == "var" else "part")] += 1
                known[found] = var(f"{step}{uses[key] if uses[key] > 1 else ''}_of_{key[1]}")
            elif steps_of(found) is not None:
                own = region if found is top else grown(found, lambda x: True)
                known[found] = as_number(
                    meanings(own.nodes, own.translator(), {x: meaning(x) for x in own.leaves})[found].value
                )
            elif found.target is not getitem and value_of(source).numel() <= value_of(found).numel():
                known[found] = meaning(source)
            else:
                whole = meaning(source)
                index = found.args[2] if found.target is torch.ops.aten.select.int else parts[whole] + 1
                parts[whole] += 1
                known[found] = var(f"{whole.value if whole.op == 'var' else 'part'}_{index}".replace("-", "_"))
        return known[found]

    return written([meaning(top)])
