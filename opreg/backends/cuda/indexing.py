"""The functions of `backends.indexing` on a GPU. An index outside its axis reads and writes nothing."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from opreg.backends import backend_for
from opreg.backends.cuda import CudaBackend, nvrtc
from opreg.backends.cuda.driver import Gpu, address
from opreg.backends.cuda.emit import Function, complete_source
from opreg.backends.cuda.schedule import BLOCK
from opreg.ir.backend import Array

_MAX_BLOCKS = 1 << 16
_ENOUGH_THREADS = 1 << 16

# An item is what one thread does. `size` is the length of the indexed axis, and `count` that of the indices.
_SOURCE = """struct {name}_params {{
  const {data}* data;
  const {index}* indices;
  {data}* out;
  int64 items, size, count, inner, owners, exclusive, reverse;
}};
extern "C" __global__ void __launch_bounds__(BLOCK)
{name}(const {name}_params p) {{
  for (int64 item = int64(blockIdx.x) * BLOCK + threadIdx.x; item < p.items; item += int64(gridDim.x) * BLOCK) {{
    const int64 i = item % p.inner, line = item / p.inner;
    using T = {data};{body}
  }}
}}
"""
# A thread owns a run of places, and passes over all the indices in order, so no two write to the same place.
_SCATTER = """
    const int64 outer = line / p.owners, run = (p.size + p.owners - 1) / p.owners, first = line % p.owners * run;
    const int64 last = first + run < p.size ? first + run : p.size;
    for (int64 at = first; at < last; at++) p.out[(outer * p.size + at) * p.inner + i] = T(0);
    for (int64 j = 0; j < p.count; j++) {
      int64 at = p.indices[j];
      at += at < 0 ? p.size : 0;
      if (first <= at && at < last)
        p.out[(outer * p.size + at) * p.inner + i] += p.data[(outer * p.count + j) * p.inner + i];
    }"""
_BODIES = {
    "take": """
    int64 at = p.indices[line % p.count];
    at += at < 0 ? p.size : 0;
    p.out[item] = 0 <= at && at < p.size ? p.data[(line / p.count * p.size + at) * p.inner + i] : T(0);""",
    "add_at": _SCATTER,
    "put": _SCATTER.replace("i] += ", "i] = "),
    "running_sum": """
    T total = 0;
    for (int64 j = 0; j < p.size; j++) {
      const int64 at = (line * p.size + (p.reverse ? p.size - 1 - j : j)) * p.inner + i;
      const T before = total;
      total += p.data[at];
      p.out[at] = p.exclusive ? before : total;
    }""",
}


def source(kind: str, data_type: str, index_type: str) -> Function:
    name = f"opreg_{kind}_{data_type}_{index_type}"
    return Function(name, _SOURCE.format(name=name, data=data_type, index=index_type, body=_BODIES[kind]))


@lru_cache(maxsize=128)
def _loaded(backend: CudaBackend, *variant: str) -> tuple[Gpu, Callable[..., None]]:
    gpu, function = backend._gpu, source(*variant)
    return gpu, gpu.load(nvrtc.module_image(complete_source([function]), gpu.capability), function.name)


def _queue(kind: str, data_type: str, index_type: str, arrays: list[Array], *numbers: int) -> None:
    words = np.zeros(10, np.int64)
    words[: 3 + len(numbers)] = [*map(address, arrays), *numbers]
    gpu, function = _loaded(backend_for(arrays[-1].device.id), kind, data_type, index_type)
    gpu.run([(function, (min(-(-numbers[0] // BLOCK), _MAX_BLOCKS),), (BLOCK,), (words.view(f"V{words.nbytes}"),))])


def take(data: Array, indices: Array, out: Array) -> None:
    numbers = out.size, data.shape[1], indices.size, out.shape[2]
    _queue("take", f"uint{8 * data.itemsize}", indices.dtype.name, [data, indices, out], *numbers)


def _scatter(kind: str, data: Array, indices: Array, out: Array) -> None:
    outer, size, inner = out.shape
    owners = min(-(-_ENOUGH_THREADS // (outer * inner)), size)
    numbers = outer * owners * inner, size, indices.size, inner, owners
    _queue(kind, data.dtype.name, indices.dtype.name, [data, indices, out], *numbers)


add_at, put = partial(_scatter, "add_at"), partial(_scatter, "put")


def running_sum(data: Array, out: Array, exclusive: bool, reverse: bool) -> None:
    outer, size, inner = out.shape
    data_type = "uint64" if data.dtype == np.int64 else data.dtype.name  # Unsigned sums may wrap.
    _queue("running_sum", data_type, "int64", [data, data, out], outer * inner, size, 0, inner, 0, exclusive, reverse)
