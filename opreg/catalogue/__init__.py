"""The operator catalogue, in each of its forms. All of it comes from the registry."""
