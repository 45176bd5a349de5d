import subprocess
import sys

SCRIPT = """
import mmap
import numpy as np
from opreg import functional

x, held = np.float32([-1, 0, 1]), []
functional.relu(x)
for function, at_one in ((functional.tanh, 0.7615942), (functional.sigmoid, 0.7310586), (functional.gelu, 0.8413447)):
    # Untouched memory costs nothing. Every gap above it is filled but for one page, so new mappings land far apart.
    gulf = np.empty(3 << 30, np.uint8)
    pages = [mmap.mmap(-1, mmap.PAGESIZE)]
    while np.frombuffer(pages[-1], np.uint8).ctypes.data > gulf.ctypes.data and len(pages) < 50_000:
        pages.append(mmap.mmap(-1, mmap.PAGESIZE))
    pages[max(len(pages) - 2, 0)].close()
    held.append((gulf, pages))
    assert abs(function(x)[2] - at_one) < 1e-6
"""


def test_kernels_link_with_gigabytes_between_free_pages():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
