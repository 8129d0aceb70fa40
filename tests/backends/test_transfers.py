"""Operators that make new rows or patterns plan them on the device, and move next to nothing."""

import copy
import itertools
import types

import numpy as np
import pytest

import serrate as sr
from tests.support import devices
from tests.support.arrays import on, to_numpy
from tests.support.peers import need

r = sr.ragged
WIDTH = 6  # no row is longer
PLAN_BYTES = 160  # what a call may upload: the ends of the one row that a scan runs along


class Device:
    """`put` places an array there. `reads` and `uploads` have the bytes of each transfer."""

    def __init__(self, put):
        self.put, self.reads, self.uploads = put, [], []

    def counted(self, call):
        self.reads.clear(), self.uploads.clear()
        return call(), list(self.reads), sum(self.uploads)

    def noting(self, patch, owner, name, log, size):
        function = getattr(owner, name)

        def noted(*args, **options):
            log.append(size(*args))
            return function(*args, **options)

        patch.setattr(owner, name, noted)


@pytest.fixture
def opencl(monkeypatch):
    cl, host = need("pyopencl"), need("serrate.hosts.pyopencl.host").PyOpenCL
    devices.queue()
    device = Device(lambda array: on("pyopencl", np.asarray(array)))

    def copied(queue, target, origin):
        return (target if isinstance(target, np.ndarray) else origin).nbytes

    device.noting(monkeypatch, cl, "enqueue_copy", device.reads, copied)
    device.noting(monkeypatch, host, "from_numpy", device.uploads, lambda _, array: array.nbytes)
    return device


@pytest.fixture
def stand_in(monkeypatch, torch):
    """Tensors in main memory, taken for a GPU's, and so on the portable back end."""
    module = need("serrate.hosts.torch.host")
    host = module.TorchDevice(torch.device("cpu"))
    host.device, device = "cuda:0", Device(lambda array: torch.tensor(np.asarray(array)))
    monkeypatch.setattr(need("torch._dynamo.eval_frame"), "cached_backends", {})  # none compiled
    monkeypatch.setattr(module.Torch, "at", lambda self, array: host)
    device.noting(monkeypatch, host, "from_numpy", device.uploads, lambda array: array.nbytes)
    for name in ("cpu", "item", "tolist", "__bool__", "__int__", "__index__", "__float__"):
        device.noting(monkeypatch, torch.Tensor, name, device.reads, lambda tensor: tensor.nbytes)
    return device


@pytest.fixture(params=["opencl", "stand_in"])
def device(request):
    return request.getfixturevalue(request.param)


def batch(put, count):
    """Arguments as arrays on the device, and the same as lists."""
    rng = np.random.default_rng(count)
    lengths = rng.integers(0, WIDTH + 1, count)
    offsets, starts = np.append(0, lengths.cumsum()), rng.integers(0, lengths + 1)
    total = int(offsets[-1])
    arrays = {
        "values": rng.integers(1, 9, total).astype("float32"),
        "ids": rng.integers(-count, count, count + 3),
        "chosen": rng.random(count) < 0.5,
        "starts": starts,
        "spans": rng.integers(0, lengths - starts + 1),
        "lengths": lengths,
        "padded": rng.integers(1, 9, (count, WIDTH)).astype("float32"),
        "mask": rng.random((count, WIDTH)) < 0.5,
        "keep": rng.random(total) < 0.5,
        "owners": rng.integers(0, count, total),
        "columns": rng.integers(0, 5, total),
    }
    there = types.SimpleNamespace(count=count, **{k: put(a) for k, a in arrays.items()})
    here = types.SimpleNamespace(count=count, **{k: a.tolist() for k, a in arrays.items()})
    there.x = sr.Ragged(there.values, put(offsets))
    here.x, here.keep = (
        [items[a:b] for a, b in itertools.pairwise(offsets)] for items in (here.values, here.keep)
    )
    return there, here


