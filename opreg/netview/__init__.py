"""What can be told of a net without running it: its shapes, its kernels and its drawing."""
