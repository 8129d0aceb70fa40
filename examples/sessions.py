"""From a Polars table of clicks to training batches, with no Python loop over rows.

Usage: python examples/sessions.py [--clicks N]. The clicks are made up. The result is checked
against plain loops, and timed beside the same job in Polars.
"""

from __future__ import annotations

import argparse
import collections
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

import serrate as sr

ITEMS = 50_000
GAP = 30 * 60  # seconds without a click, after which a new session begins
LENGTH = 5  # of a window: four items, and the one that follows them
NEGATIVES = 4  # for each window
BATCH = 1024


def made_up(count: int) -> pl.DataFrame:
    """A month's log, in which clicks come in bursts, some repeat, and some are logged late."""
    rng = np.random.default_rng(0)
    bursts = np.cumsum(rng.random(count) < 1 / 12)
    users = (rng.random(bursts[-1] + 1) ** 2 * (count // 50 + 1)).astype(np.uint32)
    clock = np.cumsum(rng.integers(0, 120, count))
    starts = rng.integers(0, 30 * 86400, len(users))
    times = starts[bursts] + clock - clock[np.searchsorted(bursts, bursts)]
    items = (rng.integers(0, ITEMS, len(users))[bursts] + rng.integers(0, 30, count)) % ITEMS
    log = pl.DataFrame({"user": users[bursts], "time": times, "item": items.astype(np.int32)})
    return log[np.argsort(times + rng.integers(0, 300, count))]


def draws(count: int) -> Any:
    """From one item fewer than there are, which leaves room to step over the target."""
    return sr.ragged.sample([np.arange(ITEMS - 1, dtype=np.int32)], count, replace=True, seed=0)


def by_serrate(clicks: pl.DataFrame) -> tuple[Any, Any]:
    """`[windows, LENGTH]` items, and for each window `NEGATIVES` that are not its last."""
    times = sr.ragged.group(clicks["time"], clicks["user"])
    items = sr.ragged.group(clicks["item"], clicks["user"])
    order = sr.ragged.argsort(times)
    times, items = times[order], items[order]
    sessions = sr.ragged.split_where(items, times - sr.ragged.shift(times, 1) > GAP)
    windows = sr.ragged.windows(sr.ragged.unique(sessions), LENGTH).values.values
    negatives = draws(len(windows) * NEGATIVES).values.reshape(-1, NEGATIVES)
    negatives += negatives >= windows[:, -1:]
    return windows, negatives


def batches(windows: Any, negatives: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Histories, targets and negatives, shuffled."""
    order = np.random.default_rng(0).permutation(len(windows))
    for start in range(0, len(order), BATCH):
        chosen = order[start : start + BATCH]
        yield windows[chosen, :-1], windows[chosen, -1], negatives[chosen]


def by_loops(clicks: pl.DataFrame) -> tuple[Any, Any]:
    """With the same random numbers."""
    by_user, windows = collections.defaultdict(list), []
    for user, moment, item in clicks.iter_rows():
        by_user[user].append((moment, item))
    for user in sorted(by_user):
        sessions, before = [], None
        for moment, item in sorted(by_user[user], key=lambda click: click[0]):
            if before is None or moment - before > GAP:
                sessions.append([])
            if item not in sessions[-1]:
                sessions[-1].append(item)
            before = moment
        windows += [s[i : i + LENGTH] for s in sessions for i in range(len(s) - LENGTH + 1)]
    numbers = iter(draws(len(windows) * NEGATIVES).values.tolist())
    negatives = [
        [n + (n >= window[-1]) for _, n in zip(range(NEGATIVES), numbers)] for window in windows
    ]
    return np.reshape(windows, (-1, LENGTH)), np.reshape(negatives, (-1, NEGATIVES))


def by_polars(clicks: pl.DataFrame) -> tuple[Any, Any]:
    """The fastest form found: two sort keys, lists for each user and `is_first_distinct` lose."""
    user, moment, item, session = map(pl.col, ("user", "time", "item", "session"))
    starts = ((user != user.shift()) | (moment.diff() > GAP)).fill_null(True)
    windows = (
        clicks.lazy()
        .sort(user.cast(pl.Int64) * 2**32 + moment, maintain_order=True)
        .select(item, session=starts.cum_sum())
        .set_sorted("session")
        .group_by("session", maintain_order=True)
        .agg(item.unique(maintain_order=True))
        .explode("item")
        .select(
            *(item.shift(-i).alias(str(i)) for i in range(LENGTH)),
            whole=session == session.shift(1 - LENGTH),
        )
        .filter("whole")
        .drop("whole")
        .collect(engine="streaming")
        .to_numpy()
    )
    negatives = np.random.default_rng(0).integers(0, ITEMS - 1, (len(windows), NEGATIVES), np.int32)
    negatives += negatives >= windows[:, -1:]
    return windows, negatives


def median_seconds(*jobs: Callable[[], object]) -> list[float]:
    """They take turns, so that a busy moment slows each."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(5):
        for job, taken in zip(jobs, times):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clicks", type=int, default=2_000_000)
    if (count := parser.parse_args().clicks) < 1:
        parser.error(f"--clicks must be at least 1, but is {count}")
    clicks = made_up(count)
    windows, negatives = by_serrate(clicks)
    made = sum(1 for _ in batches(windows, negatives))
    print(f"{count} clicks give {len(windows)} windows, in {made} batches")

    start = time.perf_counter()
    expected = by_loops(clicks)
    loops = time.perf_counter() - start
    np.testing.assert_array_equal(windows, expected[0])
    np.testing.assert_array_equal(negatives, expected[1])
    np.testing.assert_array_equal(windows, by_polars(clicks)[0])
    print("The windows and negatives equal the loops', and the windows equal Polars'")

    ours, theirs = median_seconds(lambda: by_serrate(clicks), lambda: by_polars(clicks))
    print(f"serrate {ours * 1e3:.1f} ms, Polars {theirs * 1e3:.1f} ms, loops {loops * 1e3:.0f} ms")
    print(f"{theirs / ours:.1f} times as fast as Polars, each on {sr.get_num_threads()} threads")


if __name__ == "__main__":
    main()