def _grouped(b, count):
    rows = [[] for _ in range(count)]
    for value, owner in zip(b.values, b.owners):
        rows[owner].append(value)
    return rows


def _kept(rows, masks):
    return [list(itertools.compress(row, mask)) for row, mask in zip(rows, masks)]


# Each is a call that takes `size`, and its loop.
SIZED = {
    "take": (lambda b, **s: r.take(b.x, b.ids, **s), lambda b: [b.x[i] for i in b.ids]),
    "window": (
        lambda b, **s: r.window(b.x, b.starts, b.spans, **s),
        lambda b: [row[i : i + n] for row, i, n in zip(b.x, b.starts, b.spans)],
    ),
    "window from an int": (
        lambda b, **s: r.window(b.x, 0, b.spans, **s),
        lambda b: [row[:n] for row, n in zip(b.x, b.spans)],
    ),
    "topk": (
        lambda b, **s: r.topk(b.x, 2, **s).values,
        lambda b: [sorted(row, reverse=True)[:2] for row in b.x],
    ),
    "topk indices": (
        lambda b, **s: r.topk(b.x, 2, **s).indices,
        lambda b: [sorted(range(len(row)), key=lambda i: -row[i])[:2] for row in b.x],
    ),
    "topk of columns": (
        lambda b, **s: r.topk(b.x.with_values(b.values[:, None]), 2, **s).values,
        lambda b: [[[item] for item in sorted(row, reverse=True)[:2]] for row in b.x],
    ),
    "unpad": (
        lambda b, **s: r.unpad(b.padded, b.lengths, side="left", **s),
        lambda b: [row[WIDTH - n :] for row, n in zip(b.padded, b.lengths)],
    ),
    "unique": (
        lambda b, **s: r.unique(b.x, **s),
        lambda b: [list(dict.fromkeys(row)) for row in b.x],
    ),
    "filter": (lambda b, **s: r.filter(b.x, b.keep, **s), lambda b: _kept(b.x, b.keep)),
    "Ragged.from_mask": (
        lambda b, **s: sr.Ragged.from_mask(b.padded, b.mask, **s),
        lambda b: _kept(b.padded, b.mask),
    ),
}


def _scatter(reduce, pool):
    return (
        lambda b: sr.scatter(b.values, b.owners, b.count, reduce=reduce, empty=-1),
        lambda b: [np.float32(pool(row)) if row else -1 for row in _grouped(b, b.count)],
        [8],
    )


# The others, and the bytes of each read.
UNSIZED = {
    "ids": (lambda b: b.x[b.ids], SIZED["take"][1], [8]),
    "mask": (lambda b: b.x[b.chosen], lambda b: list(itertools.compress(b.x, b.chosen)), [16]),
    "slice": (lambda b: b.x[2:-1], lambda b: b.x[2:-1], [16]),
    "steps": (lambda b: b.x[::-2], lambda b: b.x[::-2], [8]),
    "within rows": (lambda b: b.x[:, 1:-1], lambda b: [row[1:-1] for row in b.x], [8]),
    "from_lengths": (lambda b: sr.Ragged.from_lengths(b.values, b.lengths), lambda b: b.x, [8, 8]),
    "group": (lambda b: r.group(b.values, b.owners, b.count), lambda b: _grouped(b, b.count), [8]),
    "group to the top id": (
        lambda b: r.group(b.values, b.owners),
        lambda b: _grouped(b, max(b.owners) + 1),
        [8],
    ),
    "scatter to the top id": (
        lambda b: sr.scatter(b.values, b.owners),
        lambda b: list(map(sum, _grouped(b, max(b.owners) + 1))),
        [8],
    ),
    "scatter sum": _scatter("sum", sum),
    "scatter mean": _scatter("mean", lambda row: np.float32(sum(row)) / np.float32(len(row))),
    "scatter max": _scatter("max", max),
    "mean of new rows": (
        lambda b: r.mean(r.topk(b.x, 2).values),
        lambda b: [np.mean(sorted(row)[-2:] or 0) for row in b.x],
        [8],
    ),
    "last": (lambda b: r.last(b.x, empty=0), lambda b: [[0, *row][-1] for row in b.x], []),
    "reverse": (lambda b: r.reverse(b.x), lambda b: [row[::-1] for row in b.x], []),
    "shift": (lambda b: r.shift(b.x, 1), lambda b: [[0, *row][:-1] for row in b.x], []),
    "positions": (lambda b: r.positions(b.x), lambda b: [[*range(len(x))] for x in b.x], []),
}


