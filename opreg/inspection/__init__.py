"""What can be told of operators and nets without running them."""
