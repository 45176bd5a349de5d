"""An activation as one object to call, differentiate, print, measure and export."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from opreg.analysis.export import module_source
from opreg.analysis.function import Function, X
from opreg.analysis.reading import read_function
from opreg.analysis.report import report
from opreg.analysis.text import formula_text, plainer
from opreg.base import display
from opreg.base.lru import cached_property
from opreg.formula.nodes import Node, rewrite
from opreg.numerics import with_common_slopes

__all__ = ["Activation", "activation"]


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

    def source(self, target: str) -> str:
        """A module for "torch", "jax" or "numpy" that computes it without opreg."""
        return module_source(self, target, str(self))

    @cached_property
    def _shown(self) -> Node:
        if not self.order:
            return rewrite([self.definition], plainer)[0]
        from opreg.analysis.collecting import collected

        return collected(with_common_slopes(self.definition, X))

    def __str__(self) -> str:
        return formula_text(self._shown)

    def __repr__(self) -> str:
        return f"activation({str(self)!r})"

    def _repr_html_(self) -> str | None:
        return display.to_html(self)


def activation(name_or_formula: str | Callable[..., Any], /, **args: Any) -> Activation:
    """A pointwise operator, or a formula of `X` or a function, which is not registered. Keywords give the arguments.

    `activation("LeakyRelu", alpha=0.2)` and `activation("X + sin(a * X)**2 / a", a=0.5)` are two.
    """
    return read_function(Activation, name_or_formula, args)