def at_two_sizes(device, call, reads):
    """The results, with the arguments as lists. The second needs two levels of running sums."""
    uploads = set()
    for count in (9, 700):
        there, here = batch(device.put, count)
        result, found, uploaded = device.counted(lambda: call(there))  # noqa: B023
        assert found == reads
        uploads.add(uploaded)
        yield result, here
    assert len(uploads) == 1
    assert uploads.pop() <= PLAN_BYTES


def assert_rows(y, rows):
    assert to_numpy(y.values).tolist() == [item for row in rows for item in row]
    assert to_numpy(y.offsets).tolist() == [0, *itertools.accumulate(map(len, rows))]
    assert y.max_length == max(map(len, rows), default=0)


@pytest.mark.parametrize("name", SIZED)
def test_one_number_comes_back(name, device):
    call, loop = SIZED[name]
    for y, here in at_two_sizes(device, call, [8]):
        assert device.counted(lambda: (y.values, y.offsets, r.pad(y, WIDTH)))[1] == []  # noqa: B023
        assert_rows(y, loop(here))


@pytest.mark.parametrize("name", SIZED)
def test_with_a_size_it_comes_back_only_when_the_result_is_used(name, device):
    call, loop = SIZED[name]
    for y, here in at_two_sizes(device, lambda b: call(b, size=8 * b.count), []):
        assert device.counted(lambda: (len(y), y.dtype))[1] == []  # noqa: B023
        assert device.counted(lambda: (y.values, y.offsets, r.sum(y)))[1] == [8]  # noqa: B023
        assert_rows(y, loop(here))


@pytest.mark.parametrize("name", UNSIZED)
def test_those_that_take_no_size(name, device):
    call, loop, reads = UNSIZED[name]
    for y, here in at_two_sizes(device, call, reads):
        if isinstance(y, sr.Ragged):
            assert_rows(y, loop(here))
        else:
            assert to_numpy(y).tolist() == loop(here)


@pytest.mark.parametrize("duplicates", ["sum", "first"])
def test_a_pattern_from_edges(duplicates, device):
    def call(b):
        options = {"shape": (b.count, 5), "duplicates": duplicates, "return_inverse": True}
        return sr.Csr.from_edges(b.owners, b.columns, b.values, **options)

    for (a, inverse), here in at_two_sizes(device, call, [8]):
        edges, stored = list(zip(here.owners, here.columns)), {}
        for edge, value in zip(edges, here.values):
            stored.setdefault(edge, []).append(value)
        cells = list(zip(to_numpy(a.row_ids).tolist(), to_numpy(a.columns).tolist()))
        merge = sum if duplicates == "sum" else lambda values: values[0]
        assert cells == sorted(stored)
        assert to_numpy(a.values).tolist() == [merge(stored[cell]) for cell in cells]
        assert [cells[i] for i in to_numpy(inverse)] == edges


