"""Python code of NumPy's or PyTorch's operations becomes a formula. Only `torch_*` modules import PyTorch."""
