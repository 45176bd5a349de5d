"""A sweep of an argument needs one form for each power of two, not one for each value."""

import mpmath as mp
import numpy as np
import pytest

import opreg
from opreg.ops.formulas import lowering


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("softplus(X - a)", lambda x, a: mp.log1p(mp.exp(x - a))),
        ("X * ndtr(X - a)", lambda x, a: x * mp.ncdf(x - a)),  # It has a quick form only for one value at a time.
    ],
)
def test_further_shifts_need_no_new_form(text, truth, monkeypatch):
    forms, checked_form = [], lowering.checked_form
    monkeypatch.setattr(lowering, "checked_form", lambda *given: forms.append(given) or checked_form(*given))
    opreg.define("Swept", text, a=1.0)
    x = np.linspace(-2, 9, 12, dtype=np.float32)
    for a in np.linspace(4.1, 7.9, 24)[1:-1].tolist():
        expected = [float(truth(mp.mpf(each), mp.mpf(a))) for each in x.tolist()]
        np.testing.assert_allclose(opreg.functional.swept(x, a=a), expected, 1e-6)
    assert len(forms) == 1
