import json
import re
import unicodedata

import numpy as np
import pytest
import yaml

import opreg
from opreg import SchemaError, core, functional
from opreg.registry import registry
from opreg.schema import builtin, document
from opreg.schema.loader import Lookup, read_schema
from tests.support import ROOT

CLEAN = """\
Ramp:
  doc: Une rampe à côté de zéro.
  inputs: {X: Entrée.}
  outputs:
    Y: Sortie.
  args:
    eps: {type: float, default: 1e-5, check: eps > 0, doc: Décalage.}
  formula: |
    t = X + eps
    t if t > 0 else 0
"""


def reindented(unit):
    return re.sub(r"^((?:  )+)", lambda found: unit * (len(found[1]) // 2), CLEAN, flags=re.MULTILINE)


SPELLINGS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "four spaces": reindented("    ").encode(),
    "one space": reindented(" ").encode(),
    "all indented": re.sub(r"^(?=.)", "  ", CLEAN, flags=re.MULTILINE).encode(),
    "trailing blanks": CLEAN.replace("\n", "  \n").encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "document marks": f"%YAML 1.1\n---\n# mine\n{CLEAN}...\n".encode(),
    "1.0E-05": CLEAN.replace("1e-5", "1.0E-05").encode(),
    ".00001": CLEAN.replace("1e-5", "+.00001").encode(),
    "quoted number": CLEAN.replace("1e-5", "'1e-5'").encode(),
    "JSON": json.dumps(yaml.safe_load(CLEAN), indent="\t").encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_as_the_clean_one(load, spelling):
    (schema,) = load(SPELLINGS[spelling])
    assert (schema.doc, schema.inputs[0].doc) == ("Une rampe à côté de zéro.", "Entrée.")
    assert schema.arguments["eps"].default == 1e-5
    np.testing.assert_array_equal(functional.ramp(np.array([-1.0, 2])), [0, 2 + 1e-5])


@pytest.mark.parametrize(
    "name", ["\N{MICRO SIGN}", "\N{GREEK SMALL LETTER ALPHA}", unicodedata.normalize("NFD", "écart")]
)
def test_names_may_have_accents(load, name):
    load(CLEAN.replace("eps", name))
    as_python_reads_it = unicodedata.normalize("NFKC", name)
    assert functional.ramp(np.ones(1), **{as_python_reads_it: 2.0}) == 3


FIRST = "First:\n  doc: Fine.\n  inputs: {X: In.}\n  outputs: {Y: Out.}\n  formula: X\n"
END = "    t if t > 0 else 0\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("formula:", "formla:", 8, "unknown key 'formla'. Did you mean 'formula'"),
        ("default:", "defualt:", 7, "Did you mean 'default'"),
        ("float", "flaot", 7, "Did you mean 'float'"),
        ("1e-5", "small", 7, "must be a number, found 'small'"),
        ("1e-5", "1e999", 7, "beyond the range"),
        ("1e-5", "nan", 7, "must be a number"),
        ("1e-5", "0,5", 7, "unknown key '5'"),
        ("1e-5", "-1", 7, "does not satisfy eps > 0"),
        ("eps > 0", "esp > 0", 7, "Did you mean 'eps'"),
        ("    eps:", "    engine:", 7, "keyword of CreateOperator"),
        ("    eps:", "    lambda:", 7, "not a valid name"),
        ("X + eps", "X + epz", 9, "unknown name 'epz'. Did you mean 'eps'"),
        ("t if", "tanhh(t) if", 10, "Did you mean 'tanh'"),
        ("t if", "t.real if", 10, "attribute access"),
        ("formula: |", "formula: >", 9, "start it with `|`"),
        ("  doc: Une", "  doc: Twice.\n  doc: Une", 3, "duplicate key 'doc'; it is first given on line 7"),
        ("  doc: Une rampe à côté de zéro.\n", "", 1, "Ramp lacks the key 'doc'"),
        ("Une rampe", "Note: une rampe", 2, "put quotes around"),
        ("Une rampe à côté de zéro.", "!!python/name:os.getcwd", 2, "tags"),
        ("Une rampe à côté de zéro.", "*missing", 2, "refers to nothing"),
        ("Entrée.", "Data, really.", 3, "put that in quotes"),
        ("Entrée.", "Data, NCHW", 3, "'NCHW' is never used"),
        ("Y: Sortie.", "Y: {dtypes: int32}", 5, "unknown key 'dtypes'"),
        ("Y: Sortie.", "dX: Sortie.", 3, "two meanings"),
        ("    Y:", "\tY:", 5, "not tabs"),
        ("Ramp:", "```yaml\nRamp:", 1, "remove the ```"),
        ("doc: Une", "doc:\xa0Une", 2, "no-break space"),
        ("  formula: |", "formula: |", 8, "indent it under"),
        ("Ramp:", "First:", 1, "duplicate key 'First'"),
        ("Ramp:", "FIRST:", 1, "only in case"),
        ("Ramp:", "Clone:", 1, "have a method Clone"),
        ("Ramp:", "FirstGradientGradient:", 1, "generated from the formula of First"),
        ("Ramp:", "my-op:", 1, "cannot name an operator"),
        ("Ramp:", "---\nRamp:", 2, "one YAML document"),
        (END, END + "  inplace: {Y: x}\n", 11, "Did you mean 'X'"),
        (END, END + "  dtypes: [float31]\n", 11, "Did you mean 'float32'"),
        (END, END + "  flops: nan\n", 11, "finite"),
        (END, END + "  shape: rows\n", 11, "unknown shape rule"),
        (END, END + "  gradient: {Y: dY}\n", 11, "unknown key 'Y'"),
        (END, END + "  gradient:\n    X: dy * 2\n", 12, "Did you mean 'dY'"),
        (END, END + "  gradient:\n    X: 2 * X\n", 12, "Multiply the slope by dY"),
        (END, "    e = exp(X)\n    e\n  gradient:\n    X: dY * e\n", 13, "Euler's number"),
        (END, END + "  gradient_of: Rleu\n", 11, "Did you mean 'Relu'"),
        (END, END + "  example: {inputs: {X: [[1], [1, 2]]}}\n", 11, "equal length"),
        (END, END + "  example: {inputs: {X: [one]}}\n", 11, "numbers only"),
        (END, END + "  example: {outputs: {Y: [1]}}\n", 11, "lacks the input 'X'"),
        (END, END + "  example: {inputs: {X: [1]}, args: {eps: -1}}\n", 11, "eps > 0"),
    ],
)
def test_a_mistake_names_its_file_and_line_and_registers_nothing(load, old, new, line, message, newline):
    assert old in CLEAN
    with pytest.raises(SchemaError) as caught:
        load((FIRST + CLEAN.replace(old, new, 1)).replace("\n", newline).encode())
    assert f"ops.yaml:{line + 5}: " in str(caught.value)
    assert message in str(caught.value)
    assert not core.IsOperator("First") and not core.IsOperator("Ramp")


