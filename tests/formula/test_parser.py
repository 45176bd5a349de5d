import math

import numpy as np
import pytest

from opreg.formula import parser
from opreg.formula.evaluate import evaluate
from opreg.formula.nodes import var, walk
from opreg.formula.parser import FormulaError, parse, parse_condition, parse_outputs


def value(text, **names):
    return float(evaluate([parse(text, names)], {var(name): x for name, x in names.items()})[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-X**2", -9),
        ("2**-X", 0.125),
        ("2**X**2", 512),
        ("X - 1 - 1", 1),
        ("X / 2 / 3", 0.5),
        ("1e-5 + 1_000", 1000.00001),
        ("1 < X < 2", 0),
        ("1 < X <= 3 != 4", 1),
        ("(X > 0) - (X < 0)", 1),
        ("5 if X > 4 else 6 if X > 3 else 7", 7),
        ("1 if not X > 4 and (X == 3 or X < 0) else 2", 1),
        ("1 if X and X - 3 else 2", 2),
        ("max(1, X, 2) + min(X, -inf)", -math.inf),
        ("pi", math.pi),
        ("e", math.e),
        ("e = 2\ne**X", 8),
        ("relu(-X) + relu(X) + 10 * sign(-X) + 100 * sign(0 * X)", -7),
        ("clip(X, 0, 2) + clamp(X, 5, 6)", 7),
        ("hypot(X, 4) + log2(8) + ceil(X / 2) + round(X - 0.5)", 12),
        ("sign = 2\nclip = sign * sign(X)\nclip(clip, 0, 9)", 2),
        ("t = X + 1  # a comment\nbig = t > 3\nt * t if big else 0", 16),
        ("t = X + 1; t * 2", 8),
        ("\n    t = (X\n      + 1)\n    -t\n  ", -4),
        ("t = X + 1\n        t * 2", 8),
        ("t = X + 1\r\nt * 2\r\n", 8),
    ],
)
def test_a_formula_means_what_python_would(text, expected):
    assert value(text, X=3.0) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + 1", "unknown name 'x'. Did you mean 'X'"),
        ("alhpa * X", "Did you mean 'alpha'"),
        ("sigmod(X)", "Did you mean 'sigmoid'"),
        ("frobnicate(X)", "Known functions: abs"),
        ("where(X, 1)", "where takes 3"),
        ("clip(X, 1)", "takes 3"),
        ("mean(X)", "unknown function"),
        ("np.exp(X)", "attribute access.*Did you mean 'exp'"),
        ("math.pi", "Did you mean 'pi'"),
        ("X.__class__", "attribute access"),
        ("exp", "exp is a function"),
        ("X ^ 2", r"Did you mean \*\*"),
        ("(X > 0) & (X < 1)", "Did you mean `and`"),
        ("X % 2", "floor"),
        ("X[0]", "indexing"),
        ("exp(X, 2)", "takes 1"),
        ("max(X)", "takes 2"),
        ("exp(x=X)", "positional"),
        ("X or alpha", "a if c else b"),
        ("X > 0 and X", "a if c else b"),
        ("X = 1\nX", "already has a meaning"),
        ("t = 1\nt = 2\nt", "already has a meaning"),
        ("t = X", "does not give"),
        ("t = exp(X)\n+ 1", "parentheses"),
        ("t = exp(X)\n   - 1", "parentheses"),
        ("X\n+ 1", "each line"),
        ("row_sum(X)", "unknown function"),
        ("1e999", "beyond the range"),
        ("X \N{MINUS SIGN} 1", "invalid character"),
        ("X +", "cannot read"),
        ("X\0", "cannot read"),
        ("\ud800", "cannot read"),
        ("  # nothing", "empty"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(FormulaError, match=message):
        parse(text, ["X", "alpha"])


@pytest.mark.parametrize(
    "template",
    [
        "{}",
        "X + {}",
        "__import__('os') or {}",
        "(lambda: {})()",
        "[{} for _ in (1,)]",
        "f'{{{}}}'",
        "(t := {})",
        "exp(*[{}])",
        "import os; {}",
        "def f(): pass\n{}",
        "t: {} = 1\nX",
        "X if X in {} else 0",
        "1j * {}",
    ],
)
def test_nothing_is_executed(template, tmp_path):
    witness = tmp_path / "witness"
    with pytest.raises(FormulaError):
        parse(template.format(f'open("{witness}", "w")'), ["X"])
    assert not witness.exists()


@pytest.mark.parametrize("name", ["atan", "tan", "sinh", "cosh", "asinh", "atanh", "erfc", "log2"])
def test_a_function_is_the_one_of_that_name(name):
    assert value(f"{name}(X)", X=0.3) == pytest.approx(getattr(math, name)(0.3), rel=1e-14)


def test_a_power_of_e_is_exp_unless_e_is_the_user_s():
    assert parse("e**-X", ["X"]) is parse("exp(-X)", ["X"])
    assert value("e**X", X=3.0, e=2.0) == 8


def test_constants_are_not_worked_out_as_python_integers():
    assert value("9**9**9**9") == math.inf


@pytest.mark.parametrize(
    "text",
    [
        "X" + " " * parser.MAX_CHARACTERS,
        "(" * 5000 + "X" + ")" * 5000,
        "-" * 19_000 + "X",
        "X" + "+X" * 9_000,
        "X" + "**X" * 6_000,
        "exp(" * 151 + "X" + ")" * 151,
        "max(" + "X," * 2_001 + ")",
        "".join(f"t{i}=X+X\n" for i in range(700)) + "X",
        "".join(f"t{i}=X**{i}\n" for i in range(201)) + "X",
    ],
    ids=range(9),
)
def test_a_formula_past_a_limit_is_refused(text):
    with pytest.raises(FormulaError, match="the limit is"):
        parse(text, ["X"])


def test_a_formula_at_the_limits_is_read():
    assert value("abs(" * 149 + "X" + ")" * 149, X=-2.0) == 2
    doubling = "t0 = X\n" + "".join(f"t{i + 1} = t{i} + t{i}\n" for i in range(600)) + "t600"
    assert len(walk([parse(doubling, ["X"])])) == 601
    assert value(doubling, X=1.0) == 2.0**600


def test_an_error_knows_its_line():
    with pytest.raises(FormulaError) as caught:
        parse("a = X\n\nb = (a +\n  q)\nb", ["X"])
    assert caught.value.line == 4


def test_outputs_are_assigned_by_name():
    roots = parse_outputs("B = X + 1\nA = B > 2", ["X"], ["A", "B"])
    np.testing.assert_array_equal(evaluate(roots, {var("X"): np.array([0.0, 2])}), [[0, 1], [1, 3]])
    with pytest.raises(FormulaError, match="does not give B"):
        parse_outputs("A = X", ["X"], ["A", "B"])
    with pytest.raises(FormulaError, match="Y is given already"):
        parse_outputs("Y = X\n2 * X", ["X"], ["Y"])


def test_a_condition_is_one_expression():
    assert evaluate([parse_condition("a or b > 1", ["a", "b"])], {var("a"): 0, var("b"): 2})[0]
    with pytest.raises(FormulaError, match="single condition"):
        parse_condition("a = 1", ["a"])
