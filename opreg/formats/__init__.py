"""Blobs as bytes and as files. Nothing here is pickled, so reading a file runs no code."""
