"""Each module has `setup(threads)` and `prepare(row)`.

`prepare` gives a call to time, and a function that fetches the result to compare: the last output, the input's
gradient, or the first layer's weights. It gives None for a row that the contender cannot run.
"""
