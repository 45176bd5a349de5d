"""Write the files that are generated from schemas.yaml: docs/operators.md and the type stubs.

python tools/generate.py           write them
python tools/generate.py --check   write nothing, and exit with 1 if one is stale
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from opreg.base.files import atomic_write
from opreg.catalogue.markdown import catalogue_markdown
from opreg.catalogue.stubs import functional_stub, net_stub
from opreg.registry import registry
from opreg.schema.builtin import builtin_names

ROOT = Path(__file__).resolve().parent.parent


def generated_files() -> dict[str, str]:
    schemas = [registry.schema(name) for name in sorted(builtin_names())]
    return {
        "docs/operators.md": catalogue_markdown(schemas),
        "opreg/nets/stubs/functional.pyi": functional_stub(schemas),
        "opreg/nets/stubs/net.pyi": net_stub(schemas),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    stale = {
        name: text
        for name, text in generated_files().items()
        if not (ROOT / name).exists() or (ROOT / name).read_text("utf-8") != text
    }
    for name, text in stale.items():
        if check:
            print(f"{name} is stale; run: python tools/generate.py")
            continue
        with atomic_write(ROOT / name) as file:
            file.write(text.encode())
        print(f"wrote {name}")
    return int(check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())