def test_unsorted_indices_are_merged_there_too(opencl):
    put = opencl.put
    columns, values = put(np.int32([2, 0, 2, 1] * 200)), put(np.ones(800, "float32"))
    indices = put(np.int32([[0] * 400 + [1] * 400, [2, 0, 2, 1] * 200]))
    offsets = put(np.int32([0, 400, 800]))
    for call, reads in [
        (lambda: sr.Coo(indices, values, (2, 3)), [8, 8]),
        (lambda: sr.Csr(offsets, columns, values, (2, 3)), [8, 4, 4, 8, 8]),
        (lambda: sr.Csr.from_edges(indices[0], columns, shape=(2, 3)), [8]),
    ]:
        a, found, uploaded = opencl.counted(call)
        assert (found, uploaded <= PLAN_BYTES) == (reads, True)
        assert to_numpy(a.to_dense()).tolist() == [[100, 100, 200]] * 2
        assert a.to_csr().columns.dtype == a.to_csr().offsets.dtype == "int32"


def test_an_edge_that_is_alone_keeps_its_bits(device):
    rows, values = device.put([1, 0, 1]), device.put(np.float32([1, -0.0, 2]))
    a = sr.Csr.from_edges(rows, rows, values, shape=(2, 2))
    assert to_numpy(a.values).tobytes() == np.float32([-0.0, 3]).tobytes()


def test_the_longest_row_is_read_once_and_only_if_needed(device):
    x = sr.Ragged(device.put(np.arange(6, dtype="float32")), [0, 1, 3, 6])
    y = x[device.put([1, 0])]
    assert device.counted(lambda: (r.pad(y, 3), r.mask(y, 1, overlong="keep_last")))[1] == []
    padded, reads, _ = device.counted(lambda: [r.pad(y), r.pad(y, 2), y.max_length])
    assert (to_numpy(padded[0]).tolist(), padded[2], reads) == ([[1, 2], [0, 0]], 2, [8])
    assert to_numpy(r.pad(x[[1]], 2)).tolist() == [[1, 2]]
    assert r.pad(x[[1]].to("numpy")).shape == (1, 2)
    assert r.positions(x[[0]], 2**63 - 2).tolist() == [[2**63 - 2]]
    with pytest.raises(ValueError, match="row 0 has 2 elements, more than length = 1; pass a le"):
        r.pad(x[[1]], 1)


def test_a_container_is_searched_for_empty_rows_once(device):
    x = sr.Ragged(device.put(np.float32([1, 2, 3])), [0, 2, 3])
    results, reads, _ = device.counted(lambda: [r.max(x), r.first(x), r.min(x)])
    assert ([to_numpy(z).tolist() for z in results], reads) == ([[2, 3], [1, 3], [1, 3]], [8])


def test_what_the_verbs_and_layers_read(device):
    b, _ = batch(device.put, 9)
    wide = b.x.with_values(b.values[:, None])
    q, weights = wide.with_values(b.values[:, None, None]), device.put(np.ones((9, 1, 2), "f4"))
    order = r.argsort(b.x)
    for call, count in [
        (lambda: r.logcumsumexp(b.x), 0),
        (lambda: r.matmul(wide, weights), 0),
        (lambda: b.x[order], 1),
        (lambda: r.attention(q, q, q), 1),
        (lambda: r.sample(b.x, 2, seed=0), 2),
        (lambda: r.split_where(b.x, b.keep), 7),
    ]:
        reads = device.counted(call)[1]
        assert (len(reads), max(reads, default=0) <= 8) == (count, True)


def test_several_levels(device):
    lists = [[[1.0, 2.0], []], [], [[3.0, 4.0, 5.0]]]
    near = sr.asragged(lists)
    x = sr.Ragged(sr.Ragged(device.put(near.values.values), near.values.offsets), near.offsets)
    ids, lengths = device.put([2, 0, 2]), device.put([1, 0, 2])
    y, reads, _ = device.counted(lambda: r.take(x, ids, size=9))
    assert (y.tolist(), reads) == ([lists[2], lists[0], lists[2]], [8, 8])  # one for each level
    y, reads, _ = device.counted(lambda: r.window(x, 0, lengths, size=4))
    assert (r.sum(y).tolist(), reads) == ([[1, 0], [], [7]], [])
    assert (x[1:].tolist(), x[[False, True, True]].tolist()) == (lists[1:], lists[1:])
    with pytest.raises(ValueError, match=r"row \[0\]\[1\] has 0 elements"):
        r.sum(r.window(x, 0, 1, size=4))


