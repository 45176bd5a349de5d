"""Type stubs for what the registry provides at run time, so that editors and type checkers see it too."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Sequence

from opreg import functional
from opreg.nets.net import Net
from opreg.schema.model import Arg, OpSchema
from opreg.schema.text import arg_rule, port_label, signature_text, value_text

_HEADER = "# Generated from schemas.yaml by `python tools/generate.py`.\n\n"
_TYPES = {
    "float": "float",
    "int": "int",
    "bool": "bool | int",
    "string": "str",
    "number": "float",
    "data_type": "int | str",
    "floats": "ArrayLike",
    "ints": "Iterable[int] | int",
    "strings": "Iterable[str] | str",
}


def _parameter(arg: Arg) -> str:
    if arg.required:
        return f"{arg.name}: {_TYPES[arg.type]}"
    default = value_text(arg.default)
    is_literal = default not in ("inf", "-inf", "nan")
    return f"{arg.name}: {_TYPES[arg.type]} | None = {default if is_literal else '...'}"


def _definition(name: str, parameters: Sequence[str], result: str, doc: Sequence[str], indent: str = "") -> str:
    wrapped = [line for part in doc for line in textwrap.wrap(part, 108) or [""]]
    docstring = "\n".join(wrapped).strip().replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    body = textwrap.indent(f'"""{docstring}\n"""', "    ")
    return textwrap.indent(f"def {name}({', '.join(parameters)}) -> {result}:\n{body}\n", indent)


def _argument_lines(schema: OpSchema) -> list[str]:
    return [f"{arg.name}: {arg.description} {f'({rule})' if (rule := arg_rule(arg)) else ''}" for arg in schema.args]


def net_stub(schemas: Sequence[OpSchema]) -> str:
    """Methods that are written out in `Net` have their own annotations."""
    methods = []
    for schema in schemas:
        if schema.name in vars(Net):
            continue
        parameters = ["self", "inputs: Names = None", "outputs: Names | int = None", *["*"] * bool(schema.args)]
        parameters += [*map(_parameter, schema.args), "**options: Any"]
        ports = [f"{port_label(port)}: {port.doc}" for port in (*schema.inputs, *schema.outputs)]
        doc = [schema.doc, "", signature_text(schema), "", *ports, *_argument_lines(schema)]
        result = "BlobReference" if schema.min_output == schema.max_output == 1 else "Any"
        methods.append(_definition(schema.name, parameters, result, doc, "    "))
    imports = "from opreg.nets.references import BlobReference, Names\n\n"
    return f"{_HEADER}{_imports(methods)}{imports}class OperatorMethods:\n" + "\n".join(methods)


def functional_stub(schemas: Sequence[OpSchema]) -> str:
    """Functions that are written out in `functional` have their own annotations."""
    functions = []
    for schema in schemas:
        function = getattr(functional, functional.function_name(schema.name), None)
        if function is not None and hasattr(function, "__signature__"):
            doc = [schema.doc, "", *_argument_lines(schema)]
            functions.append(
                _definition(function.__name__, _parameters(inspect.signature(function), schema), "Any", doc)
            )
    return _HEADER + _imports(functions) + "\n".join(functions)


def _parameters(signature: inspect.Signature, schema: OpSchema) -> list[str]:
    texts: list[str] = []
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(text.startswith("*") for text in texts):
            texts.append("*")
        star, default = "*" * (parameter.kind is parameter.VAR_POSITIONAL), " = None" * (parameter.default is None)
        texts.append(_parameter(schema.arguments[name]) if name in schema.arguments else f"{star}{name}: Any{default}")
    return texts


def _imports(definitions: Sequence[str]) -> str:
    used = "".join(definitions)
    standard = "from collections.abc import Iterable\n" * ("Iterable[" in used) + "from typing import Any\n\n"
    return standard + "from numpy.typing import ArrayLike\n\n" * (": ArrayLike" in used)
