import pickle

import numpy as np
import pytest

import serrate as sr
from tests.support.peers import need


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
    found = read("2 4 9 / 3,8 0:2 2:5 / 4 1:1", multilabel=True)
    assert found.labels.tolist() == [[3, 8], [4]]
    assert found.features.to_dense().tolist() == [[2, 0, 5, 0], [0, 1, 0, 0]]
    for line, dense in {"0 1:7": [[0, 7]], "0 2:7": [[0, 7]]}.items():
        assert read(f"1 2 1 / {line}", multilabel=True).features.to_dense().tolist() == dense
    for text in ("2 4 3 / 0,2 3:1", "1 4 3 / 7 3:1"):
        with pytest.raises(ValueError, match=r"line 1: as a header, it promises .* commas"):
            read(text, multilabel=True)
    with pytest.raises(ValueError, match="line 2: an index must be at most 4"):
        read("1 4 3 / 0 5:1", multilabel=True)
    assert read("1,4,3 / 0 2 3:1", multilabel=True).labels.tolist() == [[1, 4, 3], [0, 2]]


def test_weights(read):
    with pytest.raises(ValueError, match=r"line 1: .* has 0; for label:weight pass weighted=True"):
        read("1:0.5 2:3 4:6 / 0:2 3:7")
    found = pickle.loads(pickle.dumps(read("1:0.5 2:3 4:6 / 0:2 3:7 / 5", weighted=True)))
    features, labels, _, _ = found
    assert (labels.tolist(), found.weights.tolist()) == ([1, 0, 5], [0.5, 2, 1])
    assert features.to_dense().tolist() == [[0, 3, 0, 6], [0, 0, 7, 0], [0] * 4]
    assert found._replace(labels=labels * 2).weights.tolist() == [0.5, 2, 1]
    assert found._replace(weights=None).weights is None
    assert (read("1 1:1").weights, read("", weighted=True).weights.tolist()) == (None, [])
    with pytest.raises(ValueError, match="both weighted and multilabel"):
        read("1:1", weighted=True, multilabel=True)


@pytest.mark.filterwarnings("ignore:.*Text file input has been deprecated")
def test_weights_are_written_as_xgboost_reads_them(tmp_path):
    xgboost, x = need("xgboost"), sr.Csr.from_dense([[1, 0], [2, 3]])
    given = {"qids": [4, 4], "weights": [0.5, 2], "zero_based": True}
    sr.io.write_libsvm(path := tmp_path / "x.svm", x, [1, 0], **given)
    ours, theirs = sr.io.read_libsvm(path, weighted=True), xgboost.DMatrix(f"{path}?format=libsvm")
    assert ours.weights.tolist() == theirs.get_weight().tolist() == [0.5, 2]
    assert ours.labels.tolist() == theirs.get_label().tolist() == [1, 0]
    assert ours.features.to_dense().tolist() == theirs.get_data().toarray().tolist()
    assert ours.qids.tolist() == [4, 4]
