"""The algebra's values and gradients against PyTensor's own, with none of PyTensor's rewrites."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import linalg

from pmlik.algebra import expression
from pmlik.algebra.calculus import gradient
from pmlik.algebra.expression import symbol
from pmlik.algebra.program import compile_program
from pmlik.algebra.translate import translate

SYMBOLS = {"a": symbol("a", varies=True), "b": symbol("b", varies=True), "x": symbol("x")}
POINTS = dict(zip("abx", np.random.default_rng(0).normal(size=(3, 40)), strict=True))
POINTS["x"][:8] = 0  # data has exact zeros


def positive(a):
    return pt.exp(a)


def number(truth):
    return pt.cast(truth, "float64")


# Each fires the rule that it is listed under, on inputs of both signs.
RULES = {
    "add": [
        lambda a, b, x: 0 + a + -b,
        lambda a, b, x: 1 + pt.erf(a),
        lambda a, b, x: -a + number(a > 0) + number(b > 0),
    ],
    "sub": [
        lambda a, b, x: (a - a) - (0 - b) - -a,
        lambda a, b, x: (1 - pt.sigmoid(a)) * (1 - -pt.expm1(b)) + (1 - 0.5 * pt.erfc(a)),
    ],
    "mul": [lambda a, b, x: -a * -b * -1 * 1 + pt.exp(a) * pt.exp(b), lambda a, b, x: pt.switch(x > 0, a, 0) * b],
    "div": [lambda a, b, x: -a / pt.exp(b) + 1 / (a / b) + a / 4 + a / a, lambda a, b, x: pt.switch(x > 0, 0, a) / b],
    "neg": [lambda a, b, x: -pt.switch(a > 0, b, 0) + pt.neg(-a)],
    "power": [
        lambda a, b, x: pt.exp(a) ** b + pt.sigmoid(a) ** b + a**2 + a**1 + a**0 + b**3,
        lambda a, b, x: (pt.abs(x) / positive(a)) ** positive(b),
    ],
    "log": [
        lambda a, b, x: pt.log(pt.exp(a)) + pt.log(pt.sigmoid(a)) + pt.log(pt.erfc(b)) + pt.log(-pt.expm1(a)),
        lambda a, b, x: pt.log(pt.sigmoid(a) * pt.softplus(b) / pt.erfc(a)) + pt.log(pt.switch(x > 0, a, b)),
    ],
    "log1p": [lambda a, b, x: pt.log1p(pt.exp(a)) + pt.log1p(-pt.exp(b)) + pt.log1p(-pt.sigmoid(a))],
    "exp": [lambda a, b, x: pt.exp(pt.log(pt.softplus(a))) + pt.exp(pt.log(b))],
    "sqrt": [lambda a, b, x: pt.sqrt(pt.exp(a))],
    "square": [lambda a, b, x: pt.square(pt.exp(a)) + pt.square(number(b > 0))],
    "absolute": [lambda a, b, x: pt.abs(pt.sigmoid(a)) + pt.abs(-pt.expm1(b)) + pt.abs(-pt.expm1(-pt.exp(b)))],
    "sign": [lambda a, b, x: b * pt.sign(pt.exp(a)) + a * pt.sign(-pt.expm1(b))],
    "gt": [
        lambda a, b, x: pt.switch(-pt.expm1(a) > 0, a, b) + pt.switch(pt.gt(1, -pt.expm1(a)), a, b),
        lambda a, b, x: a * (pt.exp(b) > 0) + b * pt.gt(0, pt.exp(a)),
    ],
    "ge": [lambda a, b, x: pt.switch(-pt.expm1(a) >= 0, a, b) + a * (0.5 * pt.erfc(b) >= 0)],
    "where": [
        lambda a, b, x: pt.switch(1, a, b) + pt.switch(x, a, a) + pt.switch(x, a, b),
        lambda a, b, x: a * pt.cast(pt.maximum(b, 0), "bool") + b * pt.cast(3 * x, "int64"),
        lambda a, b, x: a * (pt.maximum(number(a > 0), number(b > 0)) + number(x > 0)) + pt.exp(number(x > 0)),
    ],
    "and": [lambda a, b, x: a * ((pt.exp(a) > 0) & (b > 0))],
    "or": [lambda a, b, x: a * (pt.gt(0, pt.exp(a)) | (b > 0))],
}

UNARY = [
    *(pt.exp, pt.expm1, pt.log, pt.log1p, pt.neg, pt.sigmoid, pt.softplus, pt.erf, pt.erfc, pt.abs, pt.sqrt, pt.tanh),
    *(lambda a: 1 - a, lambda a: -pt.expm1(a), lambda a: 0.5 * pt.erfc(a), lambda a: 1 / a, lambda a: a**2),
    *(lambda a: number(a > 0), lambda a: number(pt.cast(a, "bool")), lambda a: number(a < 1)),
]
BINARY = [
    *(pt.add, pt.sub, pt.mul, pt.true_div, pt.maximum, pt.minimum),
    *(lambda a, b: pt.abs(a) ** b, lambda a, b: pt.switch(a > 0, b, 0), lambda a, b: pt.switch(a >= b, a, 2 * b)),
]


def random_graph(seed):
    def build(a, b, x):
        rng, nodes = np.random.default_rng(seed), [a, b, x, a * x]
        for _ in range(6):
            other = nodes[rng.integers(len(nodes))]
            unary, binary = UNARY[rng.integers(len(UNARY))], BINARY[rng.integers(len(BINARY))]
            nodes.append(unary(nodes[-1]) if rng.random() < 0.6 else binary(nodes[-1] + 0.1, other))
        return nodes[-1] + a * b

    return build


def assert_agrees(build):
    inputs = [pt.dvector(name) for name in SYMBOLS]
    output = build(*inputs)
    slopes = pt.grad(output.sum(), inputs[:2], disconnected_inputs="ignore")
    unrewritten = pytensor.compile.Mode("py", None)
    found = translate(build, SYMBOLS, interior=False).item()
    with np.errstate(all="ignore"):
        theirs = pytensor.function(inputs, [output, *slopes], unrewritten, on_unused_input="ignore")(*POINTS.values())
        ours = compile_program([found, *gradient(found, [SYMBOLS["a"], SYMBOLS["b"]])])(POINTS)
    # The stable forms may be finite where the plain ones overflow, or round to an edge.
    is_ordinary = np.abs(theirs).max(axis=0) < 1e6
    for own, other in zip(ours, theirs, strict=True):
        assert np.broadcast_to(own, 40)[is_ordinary] == pytest.approx(other[is_ordinary], rel=1e-7, abs=1e-7)
    return is_ordinary


def test_every_rule_has_a_case():
    assert RULES.keys() == expression._RULES.keys()


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_keeps_the_value_and_the_gradient(rule):
    assert all(assert_agrees(build).sum() >= 5 for build in RULES[rule])


def test_random_graphs():
    assert np.mean([assert_agrees(random_graph(seed)) for seed in range(120)]) > 0.5


def test_a_zero_base_has_second_derivatives():
    curve = translate(lambda a, b, x: 1 / (1 + (x / a) ** b), SYMBOLS, interior=False).item()
    inputs = [SYMBOLS["a"], SYMBOLS["b"]]
    second = [each for first in gradient(curve, inputs) for each in gradient(first, inputs)]
    with np.errstate(all="ignore"):
        assert compile_program(second)({"a": np.float64(2), "b": np.float64(0.7), "x": np.float64(0)}) == [0] * 4


@pytest.mark.parametrize("unit_diagonal", [False, True])
@pytest.mark.parametrize("shape", [(2,), (2, 2), (2, 3)])
def test_a_triangular_solve_takes_a_vector_or_a_matrix(shape, unit_diagonal):
    given = {"a": np.array([[2.0, 0], [1, 3]]), "b": np.random.default_rng(0).normal(size=shape)}
    options = {"lower": True, "unit_diagonal": unit_diagonal}
    found = translate(lambda a, b: pt.linalg.solve_triangular(a, b, **options), given)
    np.testing.assert_allclose(
        np.vectorize(lambda each: each.value)(found), linalg.solve_triangular(**given, **options)
    )
