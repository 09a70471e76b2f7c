"""What pmlik relies on in each undocumented name that it takes from a library."""

import re
from pathlib import Path

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import FunctionGraph, vectorize_graph
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter, in2out
from pytensor.tensor.blockwise import Blockwise

from pmlik import internals

PLAIN = {"mode": "FAST_COMPILE"}


def test_each_name_is_tested_here_and_imported_nowhere_else():
    own, package = Path(__file__).read_text(encoding="utf-8"), Path(internals.__file__).parent
    assert [name for name in internals.__all__ if f"internals.{name}" not in own] == []
    direct = re.compile(
        rf"^\s*from (pymc|pytensor|nutpie|formulaic)\S* import .*\b(_\w+|{'|'.join(internals.__all__)})\b", re.M
    )
    assert [path.name for path in package.rglob("*.py") if direct.search(path.read_text("utf-8"))] == ["internals.py"]


def test_default_transforms_have_names_and_bounds():
    assert internals.default_transform(pm.Normal.dist()) is None
    log = internals.default_transform(pm.Gamma.dist(2, 1))
    assert (log.name, internals.get_transformed_name("s", log)) == ("log", "s_log__")
    uniform = pm.Uniform.dist(1, 4)
    ends = internals.default_transform(uniform).args_fn(*uniform.owner.inputs)
    assert [end.eval(**PLAIN) for end in ends] == [1, 4]


def test_a_distributions_centre_and_mean():
    assert internals.support_point(pm.Normal.dist(3, 2)).eval(**PLAIN) == 3
    assert internals.mean(pm.Gamma.dist(6, 2)).eval(**PLAIN) == pytest.approx(3)


def test_random_parents_are_seen():
    assert internals.rvs_in_graph([2 * pm.Normal.dist()])
    assert not internals.rvs_in_graph([2 * pt.constant(1.0)])


def test_the_initial_point_is_transformed():
    with pm.Model() as model:
        pm.HalfNormal("s", 3)
    [start] = internals.make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies={},
        return_transformed=True,
    )
    assert start.eval(**PLAIN) == pytest.approx(np.log(3))


def test_a_prior_can_be_replaced():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), observed=[1.0])
    graph, memo = fgraph_from_model(model)
    dist = pm.Normal.dist(5, 1)
    internals.toposort_replace(graph, [(memo[model["mu"]], internals.model_free_rv(dist, dist.type("mu"), None, "mu"))])
    logp = model_from_fgraph(graph).compile_logp(**PLAIN)({"mu": 5.0})
    assert logp == pytest.approx(-np.log(2 * np.pi) - 8)


def test_a_failed_check_becomes_minus_infinity():
    sigma = pt.dscalar()
    graph = FunctionGraph([sigma], [pm.logp(pm.Normal.dist(0, sigma), 1.0)], clone=False)
    in2out(internals.local_check_parameter_to_ninf_switch).rewrite(graph)
    with np.errstate(invalid="ignore"):
        assert graph.outputs[0].eval({sigma: -1}, **PLAIN) == -np.inf


def test_an_inner_graph_is_inlined_and_a_graph_becomes_python():
    x = pt.dscalar()
    [inlined] = internals.inline_ofg_node(OpFromGraph([x], [pt.exp(x)])(x).owner)
    assert internals.fgraph_to_python(FunctionGraph([x], [inlined]), lambda op, **_: np.exp)(0.0) == (1.0,)


def test_vectorised_indexing_leaves_no_loop():
    point, points = pt.tensor(shape=(6,)), pt.tensor(shape=(None, 6))
    graph = FunctionGraph([points], [vectorize_graph(point[1:5].reshape((2, 2))[0].inc(1.0), {point: points})])
    EquilibriumGraphRewriter(internals.LOWERINGS, max_use_ratio=10).rewrite(graph)
    assert [node.op for node in graph.apply_nodes if isinstance(node.op, Blockwise)] == []


def test_nutpie_samples_a_python_density():
    model = internals.from_pyfunc(
        1, lambda: lambda z: (-(z @ z) / 2, -z), lambda *_: lambda z: {"z": z.copy()}, [np.dtype(float)], [(1,)], ["z"]
    )
    draws = nutpie.sample(model, chains=1, seed=0, progress_bar=False)["posterior"]["z"]
    assert float(draws.std()) == pytest.approx(1, abs=0.15)


def test_a_formulas_tokens_know_their_kind_and_place():
    tokens = list(internals.tokenize("y ~ log(`a b`) + x"))
    assert [token.token for token in tokens] == ["y", "~", "log(`a b`)", "+", "x"]
    assert (tokens[2].kind.value, tokens[2].source_start) == ("python", 4)


def test_a_quoted_name_becomes_an_identifier():
    assert internals.sanitize_variable_names("log(`a b`)", {"a b": None}, {}) == "log( a_b )"


def test_an_index_is_rebuilt_from_an_operations_inputs():
    node = pt.matrix()[1:, [0, 2]].owner
    rows, columns = internals.unflatten_index_variables(
        [each.eval(**PLAIN) for each in node.inputs[1:]], node.op.idx_list
    )
    assert (rows, columns.tolist()) == (slice(1, None), [0, 2])
