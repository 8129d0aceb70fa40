import numpy as np
import pytest

import serrate as sr
from serrate.ragged import batches


def filled_in_turn(order, lengths, budget):
    groups = []
    for row in order:
        if not groups or sum(lengths[r] for r in groups[-1]) + lengths[row] > budget:
            groups.append([])
        groups[-1].append(row)
    return groups


@pytest.mark.parametrize("seed", [None, 0, 2**64 - 1])
def test_each_row_comes_once_and_a_batch_ends_only_when_full(seed, host, rng):
    for _ in range(40):
        budget = int(rng.integers(1, 12))
        lengths = rng.integers(0, budget + 1, rng.integers(20))
        x = sr.Ragged.from_lengths(np.zeros((lengths.sum(), 2)), lengths).to(host)
        found = [batch.tolist() for batch in batches(x, budget, seed=seed)]
        order = [row for batch in found for row in batch]
        assert (order if seed is None else sorted(order)) == list(range(len(lengths)))
        assert found == filled_in_turn(order, lengths, budget)


def test_a_seed_decides_the_order():
    first, again, other = (batches(np.ones((50, 2)), 2**70, seed=seed) for seed in (1, 1, 2))
    assert first[0].tolist() == again[0].tolist() != other[0].tolist()


def test_the_budget_counts_the_innermost_elements():
    found = batches([[[1], [2, 3]], [], [[4]], [[5], [], [6]]], 3)
    assert [batch.tolist() for batch in found] == [[0, 1], [2, 3]]


def test_it_serves_as_a_batch_sampler(torch):
    rows = [[1, 2], [3], [4, 5, 6]]
    load = torch.utils.data.DataLoader(rows, batch_sampler=batches(rows, 3), collate_fn=sr.asragged)
    assert [batch.tolist() for batch in load] == [rows[:2], rows[2:]]


@pytest.mark.parametrize(
    ("budget", "seed", "error", "message"),
    [
        (2, None, ValueError, "^batches: row 1 has 3 elements, more than budget = 2"),
        (0, None, ValueError, "budget must be at least 1"),
        (4.0, None, TypeError, "budget must be an int"),
        (4, -1, ValueError, "seed must be from 0"),
    ],
)
def test_bad_arguments(budget, seed, error, message):
    with pytest.raises(error, match=message):
        batches([[1], [1, 2, 3]], budget, seed=seed)