def _bad_calls(put):
    x = sr.Ragged(put(np.float32([1, 2, 3])), [0, 2, 3])
    padded = put(np.ones((2, 3), "float32"))
    sized = [
        lambda **s: r.take(x, put([0, 2]), **s),
        lambda **s: r.take(x, put([1, -3, 5]), **s),
        lambda **s: r.take(x, put([2**63 - 1, -(2**63)]), **s),
        lambda **s: r.take(x, put(np.uint64([0, 2**64 - 1])), **s),
        lambda **s: r.take(x[:0], put([0]), **s),
        lambda **s: r.take(x, put([True]), **s),
        lambda **s: r.window(x, put([1, 1]), put([1, 1]), **s),
        lambda **s: r.window(x, put([0, -1]), 1, **s),
        lambda **s: r.window(x, 0, put([-1, 1]), **s),
        lambda **s: r.window(x, put([2**63 - 1, 0]), put([2**63 - 1, 0]), **s),
        lambda **s: r.unpad(padded, put([3, 4]), **s),
        lambda **s: r.unpad(padded, put([-1, 1]), **s),
    ]
    values, good = x.values, put([0, 1, 1])
    others = [
        lambda: r.take(x, put([True, True]), size=2),
        lambda: r.take(x, good, size=-1),
        lambda: r.take(x, good, size=4.0),
        lambda: x[put([0, 2])],
        lambda: x[:, 1],
        lambda: r.max(x[:, 1:]),
        lambda: sr.Ragged.from_lengths(values, put([4, -1])),
        lambda: sr.Ragged.from_lengths(values, put([1, 1])),
        lambda: r.group(values, put([0, 2, 1]), 2),
        lambda: r.group(values, put([0, -1, 1])),
        lambda: r.group(values, good, 0),
        lambda: sr.scatter(values, put([0, 2**63 - 1, 1]), 2),
        lambda: sr.scatter(values, put(np.uint64([0, 2**64 - 1, 1])), 2, reduce="max"),
        lambda: sr.scatter(values, put([-2, -1, -1]), reduce="mean"),
        lambda: sr.Csr.from_edges(put([0, 2, -(2**63)]), good, shape=(2, 2)),
        lambda: sr.Csr.from_edges(good, put([0, 1, -1]), shape=(2, 2)),
        lambda: sr.Csr.from_edges(good, good, shape=(0, 0)),
        lambda: sr.Csr.from_edges(good, good, shape=(2, 2), duplicates="error"),
        lambda: sr.Csr.from_edges(good, good, put(np.int8([1, 99, 99])), shape=(2, 2)),
    ]
    return [*sized, *(lambda call=call: call(size=9).values for call in sized), *others]


def test_bad_input_gets_the_errors_that_it_gets_on_the_cpu(device):
    """On the stand-in, a stray index would be torch's own error."""
    for there, here in zip(_bad_calls(device.put), _bad_calls(np.asarray)):
        with pytest.raises((IndexError, TypeError, ValueError)) as wanted:
            here()
        with pytest.raises(wanted.type) as found:
            there()
        assert str(found.value) == str(wanted.value)


@pytest.mark.parametrize("name", SIZED)
def test_a_size_may_be_exact_or_huge_but_not_too_small(name, device):
    (call, loop), (there, here) = SIZED[name], batch(device.put, 9)
    total = sum(map(len, loop(here)))
    for size in (total, 2**70):
        assert_rows(call(there, size=size), loop(here))
    for size in (0, total - 1):
        words = f"^{name.split()[0]}: size must be at least {total}, the number of values, but is"
        with pytest.raises(ValueError, match=words):
            call(there, size=size).tolist()


