"""Products, convolutions, pooling and normalisation."""
