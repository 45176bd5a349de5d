"""Generated stubs, which only editors and type checkers read."""
