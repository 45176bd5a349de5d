"""Operators that use files, the terminal or Python."""
