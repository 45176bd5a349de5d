"""The largest float32 errors of formulas as papers print them, in opreg and as the same text in eager PyTorch.

python benchmarks/formula_errors.py. It prints a table of docs/accuracy.md.
"""

from __future__ import annotations

from typing import Any

import torch
from formulas import FORMULAS, as_function

import opreg
from opreg.checks.accuracy import audit
from opreg.checks.sweep import Subject, sweep
from opreg.checks.truth import quantities
from opreg.formula.nodes import const, substitute, var


def in_torch(entry: dict[str, Any], schema: Any) -> Subject:
    names = vars(torch) | {"sqrt": lambda x: x**0.5, "softplus": torch.nn.functional.softplus}
    function, wanted = as_function(entry, names), quantities(1, [0])

    def compute(columns: Any) -> Any:
        x = torch.tensor(columns[0], requires_grad=True)
        orders = [function(x)]
        for _ in wanted[1:]:
            orders += torch.autograd.grad(orders[-1].sum(), x, create_graph=True)
        return {key: each.detach().numpy() for key, each in zip(wanted, orders)}

    known = {var(name): const(value) for name, value in entry.get("args", {}).items()}
    values = substitute(schema.formula.values, known)
    return Subject(values, [var("X")], ["Y"], wanted, ["float32"], compute)


def main() -> None:
    print("| Activation | Typed as | Largest error, opreg | Misses, opreg | Misses, PyTorch |\n|---|---|---|---|---|")
    for entry in FORMULAS:
        schema = opreg.define("Typed", entry["formula"], **entry.get("args", {}))
        ours, theirs = audit(schema, types=["float32"]), sweep(in_torch(entry, schema), ["float32"])
        cells = [
            [f"{each.units:.1f}" for each in ours],
            *([str(len(x.misses)) for x in side] for side in (ours, theirs)),
        ]
        print(f"| {entry['name']} | `{entry['formula']}` | {' | '.join(map(', '.join, cells))} |", flush=True)


if __name__ == "__main__":
    main()
