import numpy as np
import pytest

import serrate as sr


@pytest.fixture
def read(saved, any_blocks):
    return lambda text, **options: sr.io.read_libsvm(saved(text, "x.train"), **options)


def test_a_feature_is_not_read_as_a_label(read):
    found = read(" 2:0.5 / 1,3 1:2 /   / 4 / ", multilabel=True)
    assert found.labels.tolist() == [[], [1, 3], [], [4]]
    assert found.features.to_dense().tolist() == [[0, 0.5], [2, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("text", "options", "expected", "zero_based"),
    [
        ("1 2:7", {"zero_based": True, "columns": 3}, [[0, 0, 7]], True),
        ("1 2:7", {}, [[0, 7]], False),
        ("1 2:7", {"columns": 3}, [[0, 7, 0]], False),
        ("1 2:7 / 1 1:1 / 1 0:5", {}, [[0, 0, 7], [0, 1, 0], [5, 0, 0]], True),
        ("1 3:1 1:2 / -1", {}, [[2, 0, 1], [0, 0, 0]], False),
        ("1 / 2", {}, [[], []], False),
        ("", {"columns": 2}, [], False),
    ],
)
def test_the_base_and_the_width(read, text, options, expected, zero_based):
    found = read(text, **options)
    assert (found.features.to_dense().tolist(), found.zero_based) == (expected, zero_based)
    assert (found.labels.dtype, found.qids) == (np.float64, None)


def test_large_indices_and_ids_are_exact(read):
    found = read(f"1 qid:{2**53 + 1} {2**62 + 1}:0")
    assert (found.qids.tolist(), found.features.columns.tolist()) == ([2**53 + 1], [2**62])


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("1,3 1:2", {}, "one label, but has 2; .* multilabel"),
        ("1:2", {}, "one label, but has 0"),
        ("1 1:0,5", {}, "a feature must be index:value, but is '5'"),
        ("1 1:2 3", {"multilabel": True}, "a feature must be index:value, but is '3'"),
        ("1 1:2 3:", {}, "a number is missing beside ':'"),
        ("1 1: 2:3", {}, "'2' has a colon on both sides"),
        ("1 2:1 1:1 2:3", {}, "the index '2' stands twice"),
        ("1 1.5:1", {}, "an index must be a whole number"),
        ("1 -1:1", {}, "at least 0, but is '-1'"),
        ("1 0:1", {"zero_based": False}, "at least 1, but is '0'; the file may be zero-based"),
        ("1 4:1", {"columns": 3}, "at most 3, for so many columns, but is '4'"),
        ("1 0:1 3:1", {"columns": 3}, "at most 2"),
        ("1 2:1 qid:3", {}, "qid must follow the labels"),
        ("cat 1:1", {}, "'cat' is not a number"),
        ("9007199254740993 1:1", {}, "labels are float64, which cannot hold"),
    ],
)
def test_a_bad_line_is_named(read, line, options, message):
    with pytest.raises(ValueError, match=rf"^read_libsvm: .*x\.train, line 3: .*{message}"):
        read(f"# first /  / {line} / 1 1:1", **options)


def test_qids_are_on_all_lines_or_none(read):
    with pytest.raises(ValueError, match="line 2: this line has no qid"):
        read("1 qid:1 1:1 / 1 1:1 2:2 3:3 / 1 qid:1 1:1")


@pytest.mark.parametrize("options", [{"zero_based": "auto"}, {"columns": 1.0}, {"multilabel": 1}])
def test_bad_arguments(read, options):
    with pytest.raises(TypeError, match=f"{next(iter(options))} must be"):
        read("1 1:1", **options)


def test_a_header_of_sizes_is_not_read_as_a_row(read):
    with pytest.raises(ValueError, match="line 1: '1 4 3' may be a header"):
        read("1 4 3 / 0,2 3:1", multilabel=True)
    assert read("1,4,3 / 0 2 3:1", multilabel=True).labels.tolist() == [[1, 4, 3], [0, 2]]
