"""The backward pass over a net's definitions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from opreg.errors import GradientError, NoGradientError, OpregError, prefixed, suggest
from opreg.gradients.given import gradient_of
from opreg.gradients.makers import Gradient, inherit_device
from opreg.proto.arguments import make_op
from opreg.proto.caffe2_pb2 import PROTO_CPU, OperatorDef
from opreg.proto.versions import Version, Versions
from opreg.registry.definitions import as_built_in, known_entry
from opreg.registry.signatures import describe_op, signature_of
from opreg.schema.forms import Operand
from opreg.schema.model import Port, ports_for

# The inputs of losses that hold labels or weights. An operator with no gradient may make those: they are then data.
_TARGETS = {"SoftmaxWithLoss": ("label", "weight"), "SigmoidCrossEntropyWithLogits": ("T",)}


class UnusedStopError(GradientError, ValueError):
    """A StopGradient that stops nothing. Caffe2 raises a ValueError here."""


@dataclass
class Backward:
    ops: list[OperatorDef]  # to append
    copies: dict[int, list[OperatorDef]]  # to insert before the forward operator with that index
    grads: dict[str, str]  # for each blob, the gradient of its earliest version that has one


def backward_pass(
    ops: Sequence[OperatorDef],
    seeds: Mapping[str, str | None],
    reserved: Iterable[str],
    locate: Callable[[int], str],
    skip: int = 0,
    scope: str = "",
    exact: bool = False,
) -> Backward:
    """`seeds` maps blobs to their gradients, or to None for ones. `locate` words an operator's place for errors."""
    return _Pass(ops, seeds, reserved, scope, exact).run(locate, skip)


