"""The expression language: nodes, parser, derivative, simplifier and NumPy evaluation."""