def test_a_size_that_does_not_fit_in_memory_waits_for_the_total(opencl):
    lengths = [2**20] + [1] * 2**16
    x = sr.Ragged.from_lengths(opencl.put(np.ones(sum(lengths), "float32")), lengths)
    ids = opencl.put(np.arange(1, len(lengths)))
    y, reads, _ = opencl.counted(lambda: r.take(x, ids, size=2**40))
    assert (y.values.shape, reads) == ((2**16,), [8])


def test_whatever_looks_at_a_result_raises_its_error(stand_in, torch):
    x, ids = sr.Ragged(torch.ones(3), [0, 2, 3]), torch.tensor([0, 7])
    y = r.take(x, ids, size=9)
    ids[1] = 0  # as a loader that reuses its buffer would
    looks = [
        *(lambda y, name=name: getattr(y, name) for name in ("values", "offsets", "lengths")),
        lambda y: y.row_ids, lambda y: y.max_length, lambda y: y.tolist(), list, repr, copy.copy,
        lambda y: y[0], lambda y: y + 1, lambda y: x + y, lambda y: -y, lambda y: y.to("numpy"),
        lambda y: y.with_values(x.values), lambda y: x.with_values(y), lambda y: y.to_native(),
        lambda y: y.pin_memory(), lambda y: sr.Ragged(y, [0, 2]), lambda y: sr.concat([x, y]),
        lambda y: sr.split(y, 2), lambda y: sr.Ragged.from_rows([y]), lambda y: r.pad(y, 2),
        lambda y: r.group(y, [0, 0]), lambda y: r.sort(x, by=y), lambda y: r.pack(y, 4),
        r.sum, r.softmax, sr.asragged, torch.utils._pytree.tree_leaves,
    ]  # fmt: skip
    for look in looks:
        with pytest.raises(IndexError, match=r"take: ids\[1\] = 7 is out of range for 2 rows"):
            look(y)


@pytest.mark.parametrize("name", [name for name in SIZED if name != "topk indices"])
def test_gradients_ignore_the_spare_room_and_the_mode_of_the_first_look(name, stand_in, torch):
    call, (b, _) = SIZED[name][0], batch(stand_in.put, 9)
    leaves = b.values.requires_grad_(), b.padded.requires_grad_()
    results = call(b), call(b, size=60), call(b, size=60)
    for y, mode in zip(results[1:], (torch.no_grad, torch.inference_mode)):
        with mode():
            y.tolist()
    wanted, *found = (
        torch.autograd.grad(y.values.square().sum(), leaves, materialize_grads=True)
        for y in results
    )
    torch.testing.assert_close(found, [wanted] * 2, rtol=0, atol=0)


def test_an_exported_module_may_hold_a_result(stand_in, torch):
    y = r.take(sr.Ragged(torch.tensor([1.0, 2.0, 6.0]), [0, 2, 3]), [1, 1], size=9)

    class Scaled(torch.nn.Module):
        def forward(self, scale):
            return r.pad(y) * scale

    program = torch.export.export(Scaled(), (torch.ones(()),), strict=False)
    assert program.module()(torch.tensor(2.0)).tolist() == [[12], [12]]
    assert y.tolist() == [[6], [6]]


def test_a_compiled_function_gets_no_unused_values(stand_in, torch):
    x = sr.Ragged(torch.tensor([1.0, 2.0, 6.0]), [0, 2, 3])
    early, bad = r.take(x, [1, 1], size=9), r.take(x, [0, 2], size=9)
    whole = torch.compile(lambda y: (y.values.mean(), r.sum(y)), backend="eager", fullgraph=True)
    assert [z.tolist() for z in whole(r.take(x, [0, 1], size=9))] == [3, [3, 6]]
    broken = torch.compile(lambda y: y.values.mean(), backend="eager")
    assert broken(early).item() == 6
    with pytest.raises(IndexError, match="out of range for 2 rows"):
        broken(bad)
