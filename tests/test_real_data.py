"""The founding operators on public data sets."""

import math

import numpy as np
import pytest

import serrate as sr
from tests.support import loops
from tests.support.arrays import assert_same
from tests.support.peers import need


def test_pads_the_retail_baskets(data, host):
    lines = (data / "baskets" / "retail_part.dat").read_text().splitlines()
    baskets = [[int(item) for item in line.split()] for line in lines]
    x = sr.asragged(baskets).to(host)
    width = max(map(len, baskets))
    padded = sr.ragged.pad(x, fill=-1)
    assert padded.tolist() == [basket + [-1] * (width - len(basket)) for basket in baskets]
    assert sr.ragged.unpad(padded, x.lengths).tolist() == baskets
    expected = loops.pad(np.asarray(x.values), x.offsets.tolist(), 16)
    assert_same(sr.unzip(x.values, x.offsets, 16), expected)


def real_matrices(data):
    io, sparse = need("scipy.io"), need("scipy.sparse")
    for path in sorted((data / "matrices").rglob("*.mtx")):
        if "jumbled" not in path.name:  # SciPy cannot read it; it is west0067 again
            matrix = sparse.coo_array(io.mmread(path, spmatrix=False))
            if matrix.dtype.kind != "c":
                yield matrix


@pytest.mark.parametrize(
    ("name", "on_number", "on_scipy"),
    [
        ("relu", lambda v: max(v, 0), lambda m: m.maximum(0)),
        ("tanh", math.tanh, lambda m: m.tanh()),
        ("sqrt", lambda v: math.sqrt(v) if v >= 0 else math.nan, lambda m: m.sqrt()),
        ("sin", lambda v: math.sin(v) if math.isfinite(v) else math.nan, lambda m: m.sin()),
    ],
)
def test_functions_on_every_real_matrix(data, name, on_number, on_scipy):
    matrices = list(real_matrices(data))
    assert len(matrices) >= 12
    for matrix in matrices:
        cells = {}
        for row, column, value in zip(*(a.tolist() for a in (*matrix.coords, matrix.data))):
            cells[row, column] = cells.get((row, column), 0) + value
        for given in (matrix, matrix.tocsr(), sr.assparse(matrix).to_csr()):
            result = sr.assparse(getattr(sr.sparse, name)(given)).to_coo()
            assert list(zip(*result.indices.tolist())) == sorted(cells)
            expected = [on_number(cells[cell]) for cell in sorted(cells)]
            np.testing.assert_allclose(result.values, expected, rtol=9e-16, atol=0)
        with np.errstate(invalid="ignore"):
            theirs = on_scipy(matrix.tocsr())[tuple(result.indices)]
        np.testing.assert_allclose(result.values, theirs, rtol=2e-15, atol=0)
