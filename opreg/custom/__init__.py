"""Users' operators: declaring them, implementing them in Python, and finding those of other packages."""
