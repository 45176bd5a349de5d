"""Every pointwise activation against its definition."""

import numpy as np
import pytest

from opreg.formula.nodes import walk
from opreg.registry import registry
from opreg.runtime.eager import run_operator
from opreg.schema import forms
from opreg.schema.arguments import resolve_arguments
from tests.ops.activations import measure
from tests.ops.activations.definitions import BOUNDED, CASES
from tests.ops.activations.measure import FLOATS, assert_at_most, derivatives, ulps


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.id)


def test_every_activation_has_independent_expected_values():
    activations = {schema.name for schema in registry.pointwise() if schema.family == "activation"}
    assert {name for name in activations if not registry.is_users(name)} == {case.op for case in BOUNDED}


def test_no_pointwise_activation_has_python_of_its_own():
    names = {case.op for case in CASES}
    assert [name for name in names if registry.code(name).maker or registry.entry(name).implementation(-1)] == []


@each(CASES)
def test_the_float64_definition_agrees_with_mpmath(case):
    x = measure.sample(np.float32, 20)
    np.testing.assert_allclose(case.wide(x), case.exact(x), rtol=1e-10, atol=1e-300)


@each(CASES)
def test_float32_values_and_slopes(case):
    x = measure.sample(np.float32, 40_000)
    x = x[abs(x * np.float64(case.args.get("alpha", 1))) < 87] if case.variant and case not in BOUNDED else x
    y, slope = derivatives(case, x, 1)
    assert_at_most(measure.forward_errors(case, x, y, case.wide(x)), case.ulps, x)
    want = measure.wide_slope(case, x)
    assert_at_most(np.where(np.isnan(want), 0, abs(slope - want)), 1.5e-6, x)


@each(CASES)
def test_float64_values(case):
    x = measure.sample(np.float64, 60)
    (y,) = derivatives(case, x, 0)
    errors = measure.forward_errors(case, x, y, case.exact(x)) * np.finfo(np.float64).eps
    assert_at_most(errors, case.relative, x)


@each(BOUNDED)
@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_16_bit_input(case, dtype):
    x = measure.every_value(dtype)
    (y,) = run_operator(case.op, measure.inputs_of(case, x), case.args)
    assert y.dtype == dtype
    assert_at_most(ulps(y, measure.with_limits(case, x)), 1, x)


MODERATE = [0, 1e-3, 0.25, 0.75, 1.25, 1.99, 2.01, 2.75, 4.5, 7, 12, 17, 19.5, 24, 26, 45, 89, 100]
HUGE = [710, 999, 1000, 1001, 2e4, 1e14, 1e19, 1e21, 3e38, 1e160, 1.7e308, np.inf]


@each(CASES)
@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_orders_one_to_three_from_zero_to_infinity(case, dtype):
    with np.errstate(over="ignore"):
        x = np.array([sign * size for size in MODERATE + HUGE for sign in (1, -1)]).astype(dtype)
    x = x[~np.isin(x, list(case.kinks))]
    *found, at_nan = np.transpose(derivatives(case, np.append(x, dtype.type(np.nan)), 3))
    tolerance = 2e-6 if dtype == np.float32 else 1e-14
    for order, got in enumerate(np.transpose(found)):
        with np.errstate(over="ignore"):
            want = case.exact(x, order).astype(dtype)
        scale = max(abs(want[np.isfinite(want)]).max(), 1) if order else 1
        np.testing.assert_allclose(got, want, 2 * tolerance, tolerance * scale, err_msg=f"order {order} at {x}")
    # A derivative that is zero everywhere has no operator, so nothing could carry a NaN to it.
    is_computed = [order < 2 or abs(case.exact(x, order)).max() > 1e-9 for order in range(4)]
    assert np.isnan(at_nan[is_computed]).all()


@each(BOUNDED)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_slopes_at_kinks_and_infinities_are_exact(case, dtype):
    limits = case.exact([-np.inf, np.inf], 1).round(20)
    x = np.array([*case.kinks, -np.inf, np.inf]).astype(dtype)
    want = np.array([*case.kinks.values(), *limits]).astype(dtype).astype(np.float64)
    np.testing.assert_allclose(derivatives(case, x, 1)[1].astype(np.float64), want, rtol=1e-15)


@each([case for case in CASES if case.variant and case.kinks])
def test_slopes_at_kinks_with_other_arguments(case):
    x = np.array(list(case.kinks), np.float32)
    assert derivatives(case, x, 1)[1].tolist() == list(case.kinks.values())


@each([case for case in BOUNDED if 0 in case.kinks])
def test_the_sign_of_a_zero_does_not_change_the_slope(case):
    negative, positive = derivatives(case, np.array([-0.0, 0.0], np.float32), 1)[1]
    assert negative == positive


@each(BOUNDED)
def test_an_element_does_not_depend_on_its_place_or_on_running_in_place(case, rng):
    x = (3 * rng.standard_normal(1027)).astype(np.float32)
    x[::7] = rng.choice([np.nan, np.inf, -np.inf, -0.0, *case.kinks], x[::7].size)
    whole = derivatives(case, x, 1)
    for size in (0, 1, 7, 8, 9, 31, 32, 33, 63, 64, 65):
        for got, want in zip(derivatives(case, x[100 : 100 + size], 1), whole):
            np.testing.assert_array_equal(got, want[100 : 100 + size], strict=True)
    if registry.schema(case.op).inplace:
        reads_x = case.op in ("PRelu", "HardSwish", "Softsign", "Shrink", "Tanhshrink")
        for got, want in zip(derivatives(case, x, 0 if reads_x else 1, in_place=True), whole):
            np.testing.assert_array_equal(got, want, strict=True)


@each(BOUNDED)
@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_16_bit_slopes_are_off_by_no_more_than_a_rounded_output_explains(case, dtype):
    x = measure.every_value(dtype)
    with np.errstate(invalid="ignore"):
        x = x[np.isfinite(x)]
    y, slope = (each.astype(np.float64) for each in derivatives(case, x, 1))
    want = measure.wide_slope(case, x)
    # An input whose output rounds onto that of a kink counts as on it.
    is_settled = np.isnan(want) | np.isin(y, case.wide(list(case.kinks)))
    assert_at_most(np.where(is_settled, 0, abs(slope - want)), 1.5 * measure.spacing(1, dtype), x)


@each([case for case in BOUNDED if case.second_input is None])
def test_derivatives_stay_small(case):
    schema = registry.schema(case.op)
    form = forms.first_gradient_form(forms.forward_form(schema, 1), resolve_arguments(schema, case.args), ())
    for _ in range(2):
        form = forms.higher_gradient_form(form, ())
    assert len(walk(form.values)) < 400
