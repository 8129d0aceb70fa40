"""Reads libsvm's lines: labels, perhaps `qid:n`, and then `index:value` for each feature."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from serrate.backends.cpu.kernels import marks as mark
from serrate.base import checks
from serrate.base.errors import named
from serrate.containers.offsets import first_true
from serrate.containers.plans import running_sums
from serrate.containers.ragged import Ragged
from serrate.containers.sparse.formats import Csr
from serrate.io.formats import Options, Path, as_path
from serrate.io.text import Fault, first_block, parsed, place
from serrate.io.tokens import Tokens
from serrate.io.work import gathered

# Extreme classification data starts with its numbers of rows, features and labels.
_SIZES = re.compile(rb"\s*+(\d{1,18}+)[ \t]++(\d{1,18}+)[ \t]++(\d{1,18}+)[ \t]*+\n")


class _Fields(NamedTuple):
    features: Csr
    labels: Any  # a vector, or a Ragged if a row may have several
    qids: NDArray[np.int64] | None
    zero_based: bool


class Libsvm(_Fields):
    """What `read_libsvm` returns. `weights` is not one of the four that it unpacks to."""

    weights: NDArray[np.float64] | None = None

    def _replace(self, /, **fields: Any) -> Libsvm:
        weights = fields.pop("weights", self.weights)
        changed = super()._replace(**fields)
        changed.weights = weights
        return changed

    __replace__ = _replace  # for `copy.replace`


class _Part(NamedTuple):
    lengths: NDArray[Any]
    indices: NDArray[Any]
    values: NDArray[Any]
    label_counts: NDArray[Any]
    labels: NDArray[Any]
    qids: NDArray[Any]
    weights: NDArray[Any]


class _Rules(NamedTuple):
    least: int  # index
    most: int | None
    multilabel: bool
    weighted: bool
    start: int = 0  # the position of the first row
    has_qids: bool | None = None


def _refuse_repeats(tokens: Tokens, keys: NDArray[Any], indices: NDArray[Any]) -> None:
    """Refuse an index that a line has twice. Indices are sorted only if a line's do not rise."""
    falls = keys[1:][indices[1:] <= indices[:-1]]
    if (tokens.marks[falls - 1] & mark.COLON).any():
        rows = np.searchsorted(tokens.offsets, keys, "right")
        order = np.lexsort((indices, rows))
        repeats = (np.diff(rows[order]) == 0) & (np.diff(indices[order]) == 0)
        tokens.refuse(repeats, keys[order[1:]], "the index {} stands twice in the line")


def _labels(tokens: Tokens, is_label: NDArray[np.bool_], multilabel: bool) -> tuple[Any, Any]:
    """Where the labels are, and how many each line has."""
    labels, offsets = np.flatnonzero(is_label), tokens.offsets
    before = np.searchsorted(labels, offsets)
    counts = np.diff(before)
    expected = np.repeat(offsets[:-1] - before[:-1], counts) + np.arange(len(labels))
    tokens.refuse(labels != expected, labels, "a feature must be index:value, but is {}")
    if not multilabel and (line := first_true(counts != 1)) is not None:
        found = f"a line must have one label, but has {counts[line]}"
        remedy = "if that is meant, read the file as multilabel"
        if not counts[line]:
            remedy = (
                "for label:weight pass weighted=True; if it has none, read the file as multilabel"
            )
        tokens.fail(offsets[line], f"{found}; {remedy}")
    return labels, counts