class _Pass:
    def __init__(
        self,
        ops: Sequence[OperatorDef],
        seeds: Mapping[str, str | None],
        reserved: Iterable[str],
        scope: str,
        exact: bool,
    ) -> None:
        self.ops, self.versions = ops, Versions([(op.input[:], op.output[:]) for op in ops])
        self.result, self.exact = Backward([], {}, {}), exact
        self.taken = {*self.versions.names, *reserved}
        for blob in seeds:
            if blob not in self.taken:
                raise GradientError(f"the net has no blob {blob!r} to differentiate.{suggest(blob, self.taken)}")
        self.taken |= {seed for blob, seed in seeds.items() if seed and not self._may_overwrite(blob, seed)}
        self.grad_names: dict[str, str] = {}
        self.parts: dict[Version, list[str]] = {}  # contributions that are still to be summed
        self.saved: dict[Version, str] = {}
        self.suffixes: dict[str, int] = {}
        self.reshaped: dict[str, int] = {}  # the last version of a blob that may have a new shape
        self.seeds = seeds
        self.required = set(map(self.versions.latest, seeds))  # reached otherwise than through a loss's targets
        for blob, seed in seeds.items():
            version = self.versions.latest(blob)
            if seed is None:
                seed = self.fresh(f"{scope}{blob}_autogen_grad")
                fill = as_built_in(make_op("ConstantFill", [blob], [seed], value=1.0))
                if (writer := self.versions.writer(version)) is not None:
                    inherit_device(fill, ops[writer])
                self.result.ops.append(fill)
            self.parts[version] = [seed]
        self.users: dict[Version, int] = {}  # the operator that contributed last, whose device a sum takes

    def _may_overwrite(self, blob: str, seed: str) -> bool:
        """As in Caffe2, the gradient of an in-place operator replaces a seed that has the blob's own gradient name."""
        version = self.versions.latest(blob)
        writer = self.versions.writer(version)
        is_inplace = writer is not None and blob in self.ops[writer].input
        return seed == f"{blob}_grad" and is_inplace and version not in self.versions.read

    def fresh(self, name: str) -> str:
        unique = name
        while unique in self.taken:
            self.suffixes[name] = self.suffixes.get(name, 1) + 1
            unique = f"{name}_{self.suffixes[name]}"
        self.taken.add(unique)
        return unique

    def grad_name(self, blob: str) -> str:
        if blob not in self.grad_names:
            self.grad_names[blob] = self.fresh(f"{blob}_grad")
        return self.grad_names[blob]

    def run(self, locate: Callable[[int], str], skip: int) -> Backward:
        for index in range(len(self.ops) - 1, skip - 1, -1):
            try:
                self._differentiate(index)
            except OpregError as error:
                raise prefixed(locate(index), error) from None
        for version in list(self.parts):
            self._total(version)
        return self.result

    def _total(self, version: Version) -> str | None:
        """The whole gradient of a version. Every operator that reads it has been seen by now."""
        parts = self.parts.pop(version, None)
        if parts is None:
            return None
        blob = version[0]
        total = parts[0] if len(parts) == 1 else self.grad_name(blob)
        if len(parts) > 1:
            self.result.ops.append(_beside_input(make_op("Sum", parts, [total]), self.ops[self.users[version]]))
        self.result.grads[blob] = total
        return total

    def _differentiate(self, index: int) -> None:
        op, reads, writes = self.ops[index], self.versions.reads[index], self.versions.writes[index]
        if (entry := known_entry(op)) and entry.schema.only_stops_gradient:
            self._check_stop(reads, writes)
        output_grads = [self._total(version) for version in writes]
        if not any(output_grads):
            return
        names = _NetNames(self, index, avoid=())
        is_required = not self.required.isdisjoint(writes)
        gradient = (gradient_of if is_required else _gradient_if_any)(op, output_grads, names, self.exact)
        if not _overwrites_safely(gradient, output_grads):
            names = _NetNames(self, index, avoid=output_grads)
            gradient = gradient_of(op, output_grads, names, self.exact)
        names.check_direct_reads(gradient.ops)
        self.result.ops += gradient.ops
        targets = _target_positions(op)
        for position, name in sorted((gradient.written | gradient.passed_on).items()):
            self.parts.setdefault(reads[position], []).append(name)
            self.users[reads[position]] = index
            if is_required and position not in targets:
                self.required.add(reads[position])
        for blob, _ in writes:
            if any(reads[position][0] != blob for position in gradient.passed_on):
                # Another blob's gradient now lies under this name, so earlier versions must not write there.
                self.taken.update(gradient.passed_on.values())
                self.grad_names.pop(blob, None)
            if blob in op.input:  # If the gradient stops here, the blob as it came in has none.
                self.result.grads.pop(blob, None)

    def _check_stop(self, reads: Sequence[Version], writes: Sequence[Version]) -> None:
        for version in writes:
            blob = version[0]
            if all(blob != name for name, _ in reads) and version not in self.versions.read and blob not in self.seeds:
                raise UnusedStopError(f"nothing reads {blob!r}, so no gradient is stopped; read it, or stop in place")


def _target_positions(op: OperatorDef) -> list[int]:
    entry = known_entry(op)
    names = entry and not entry.is_users and _TARGETS.get(entry.root.gradient_of or entry.root.name)
    if not entry or not names:
        return []
    form = signature_of(op, op.input[:], op.output[:]).form
    inputs: Sequence[Operand | Port] = form.inputs if form else ports_for(entry.schema.inputs, len(op.input))
    return [position for position, each in enumerate(inputs) if each.name in names]


def _gradient_if_any(op: OperatorDef, output_grads: Sequence[str | None], names: _NetNames, exact: bool) -> Gradient:
    with suppress(NoGradientError):
        return gradient_of(op, output_grads, names, exact)
    return Gradient([], {}, {})


def _beside_input(op: OperatorDef, reader: OperatorDef) -> OperatorDef:
    """Places a gradient operator on the device where `reader`'s input lies."""
    entry = known_entry(reader)
    if entry and any(port.on_host for port in entry.schema.inputs):
        op.device_option.device_type = PROTO_CPU
    inherit_device(op, reader)
    if entry:  # As in Caffe2, the operators around a gradient function's carry no mark.
        op.is_gradient_op = True
    return as_built_in(op)


