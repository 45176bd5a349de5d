"""What an operator does, as data: tensors, kernels, steps and programs. Nothing here runs."""