def laughs():
    levels = [f"  a{i}: &a{i} [{', '.join([f'*a{i - 1}' if i else 'x'] * 9)}]\n" for i in range(12)]
    return "Op:\n" + "".join(levels)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: "#" * (document.MAX_FILE_BYTES + 1), "larger than the limit"),
        (lambda: "Op: " + "[" * 100_000, "limit is 32 levels"),
        (lambda: "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(40)), "limit is 32 levels"),
        (laughs, "aliases are expanded"),
        (lambda: f"a: &a {'x' * 100_000}\nb: [{'*a,' * 1000}]", "aliases are expanded"),
        (lambda: "Op: &self {doc: *self}", "refers to nothing"),
        (lambda: FIRST + "  args:\n" + "".join(f"    a{i}: 1\n" for i in range(101)), "limit is 100"),
        (lambda: CLEAN.encode("latin-1"), ":2: this is not UTF-8"),
        (lambda: b"Op:\n  doc: \0", ":2: not valid YAML"),
        (lambda: "# nothing yet\n", "declares no operator"),
        (lambda: "- Ramp\n", "expected a mapping"),
    ],
)
def test_an_oversized_or_alien_file_is_refused(load, content, message):
    with pytest.raises(SchemaError, match=message):
        load(content())


def test_a_damaged_file_loads_or_gives_a_schema_error(rng):
    entries = [text.decode() for text, _, _ in builtin._entries().values()]
    pieces = ["", "[]", "{}", "none", "true", "-1", "X", "[X, 1]", "{X: {}}", "'", "*a", "|", "string", "floats"]
    outcomes = set()
    for _ in range(1500):
        text = entries[rng.integers(len(entries))]
        spots = list(re.finditer(r"(?<=: )[^,{}\n]+|\w+(?=:)|\{[^{}\n]*\}|^.*\n", text, re.MULTILINE))
        spot = spots[rng.integers(len(spots))]
        damaged = text[: spot.start()] + pieces[rng.integers(len(pieces))] + text[spot.end() :]
        try:
            for name, entry in document.read_document(damaged.encode(), "ops.yaml").fields().items():
                read_schema(name, entry, Lookup(builtin.builtin_schema, builtin.builtin_names))
            outcomes.add("loaded")
        except SchemaError as error:
            assert re.match(r"ops\.yaml:\d+: ", str(error))
            outcomes.add("refused")
    assert outcomes == {"loaded", "refused"}


@pytest.mark.parametrize(
    ("path", "message"),
    [("missing.yaml", "cannot read missing.yaml"), (".", "cannot read"), (CLEAN, "not its text"), (3, "int")],
)
def test_a_path_that_is_no_file(path, message):
    with pytest.raises(SchemaError, match=message):
        opreg.load_schemas(path)


def test_anchors_and_merges_share_parts_between_entries(load):
    load("""
        Twice: &common
          doc: Scales.
          inputs: {X: In.}
          outputs: {Y: Out.}
          formula: 2 * X
        Thrice:
          <<: *common
          formula: 3 * X
    """)
    assert (functional.twice(np.ones(1)), functional.thrice(np.ones(1))) == (2, 3)


def test_the_built_in_file_is_valid_as_a_whole():
    """At start-up its entries are read one by one, which would not notice a name that is given twice."""
    entries = document.read_document((ROOT / "schemas.yaml").read_bytes(), "schemas.yaml").fields()
    assert sorted(entries) == sorted(builtin.builtin_names())
    assert [registry.schema(name).line for name in entries] == [entry.key_line for entry in entries.values()]


def test_aliases_are_a_list_or_have_notes(load):
    plain, noted, bare = load("""
        Plain: {doc: A., inputs: {X: x}, outputs: {Y: y}, formula: 2 * X, aliases: [double, twice]}
        Noted: {doc: B., instance_of: {Plain: {}}, aliases: {doubled: Rounds first., again: }}
        Bare: {doc: C., instance_of: {Plain: {}}}
    """)
    assert plain.aliases == {"double": "", "twice": ""}
    assert noted.aliases == {"doubled": "Rounds first.", "again": ""}
    assert bare.aliases == {}
