"""Operators that have a formula, and the activations beside them."""
