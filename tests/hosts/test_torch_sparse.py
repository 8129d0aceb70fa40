import pytest

import serrate as sr
from tests.support.peers import need
from tests.support.process import output_of

torch = need("torch")

DENSE = torch.tensor(
    [[0, -1.5, 0, 0, 2, 0], [0] * 6, [3, 0, 0, 0, 0, -4], [0, 0, 0.5, 0, 0, 0]], dtype=torch.float64
)
BATCH = torch.stack([DENSE, DENSE.flip(0) * 2])
HYBRID = torch.stack([DENSE, DENSE * 3], -1)
FORMS = {
    "coo": (DENSE, lambda d: d.to_sparse()),
    "coo rows": (DENSE, lambda d: d.to_sparse(1)),
    "coo 3-D": (BATCH, lambda d: d.to_sparse()),
    "csr": (DENSE, lambda d: d.to_sparse_csr()),
    "csc": (DENSE, lambda d: d.to_sparse_csc()),
    "bsr": (DENSE, lambda d: d.to_sparse_bsr((2, 3))),
    "bsc": (DENSE, lambda d: d.to_sparse_bsc((2, 3))),
    "batched csr": (BATCH, lambda d: d.to_sparse_csr()),
    "batched csc": (BATCH, lambda d: d.to_sparse_csc()),
    "batched bsr": (BATCH, lambda d: d.to_sparse_bsr((2, 3))),
    "hybrid csr": (HYBRID, lambda d: d.to_sparse_csr(dense_dim=1)),
    "empty csr": (DENSE * 0, lambda d: d.to_sparse_csr()),
    "empty coo": (DENSE * 0, lambda d: d.to_sparse()),
}


@pytest.mark.parametrize(("dense", "convert"), FORMS.values(), ids=FORMS)
def test_every_layout_comes_back_as_itself(dense, convert):
    x = convert(dense)
    with torch.sparse.check_sparse_tensor_invariants():
        result = sr.sparse.relu(x)
        result.clone()
    assert (result.layout, result.shape, result._nnz()) == (x.layout, x.shape, x._nnz())
    assert torch.equal(result.to_dense(), dense.relu())
    assert torch.equal(x.to_dense(), dense)
    assert torch.equal(sr.assparse(x).to_dense(), dense)
    assert torch.equal(sr.assparse(x).to_native().to_dense(), dense)


@pytest.mark.parametrize(("dense", "convert"), FORMS.values(), ids=FORMS)
def test_gradients_reach_the_stored_entries_to_second_order(dense, convert):
    x = convert(dense).requires_grad_()
    stored = sr.assparse(x.detach())
    stored = stored.with_values(torch.ones_like(stored.values)).to_dense()
    weights = torch.arange(dense.numel()).reshape(dense.shape)
    loss = (sr.assparse(sr.sparse.sin(x)).to_dense() * weights).sum()
    (first,) = torch.autograd.grad(loss, x, create_graph=True)
    assert first.layout is (
        x.layout if x.layout is torch.sparse_csr and x.ndim == 2 else torch.sparse_coo
    )
    torch.testing.assert_close(first.detach().to_dense(), dense.cos() * weights * stored)
    (second,) = torch.autograd.grad(sr.assparse(first).values.sum(), x)
    torch.testing.assert_close(second.to_dense(), -dense.sin() * weights * stored)


@pytest.mark.parametrize("form", ["coo", "csr"])
@pytest.mark.parametrize(
    "loss",
    [
        lambda y: y.to_dense().square().sum(),
        lambda y: y.values().square().sum(),
        lambda y: torch.sparse.mm(y, torch.arange(12.0).reshape(6, 2).double()).sum(),
        lambda y: (y @ torch.arange(12.0).reshape(6, 2).double()).sum(),
    ],
)
def test_torchs_own_operators_differentiate_through_ours(form, loss):
    ours, theirs = (FORMS[form][1](DENSE).requires_grad_() for _ in "ab")
    loss(sr.sparse.tanh(ours)).backward()
    dense = DENSE.tanh().requires_grad_()
    loss(dense.to_sparse()).backward()
    expected = dense.grad.to_dense() * (1 - DENSE.tanh() ** 2) * (theirs.detach().to_dense() != 0)
    torch.testing.assert_close(ours.grad.to_dense(), expected)


@pytest.mark.parametrize("form", ["coo", "csr", "bsr", "batched csc"])
@pytest.mark.parametrize("upstream", ["dense", "coo", "same layout"])
def test_an_upstream_gradient_may_have_any_pattern(form, upstream):
    dense, convert = FORMS[form]
    gradient = dense.roll(1, -1) + dense * (dense > 0)
    x = convert(dense).requires_grad_()
    given = {"dense": torch.clone, "coo": torch.Tensor.to_sparse, "same layout": convert}[upstream]
    (result,) = torch.autograd.grad(sr.sparse.square(x), x, given(gradient))
    assert torch.equal(result.to_dense(), 2 * dense * gradient)


def test_duplicates_each_get_their_cells_gradient():
    values = torch.tensor([1.0, 5.0, 3.0], requires_grad=True)
    x = torch.sparse_coo_tensor([[1, 0, 1]], values, (2,))
    sr.sparse.sqrt(x).to_dense().sum().backward()
    assert values.grad.tolist() == pytest.approx([0.25, 0.5 / 5**0.5, 0.25])
    assert not x.is_coalesced()


def test_gradients_accumulate_and_leave_the_input_alone():
    x = DENSE.to_sparse_csr().requires_grad_()
    for _ in range(2):
        sr.sparse.square(x).values().sum().backward()
    assert torch.equal(x.grad.to_dense(), 4 * DENSE)
    x.grad.zero_()
    sr.sparse.relu(x.detach()).zero_()
    assert torch.equal(x.detach().to_dense(), DENSE)


def test_gradients_take_memory_by_the_entries():
    printed = output_of("""
        import torch
        n = 1_000_000  # a dense gradient would need 4 TB
        values = torch.ones(n, requires_grad=True)
        x = sr.Csr(torch.arange(n + 1), torch.arange(n), values, (n, n))
        for kind in (x, x.to_coo()):
            sr.sparse.square(kind.to_native()).values().sum().backward()
        print(values.grad.unique().tolist())
    """)
    assert printed == "[4.0]"


def test_indices_that_torch_never_checked_are_refused():
    x = torch.sparse_csr_tensor([0, 1], [9], [1.0], (1, 2), check_invariants=False)
    with pytest.raises(IndexError, match=r"columns\[0\] = 9"):
        sr.sparse.relu(x)


def test_a_batch_that_torch_cannot_hold_is_refused():
    x = sr.Csr.from_dense(torch.tensor([[[1, 1]], [[0, 1]]]))
    with pytest.raises(ValueError, match="from 1 to 2; call to_coo"):
        x.to_native()


def test_a_result_may_be_edited_in_place_before_backward():
    x = torch.tensor([[0, 1.0, 0, 2]]).to_sparse_csr().requires_grad_()
    y = sr.sparse.square(x)
    y.add_(torch.tensor([[5.0, 0, 0, 0]]).to_sparse_csr())
    y.values().sum().backward()
    assert x.grad.to_dense().tolist() == [[0, 2, 0, 4]]