def _weights(tokens: Tokens, is_key: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each line's, or 1. A label that has one is then no key."""
    firsts = tokens.offsets[:-1]
    has_weight = is_key[firsts] & (tokens.marks[firsts] & mark.QID == 0)
    is_key[firsts[has_weight]] = False
    weights = np.ones(len(firsts))
    weights[has_weight] = tokens.reals[firsts[has_weight] + 1]
    return weights


def _parse(rules: _Rules, block: bytes) -> _Part:
    tokens = Tokens(block, mark.LONE_SPACES if rules.multilabel else mark.NO_BLANKS)
    is_value = tokens.marks & mark.COLON != 0
    is_key = np.append(is_value[1:], False)[: len(is_value)]
    tokens.refuse(is_key & is_value, slice(None), "{} has a colon on both sides")
    weights = _weights(tokens, is_key) if rules.weighted else np.empty(0)
    labels, label_counts = _labels(tokens, ~(is_key | is_value), rules.multilabel)
    queries, after_labels = tokens.marked(mark.QID), tokens.offsets[:-1] + label_counts
    if rules.weighted:
        after_labels += np.append(is_value, False)[after_labels]
    if len(queries) if rules.has_qids is None else rules.has_qids:
        tokens.refuse(~np.isin(queries, after_labels), queries, "qid must follow the labels")
        if (line := first_true(np.diff(np.searchsorted(queries, tokens.offsets)) == 0)) is not None:
            start = np.append(tokens.starts, len(block) - 1)[tokens.offsets[line]]
            raise Fault(start, "this line has no qid, but others have")
    is_key[queries] = False
    keys = np.flatnonzero(is_key)
    indices = tokens.integers(keys, "an index")
    remedy = "; the file may be zero-based" * rules.least
    rule = f"an index must be at least {rules.least}, but is {{}}{remedy}"
    tokens.refuse(indices < rules.least, keys, rule)
    if rules.most is not None:
        rule = f"an index must be at most {rules.most}, for so many columns, but is {{}}"
        tokens.refuse(indices > rules.most, keys, rule)
    _refuse_repeats(tokens, keys, indices)
    return _Part(
        np.diff(np.searchsorted(keys, tokens.offsets)),
        indices.astype(np.int32) if indices.max(initial=0) < 2**31 else indices,
        tokens.reals[1:][keys],
        label_counts,
        tokens.exact_reals(labels, "labels are float64"),
        tokens.integers(queries + 1, "a qid"),
        weights,
    )


def _read(path: str, rules: _Rules) -> _Part:
    results = (part for _, part in parsed(path, functools.partial(_parse, rules), rules.start))
    parts = gathered(results, lambda part: sum(vector.nbytes for vector in part), path)
    return _Part(*map(np.concatenate, zip(*(parts or [_parse(rules, b"\n")]))))


def _require_sizes(path: str, sizes: re.Match[bytes], whole: _Part) -> None:
    rows, _, labels = map(int, sizes.groups())
    if len(whole.lengths) != rows or whole.labels.max(initial=0) > labels:
        claim = f"as a header, it promises {rows} rows and {labels} labels"
        found = f"{len(whole.lengths)} follow, with labels up to {whole.labels.max(initial=0):.0f}"
        remedy = "if it is a row, put commas between its labels"
        raise ValueError(f"{place(path, sizes.start(1))}: {claim}, but {found}; {remedy}")


@named("read_libsvm")
def read_libsvm(
    path: Path,
    *,
    zero_based: bool | None = None,
    columns: int | None = None,
    multilabel: bool = False,
    weighted: bool = False,
    storage_options: Options = None,
) -> Libsvm:
    """A libsvm file's `features`, `labels`, `qids` (or `None`) and `zero_based`.

    Indices count from 1 unless a 0 appears, and the greatest sets the width. So pass the training
    file's `zero_based` and width when you read the test file. With `multilabel`, the labels are
    a `Ragged`. With `weighted`, a line starts with `label:weight`, and there are `weights`.
    """
    path, multilabel = as_path(path, storage_options), checks.flag(multilabel, "multilabel")
    base = 0 if zero_based is None else 1 - checks.flag(zero_based, "zero_based")
    columns = None if columns is None else checks.count(columns, "columns")
    if checks.flag(weighted, "weighted") and multilabel:
        raise ValueError("a file cannot be both weighted and multilabel")
    sizes = _SIZES.match(first_block(path)) if multilabel else None
    rules = _Rules(base, None, multilabel, weighted, sizes.end() if sizes else 0)
    whole = _read(path, rules)
    rows, indices = len(whole.lengths), whole.indices
    if zero_based is None:
        base = min(int(indices.min(initial=1)), 1)
    if sizes:
        _require_sizes(path, sizes, whole)
        if zero_based is None and indices.max(initial=0) < int(sizes[2]):
            base = 0  # as in the files of that kind, whether or not a 0 appears
        columns = int(sizes[2]) if columns is None else columns
    needed = int(indices.max(initial=base - 1)) + 1 - base
    width = min(needed, checks.MAX_INDEX) if columns is None else columns
    if needed > width or 0 < len(whole.qids) < rows:  # read again, to name the line
        _read(path, rules._replace(least=base, most=width - 1 + base, has_qids=len(whole.qids) > 0))
        raise ValueError(f"{path} changed while it was being read")
    kind = np.int32 if max(len(indices), width) < 2**31 else np.int64
    offsets = running_sums(whole.lengths).astype(kind)
    indices -= base
    features = Csr(offsets, indices.astype(kind, copy=False), whole.values, (rows, width))
    labels = Ragged.from_lengths(whole.labels, whole.label_counts) if multilabel else whole.labels
    found = Libsvm(features, labels, whole.qids if len(whole.qids) else None, not base)
    if weighted:
        found.weights = whole.weights
    return found
