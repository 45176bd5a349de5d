"""Operators as steps on buffers: kernel launches, matrix products and host calls. Tracing runs nothing.

An implementation describes its work once, through `Builder`. Shapes, costs, fusion and both devices follow from that.
"""
