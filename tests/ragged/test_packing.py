import itertools
import pickle

import numpy as np
import pytest

import serrate as sr
from serrate.ragged import pack
from tests.support import loops
from tests.support.arrays import assert_same, host_of, on, to_numpy

CUTS = {
    "split": lambda row, n: [row[i : i + n] for i in range(0, len(row), n)],
    "keep_first": lambda row, n: [row[:n]] if row else [],
    "keep_last": lambda row, n: [row[-n:]] if row else [],
}


@pytest.mark.parametrize("overlong", CUTS)
def test_every_field_equals_a_loop(overlong, host, rng):
    for _ in range(40):
        capacity = int(rng.integers(1, 12))
        rows = [rng.integers(1, 99, n).tolist() for n in rng.integers(0, 14, rng.integers(12))]
        sources = [r for r, row in enumerate(rows) for _ in CUTS[overlong](row, capacity)]
        pieces = [piece for row in rows for piece in CUTS[overlong](row, capacity)]
        cells, spans = [], []  # value, position, segment, row, label, shifted label
        for chosen in loops.best_fit(pieces, capacity):
            for p in chosen:
                spans.append(len(pieces[p]))
                for i, (token, after) in enumerate(zip(pieces[p], [*pieces[p][1:], -7])):
                    cells.append((token, i, p, sources[p], token if i else -7, after))
            if filler := -len(cells) % capacity:
                spans.append(filler)
                cells += [(100, 0, -1, -1, -7, -7)] * filler
        expected = np.array(cells, int).reshape(-1, capacity, 6).transpose(2, 0, 1)

        x = sr.Ragged.from_rows(rows, "int64").to(host)
        packed = pack(x, capacity, fill=100, overlong=overlong)
        labels = [packed.labels(shifted=shifted, ignore=-7) for shifted in (False, True)]
        fields = packed.values, packed.positions, packed.segments, packed.row_ids, *labels
        for field, wanted in zip(fields, expected):
            assert host_of(field) == host
            assert_same(field, wanted)
        assert_same(packed.cu_seqlens, np.cumsum([0, *spans]).astype(np.int32))
        assert packed.max_length == max(spans, default=0)
        assert packed.dropped == sum(map(len, rows)) - sum(map(len, pieces))
        assert_same(packed.apply(-x, fill=-100), -expected[0])
        kept = [list(itertools.chain(*CUTS[overlong](row, capacity))) for row in rows]
        assert packed.unpack(packed.values).tolist() == kept


@pytest.mark.parametrize("capacity", [7, 63, 64, 200, 4096, 20_000])
def test_many_bins_and_ties_equal_a_loop(capacity, rng):
    for lengths in (
        rng.integers(1, capacity + 1, 900),
        rng.choice(rng.integers(1, capacity, 9), 900),
    ):
        x = sr.Ragged.from_lengths(np.zeros((lengths.sum(), 0)), lengths)
        found = [list(dict.fromkeys(ids[ids >= 0].tolist())) for ids in pack(x, capacity).row_ids]
        assert found == loops.best_fit([range(n) for n in lengths], capacity)


@pytest.mark.parametrize("causal", [False, True])
def test_the_attention_mask(causal, host):
    packed = pack(sr.asragged([[1, 2], [3]]).to(host), 5)
    blocks = np.array([0, 0, 1, 2, 2])
    expected = ((blocks[:, None] == blocks) & (np.tri(5, dtype=bool) | (not causal)))[None, None]
    assert_same(packed.attention_mask(causal=causal), expected)
    additive = packed.attention_mask(causal=causal, dtype="float16")
    assert_same(additive, np.where(expected, 0, -np.inf).astype(np.float16))


def test_attention_over_a_bin_equals_attention_over_each_row(torch):
    attend = torch.nn.functional.scaled_dot_product_attention
    rows = [torch.randn(n, 4) for n in (5, 2, 1, 3, 6)]
    packed = pack(rows, 8)
    q = packed.values[:, None]
    for mask in (packed.attention_mask(), packed.attention_mask(dtype=torch.float32)):
        result = attend(q, q, q, mask)[:, 0]
        assert result.isfinite().all()
        for ours, row in zip(packed.unpack(result), rows, strict=True):
            torch.testing.assert_close(ours, attend(*[row[None]] * 3, is_causal=True)[0])