def _overwrites_safely(gradient: Gradient, output_grads: Sequence[str | None]) -> bool:
    """An input's gradient may replace the output's only within a single operator that allows it."""
    if not any(name in output_grads for name in gradient.written.values()):
        return True
    if len(gradient.ops) > 1 or gradient.passed_on:
        return False
    (op,) = gradient.ops
    if known_entry(op) is None:  # Whoever declares it later will say.
        return True
    try:
        signature_of(op, op.input[:], op.output[:])
    except OpregError:
        return False
    return True


class _NetNames:
    """Names for one operator's gradient."""

    def __init__(self, state: _Pass, index: int, avoid: Sequence[str | None]) -> None:
        self.state, self.index, self.avoid = state, index, avoid
        self.given: dict[Version, list[str]] = {}
        self.vouched: set[str] = set()

    def input_grad(self, position: int) -> str:
        state = self.state
        version = state.versions.reads[self.index][position]
        blob, given = version[0], self.given.setdefault(version, [])
        earlier, name = state.parts.get(version, ()), state.grad_name(blob)
        if name in self.avoid:
            name = state.grad_names[blob] = state.fresh(f"{blob}_grad")
        if name in given or name in earlier:
            name = state.fresh(f"_{name}_autosplit_{len(earlier) + len(given) - 1}")
        given.append(name)
        return name

    def temporary(self, hint: str) -> str:
        return self.state.fresh(f"_{self.state.versions.writes[self.index][0][0]}_grad_{hint}")

    def forward_value(self, position: int, is_output: bool, shape_only: bool, why: str) -> str:
        versions = self.state.versions
        version = (versions.writes if is_output else versions.reads)[self.index][position]
        name = self._still_holding(version, shape_only, why)
        self.vouched.add(name)
        return name

    def _still_holding(self, version: Version, shape_only: bool, why: str) -> str:
        state, (blob, number) = self.state, version
        culprit = state.versions.writer((blob, number + 1))
        if culprit is None or (shape_only and self._keeps_shape(version)):
            return blob
        overwriter = state.ops[culprit]
        # `why` tells of arguments for which the schema itself gives up training in place.
        if not (shape_only or overwriter.is_gradient_op or (state.exact and not why)):
            writer = state.versions.writer(version)
            origin = "as it was given" if writer is None else f"as op {writer} wrote it"
            text = describe_op(overwriter.type, overwriter.input, overwriter.output)
            raise GradientError(
                f"its gradient reads {blob!r} {origin}{why}, but op {culprit} ({text}) overwrites that blob. "
                f"Give op {culprit} an output name of its own."
            )
        if version not in state.saved:
            state.saved[version] = state.fresh(f"_{blob}_saved")
            copy = _beside_input(make_op("Copy", [blob], [state.saved[version]]), state.ops[self.index])
            state.result.copies.setdefault(culprit, []).append(copy)
        return state.saved[version]

    def _keeps_shape(self, version: Version) -> bool:
        """Whether all later writes are in-place formulas, which cannot change a shape or a type."""
        state, (blob, number) = self.state, version
        if blob not in state.reshaped:
            writers = reversed(list(enumerate(state.versions.writers[blob], 1)))
            changes = (later for later, index in writers if not _is_inplace_formula(state.ops[index], blob))
            state.reshaped[blob] = next(changes, 0)
        return state.reshaped[blob] <= number

    def check_direct_reads(self, ops: Sequence[OperatorDef]) -> None:
        """A maker may take names from the definition itself; those must still hold the forward values too."""
        versions = self.state.versions
        own = {version[0]: version for version in (*versions.reads[self.index], *versions.writes[self.index])}
        for op in ops:
            for position, name in enumerate(op.input):
                if name in own and name not in self.vouched and name not in self.state.seeds.values():
                    op.input[position] = self._still_holding(own[name], False, "")


def _is_inplace_formula(op: OperatorDef, blob: str) -> bool:
    return blob in op.input and bool((entry := known_entry(op)) and entry.has_formula)
