"""Proposes forms, by any means. Nothing here is trusted: the rest of `numerics` proves or judges all that it gives."""

from opreg.numerics.search.near_zero import fit
from opreg.numerics.search.proposals import Piece, far_form, proposals, tail_spelling
from opreg.numerics.search.recognition import spellings

__all__ = ["Piece", "far_form", "fit", "proposals", "spellings", "tail_spelling"]