@pytest.mark.parametrize("shifted", [False, True])
def test_only_kept_tokens_are_targets(shifted, host, rng):
    rows = [rng.integers(1, 99, n).tolist() for n in (3, 0, 9, 1, 4, 2)]
    keep = [(rng.random(len(row)) < 0.6).tolist() for row in rows]
    packed = pack(sr.Ragged.from_rows(rows, "int32").to(host), 4, overlong="split")
    labels = packed.labels(shifted=shifted, ignore=-7, keep=sr.asragged(keep).to(host))
    for found, row, flags in zip(packed.unpack(labels).tolist(), rows, keep, strict=True):
        targets = [token if flags[i] and i % 4 else -7 for i, token in enumerate(row)]
        assert found == ([*targets, -7][1:] if shifted else targets)
    assert (to_numpy(labels)[to_numpy(packed.segments) < 0] == -7).all()


def test_an_array_is_rows_of_one_length(host):
    packed = pack(on(host, np.array([[0, 2], [1, 1]])), 5, fill=9)
    assert packed.values.tolist() == [[0, 2, 1, 1, 9]]
    assert packed.apply(on(host, np.eye(2, dtype=int))).tolist() == [[1, 0, 0, 1, 0]]
    keep = on(host, np.eye(2, dtype=bool))
    assert packed.labels(shifted=False, ignore=7, keep=keep).tolist() == [[7, 7, 7, 1, 7]]


def test_no_tokens_have_no_targets():
    assert pack([[], []], 3).labels(shifted=True, keep=[[], []]).shape == (0, 3)


def test_narrow_tokens_get_int64_labels():
    assert_same(pack([np.uint16([65535, 1])], 3).labels(shifted=False), np.array([[-100, 1, -100]]))


def test_outer_levels_come_back_and_it_pickles(host):
    rows = [[[1, 2], []], [], [[3, 4, 5]]]
    stored = pickle.dumps(pack(sr.asragged(rows).to(host), 5))
    assert b"serrate.ragged.p" not in stored
    packed = pickle.loads(stored)
    assert repr(packed) == "Packed(bins=1, capacity=5, pieces=2, dropped=0)"
    assert packed.unpack(on(host, to_numpy(packed.apply(rows))[..., None]))[..., 0].tolist() == rows


P = pack([[1, 2], [3]], 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pack([[1], [1, 2, 3]], 2), ValueError, "^pack: row 1 has 3 elements.*'split'"),
        (lambda: pack([[1]], 0), ValueError, "capacity must be at least 1"),
        (lambda: pack([[1]], 2**70), MemoryError, "needs"),
        (lambda: pack([[1]], 2, overlong="drop"), ValueError, "overlong must be"),
        (lambda: pack([[1]], 2, fill=0.5), ValueError, "fill = 0.5 does not fit"),
        (lambda: pack([[1.0]], 2).labels(shifted=True), TypeError, "must be integer tokens"),
        (lambda: pack([[1]], 10**7).attention_mask(), MemoryError, "TiB"),
        (lambda: P.attention_mask(dtype=int), TypeError, "dtype must be bool or a float type"),
        (lambda: P.apply([[1], [2, 3]]), ValueError, "row 0 has 2 elements in the source and 1"),
        (lambda: P.labels(shifted=True, keep=[[True], [True]]), ValueError, "source and 1 in keep"),
        (lambda: P.labels(shifted=True, keep=[[1, 0], [1]]), TypeError, "keep must be bool"),
        (
            lambda: P.labels(shifted=True, keep=P.unpack(np.ones((2, 2, 1), bool))),
            ValueError,
            "axes",
        ),
        (lambda: P.unpack(np.ones((2, 3))), ValueError, r"must start with the axes \(2, 2\)"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
