"""An activation as one object to call, differentiate, print, measure and export."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn

from opreg.analysis.function import Function, X
from opreg.analysis.layer import Layer
from opreg.analysis.reading import as_function, is_function, read_layer
from opreg.analysis.report import report
from opreg.analysis.text import formula_text, plainer
from opreg.base import display
from opreg.base.lru import cached_property
from opreg.errors import OpregError, UnknownNameError
from opreg.formula.nodes import Node, rewrite
from opreg.numerics import with_common_slopes

if TYPE_CHECKING:
    from opreg.checks import Verdict

__all__ = ["Activation", "Composite", "activation"]


@dataclass(frozen=True, eq=False, repr=False)
class Activation(Function):
    """Call it on an array. `str` gives its formula, as text that `define` takes."""

    def sympy(self) -> Any:
        """The definition as a SymPy expression of the real symbol X."""
        from opreg.analysis.symbolic import definition  # SymPy is slow to import, and only display needs it.

        return definition(self._shown)

    def latex(self) -> str:
        """The formula for LaTeX's math mode, with amsmath."""
        from opreg.analysis.notation import latex

        return latex(str(self))

    def report(self) -> dict[str, Any]:
        """Its gain, mean, extremes, Lipschitz constant, kinks, limits, errors and speed."""
        return {"formula": str(self), **report(self)}

    def source(
        self,
        target: str,
        *,
        name: str | None = None,
        dtype: Any = None,
        input: tuple[float, int] = (1, 0),
        output: tuple[float, int] = (1, 0),
    ) -> str:
        """A file for "c", "triton", "torch", "jax" or "numpy" that computes it without opreg.

        With a `dtype`, and the other arguments of `table`, it is that table and its loop in C.
        """
        from opreg.analysis import export, quantised

        if dtype is None and (input, output) == ((1, 0), (1, 0)):
            return export.source(self.layer, target, name, str(self))
        if target != "c":
            raise OpregError(f"only the target c takes a quantised type, found {target!r:.80}")
        return quantised.table_source(self, str(self), name, dtype, input, output)

    def table(self, dtype: Any, input: tuple[float, int] = (1, 0), output: tuple[float, int] = (1, 0)) -> Any:
        """The output's code for each input code, from the lowest up. Each side has a scale and a zero point."""
        from opreg.analysis.quantised import table

        return table(self, dtype, input, output)

    def audit(
        self,
        kernel: Callable[..., Any],
        dtype: str = "float32",
        framework: str = "numpy",
        *,
        tolerance: float | tuple[float, float] | None = None,
        device: str | None = None,
    ) -> Verdict:
        """The verdict on someone else's implementation, a function of one array of "numpy", "torch" or "jax".

        `tolerance` allows a further error: one number for both, or a relative and an absolute one.
        """
        from opreg.analysis.audit import audit_kernel

        return audit_kernel(self.layer, kernel, dtype, framework, tolerance, device)

    @cached_property
    def _shown(self) -> Node:
        if not self.order:
            return rewrite([self.definition], plainer)[0]
        from opreg.analysis.collecting import collected

        return collected(self.definition if self.is_written else with_common_slopes(self.definition, X))

    def __str__(self) -> str:
        return formula_text(self._shown)

    def __repr__(self) -> str:
        return f"activation({str(self)!r})"

    def _repr_html_(self) -> str | None:
        return display.to_html(self)


@dataclass(frozen=True, eq=False, repr=False)
class Composite(Layer):
    """An activation of several inputs, with learned parameters, or along rows."""

    def __getattr__(self, name: str) -> NoReturn:
        why = "; that needs a function of one number, with a number for all else" * hasattr(Activation, name)
        raise UnknownNameError(f"an activation of several inputs, or along rows, has no {name!r}{why}")

    def source(self, target: str, *, name: str | None = None) -> str:
        """A file for "c", "triton", "torch", "jax" or "numpy" that computes it without opreg."""
        from opreg.analysis.export import source

        return source(self, target, name, str(self))

    def audit(
        self,
        kernel: Callable[..., Any],
        dtype: str = "float32",
        framework: str = "numpy",
        *,
        tolerance: float | tuple[float, float] | None = None,
        device: str | None = None,
    ) -> Verdict:
        """The verdict on someone else's implementation, which takes an array for each input."""
        from opreg.analysis.audit import audit_kernel

        return audit_kernel(self, kernel, dtype, framework, tolerance, device)


def activation(name_or_formula: str | Callable[..., Any], /, **args: Any) -> Any:
    """An operator, or a formula of `X` or a function, which is not registered. Keywords give the arguments.

    `activation("LeakyRelu", alpha=0.2)` and `activation("X + sin(a * X)**2 / a", a=0.5)` are two, and each is an
    `Activation`. `inputs=["A", "B"]` names a formula's inputs, and `learn=["a"]` the arguments that are to stay
    parameters. With those, or along rows, it is a `Composite`: call it, or ask for its `source` or an `audit`.
    """
    # A formula may have an argument with such a name.
    lists = {key: _names(key, args.pop(key)) for key in ("inputs", "learn") if not isinstance(args.get(key, 0), Real)}
    layer = read_layer(name_or_formula, args, **lists)
    return (
        as_function(Activation, layer)
        if is_function(layer)
        else Composite(*(getattr(layer, x.name) for x in fields(layer)))
    )


def _names(key: str, given: Any) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else given
    if not isinstance(names, Sequence) or not all(isinstance(x, str) for x in names) or len({*names}) < len(names):
        raise OpregError(f"{key} must be a name, or a list of different names; found {given!r:.80}")
    return tuple(names)
