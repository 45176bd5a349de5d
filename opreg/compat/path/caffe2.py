"""What `import caffe2` finds once `opreg.compat.install` has put this folder on the path."""

import sys

from opreg.compat import install
from opreg.compat.modules import Finder

__path__: list[str] = []
install()  # A process that multiprocessing starts inherits only the path.
sys.meta_path.insert(0, Finder())
