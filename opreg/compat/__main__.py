"""`python -m opreg.compat script.py [arguments]`"""

from __future__ import annotations

import os
import runpy
import sys

from opreg.compat import install

_USAGE = """usage: python -m opreg.compat SCRIPT [ARGUMENT ...]

Runs a script that imports caffe2.python and caffe2.proto on opreg.

Example:
  python -m opreg.compat train.py --epochs 3"""


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return 0
    if not arguments or arguments[0].startswith("-"):
        print(_USAGE, file=sys.stderr)
        return 2
    script = arguments[0]
    try:
        open(script, "rb").close()
    except OSError as error:
        print(f"Error: cannot read {script}: {error.strerror}", file=sys.stderr)
        return 1
    sys.argv = arguments
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    install()
    runpy.run_path(script, run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
