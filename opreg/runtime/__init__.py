"""Blobs and workspaces, and running plans on them."""
