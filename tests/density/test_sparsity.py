import numpy as np
import pytest
from scipy import sparse

import pmlik
from pmlik.density.sparsity import Sparsity


def from_groupings(*groupings, width=1):
    """Z'WZ + I for random weights. The first grouping has ``width`` effects a group."""
    rng, n = np.random.default_rng(0), len(groupings[0])
    columns = [np.eye(codes.max() + 1)[codes] for codes in groupings]
    columns[0] = (columns[0][:, :, None] * rng.normal(size=(n, 1, width))).reshape(n, -1)
    z = np.hstack(columns)
    matrices = np.array([z.T * rng.random(n) @ z + np.eye(z.shape[1]) for _ in range(2)])
    return matrices, np.arange(columns[0].shape[1]).reshape(-1, width)


ROWS, RANDOM = np.arange(1200), np.random.default_rng(1).integers
CHAIN = sparse.diags_array([-1.0, 2.5, -1.0], offsets=[-1, 0, 1], shape=(400, 400)).toarray()
PATTERNS = {
    "one grouping": from_groupings(ROWS // 10, width=3),
    "densely crossed": from_groupings(ROWS // 20, RANDOM(0, 15, 1200), width=2),
    "sparsely crossed": from_groupings(ROWS // 3, RANDOM(0, 150, 1200), RANDOM(0, 4, 1200)),
    "nested, with a small crossed factor": from_groupings(ROWS // 3, ROWS // 6, ROWS // 12, ROWS % 2, width=2),
    "a chain": (np.array([CHAIN, 2 * CHAIN]), None),
}


@pytest.mark.parametrize("one_side", [False, True])
@pytest.mark.parametrize("name", PATTERNS)
def test_a_factor_agrees_with_dense_algebra(name, one_side):
    matrices, blocks = PATTERNS[name]
    (rows, columns), size = np.nonzero(np.triu(matrices[0]) if one_side else matrices[0]), len(matrices[0])
    sparsity = Sparsity.of(rows, columns, size) if blocks is None else Sparsity(rows, columns, size, blocks)
    factor, vectors = sparsity.factor(matrices[:, rows, columns]), np.random.default_rng(0).normal(size=(2, size))
    inverses = np.linalg.inv(matrices)
    assert factor.log_det == pytest.approx(np.linalg.slogdet(matrices)[1])
    np.testing.assert_allclose(factor.solve(vectors), np.matvec(inverses, vectors), atol=1e-10)
    np.testing.assert_allclose(factor.inverse, inverses[:, rows, columns], atol=1e-10)
    np.testing.assert_allclose(sparsity.matrix(matrices[0, rows, columns]).toarray(), matrices[0])


@pytest.mark.parametrize("at", [0, -1])
def test_an_indefinite_matrix_has_no_log_determinant_and_spoils_no_other(at):
    matrices, blocks = PATTERNS["densely crossed"]
    matrices, (rows, columns) = matrices.copy(), np.nonzero(matrices[0])
    matrices[0, at, at] = -1
    with np.errstate(invalid="ignore"):
        found = Sparsity(rows, columns, len(matrices[0]), blocks).factor(matrices[:, rows, columns]).log_det
    assert np.isnan(found[0]) and found[1] == pytest.approx(np.linalg.slogdet(matrices[1])[1])


def test_many_nested_groups_are_fitted_and_as_many_crossed_ones_refused():
    rng, rows = np.random.default_rng(0), np.arange(60_000)
    frame = {"a": rows // 4, "b": rows // 8, "c": rng.integers(0, 7500, len(rows)), "y": rng.normal(size=len(rows))}
    at = {"Intercept": 0, "sd(a)": 1, "sd(b)": 1, "sigma": 1}
    cov = np.eye(8) + np.kron(np.eye(2), np.ones((4, 4))) + 1
    blocks = frame["y"].reshape(-1, 8)
    exact = -((blocks @ np.linalg.inv(cov) * blocks).sum() + len(blocks) * np.linalg.slogdet(2 * np.pi * cov)[1]) / 2
    assert pmlik.regression("y ~ (1|a) + (1|b)", frame).log_likelihood(at) == pytest.approx(exact)
    with pytest.raises(pmlik.InputError, match="crossed effects"):
        pmlik.regression("y ~ (1|a) + (1|c)", frame).find_MLE()
