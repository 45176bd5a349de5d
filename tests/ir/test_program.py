from dataclasses import replace

import pytest

from opreg import core
from opreg.backends import CPU
from opreg.formula.parser import parse
from opreg.ir.kernel import Access
from opreg.ir.tensor import Spec
from opreg.planner.joining import build_program
from opreg.planner.operations import Operations


@pytest.fixture
def program():
    net = core.Net("small")
    net.MatMul([net.LeakyRelu("x", "h", alpha=0.5), "x"], "y")
    return build_program(Operations(net.Proto().op), 0, lambda name: Spec((4, 4), "float32", CPU), None)


@pytest.mark.parametrize(
    "text",
    [
        "a * X if X < 0 else X",
        "(X - (a - 1)) / (a * X)",
        "(-X)**2 - (-2)**a + -X**-a",
        "X if not (X < 0 or a < 1) else 0",
    ],
)
def test_a_node_prints_as_its_formula(text):
    assert repr(parse(text, ["X", "a"])) == text


def test_a_long_shared_part_is_printed_once():
    text = "t1 = exp(X * a + 1) / (1 + X * X)\nt1 * t1"
    assert repr(parse(text, ["X", "a"])) == text.replace("\n", "; ")


def test_a_program_prints_its_steps(program):
    lines = str(program).splitlines()
    assert lines[0] == "in %0 'x': float32[4, 4]"
    assert lines[1].startswith("%1 = kernel(%0) over [16] with [0.5] in float32: float32 <- scalar(0) * load(0) if ")
    assert lines[2] in (
        "%2 = matmul(%1, %0) (4, 4) @ (4, 4)",
        "%2 = product(%1, %0) [1] of [4] x [4] x 4, then over [4, 4] in float32: float32 <- load(0)",
    )


def test_the_verifier_finds_what_a_pass_could_break(program):
    program.verify({2})
    first, second = program.steps
    stray = first._replace(work=replace(first.work, accesses=(Access(1, (1,)), first.work.accesses[1])))
    unscaled = first._replace(work=replace(first.work, scalars=()))
    for steps, fault in [
        ([second, first], "before it is written"),
        ([first], "nothing writes"),
        ([stray, second], "leaves a buffer"),
        ([unscaled, second], "stray leaf"),
    ]:
        with pytest.raises(AssertionError, match=fault):
            replace(program, steps=steps).verify({2})
