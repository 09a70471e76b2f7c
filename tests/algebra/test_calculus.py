import pickle

import numpy as np
import pytest
from scipy import special

from pmlik.algebra import calculus
from pmlik.algebra.expression import call, symbol
from pmlik.algebra.operations import function
from pmlik.algebra.program import compile_program
from pmlik.algebra.terms import expand, recombine

X, Y = symbol("x", varies=True), symbol("y")


def evaluate(expression, **values):
    with np.errstate(all="ignore"):
        return compile_program([expression])({name: np.float64(value) for name, value in values.items()})[0]


@pytest.mark.parametrize("op", calculus._PARTIALS)
def test_each_derivative_rule(op):
    count = calculus._PARTIALS[op].__code__.co_argcount - 1
    values = {"log1mexp": (-0.7,), "beta_binomial_series": (2.5, 6, 0.45, 0.3)}.get(op, (0.7, 0.45, 0.3))
    point = dict(zip("abcd"[:count], values, strict=False))
    inputs = [symbol(name, varies=True) for name in point]
    output = call(op, *inputs)
    for name, slope in zip(point, calculus.gradient(output, inputs), strict=True):
        above, below = (evaluate(output, **point | {name: point[name] + h}) for h in (1e-6, -1e-6))
        assert evaluate(slope, **point) == pytest.approx((above - below) / 2e-6, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize(
    ("expression", "x", "expected"),
    [
        (call("log", 1 - call("sigmoid", X)), 800, -800),
        (call("log", 1 - -call("expm1", -call("exp", X))), 10, -np.exp(10)),
        (call("log1p", call("exp", X)), 1000, 1000),
        (call("log", call("exp", X) / call("exp", 2 * X)), 900, -900),
    ],
)
def test_rewrites_keep_the_tails(expression, x, expected):
    assert evaluate(expression, x=x) == pytest.approx(expected)


def test_a_branch_not_taken_does_not_poison_the_gradient():
    [slope] = calculus.gradient(call("where", call("gt", X, 0), call("sqrt", X), 3 * X), [X])
    assert evaluate(slope, x=-1) == 3


def test_an_exponential_family_needs_no_work_on_rows():
    poisson = Y * X - call("exp", X) - call("gammaln", Y + 1)
    [terms] = expand([poisson], frozenset({"x"}))
    assert all(mixed.equals(1) for _, mixed in terms)
    assert evaluate(recombine(terms), x=0.3, y=4) == pytest.approx(evaluate(poisson, x=0.3, y=4))


def test_expressions_keep_their_identity_through_pickling():
    assert pickle.loads(pickle.dumps(call("exp", X) + Y)) is call("exp", X) + Y


def test_the_fast_trigamma_is_scipys():
    x = np.geomspace(1e-8, 1e12, 500)
    assert function("tri_gamma")(x) == pytest.approx(special.polygamma(1, x), rel=1e-14, abs=0)
