"""What an operator is: its schema, the strict loader, and the rules for its shapes and formulas."""
