"""Damaged files either read as a plain Python parser reads them, or are refused with a line.

`SERRATE_FUZZ=100000` runs that many cases of each format.
"""

import json
import os
import random
import re
from fractions import Fraction

import pytest

import serrate as sr
from serrate.io import text

CASES = int(os.environ.get("SERRATE_FUZZ", 600))
PIECES = [*"0123456789" * 2, *' \t\n\r,;:#%.+-eD\0[]{}"', "\xff", "qid:", "inf", "9" * 19, "null"]
NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)([ed][+-]?\d+)?|inf)"


def damaged(content, dice):
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(content) + 1)
        content = (
            content[:at] + dice.choice(["", *PIECES]) + content[at + dice.choice([0, 0, 1, 4]) :]
        )
    return content


def lines_of(content):
    return re.sub("\r\r?\n|\r", "\n", content).removesuffix("\n").split("\n")


def words_of(line, comments="#"):
    is_comment = re.match(r"[ \t,;]*[#%]", line)
    return None if is_comment else re.findall(r"[^ \t,;]+", re.split(f"[{comments}]", line)[0])


def number(word):
    assert re.fullmatch(NUMBER, word, re.IGNORECASE), word
    return int(word) if word.lstrip("+-").isdigit() else float(word.lower().replace("d", "e"))


def whole(word):
    exact = Fraction(word.lower().replace("d", "e"))
    assert exact.denominator == 1
    return int(exact)


def check_text(path, content):
    found = sr.io.read_ragged(path).tolist()
    unquoted = content.replace('"', " ")
    rows = [words for words in map(words_of, lines_of(unquoted)) if words is not None]
    assert found == [list(map(number, words)) for words in rows]


def check_market(path, content):
    x = sr.io.read_sparse(path)
    size, *entries = filter(None, (words_of(line, "#%") for line in lines_of(content)))
    cells = {}
    for row, column, value in entries:
        cell = whole(row) - 1, whole(column) - 1
        cells[cell] = cells.get(cell, 0) + float(number(value))
    assert [*x.shape, len(entries)] == list(map(whole, size))
    assert dict(zip(zip(x.row_ids.tolist(), x.columns.tolist()), x.values.tolist())) == cells


def check_libsvm(path, content):
    x, labels, qids, _ = sr.io.read_libsvm(path, zero_based=True)
    lines = [re.sub(r"[ \t]*:[ \t]*", ":", line) for line in lines_of(content)]
    rows = list(filter(None, map(words_of, lines)))
    assert labels.tolist() == [number(row[0]) for row in rows]
    assert qids.tolist() == [whole(row[1].lower().removeprefix("qid:")) for row in rows]
    pairs = [[word.split(":") for word in row[2:]] for row in rows]
    cells = [(i, whole(k), float(number(v))) for i, row in enumerate(pairs) for k, v in row]
    assert list(zip(x.row_ids.tolist(), x.columns.tolist(), x.values.tolist())) == sorted(cells)


def check_json(path, content):
    found = sr.io.read_ragged(path, "a").tolist()
    lines = [line for line in lines_of(content) if line.strip(" \t")[:1] not in ("", "#")]
    assert found == [json.loads(line)["a"] for line in lines]


SEEDS = {
    "x.txt": (check_text, "1 22 333\n\n-4,5\n# note\n6.5e1\t7\n"),
    "x.mtx": (
        check_market,
        "%%MatrixMarket matrix coordinate real general\n"
        "30 40 3\n1 1 1.5\n% note\n2 30 -2e3\n12 4 7\n",
    ),
    "x.svm": (check_libsvm, "1 qid:1 1:0.5 12:3\n-1 qid:2 2:1e3 # note\n\n2.5 qid:2\n"),
    "x.jsonl": (check_json, '{"a":[1,22],"b":0}\n{"a":[]}\n{"a":[-3,4.5e1]}\n'),
}


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_files(saved, monkeypatch, name):
    (check, seed), dice, accepted = SEEDS[name], random.Random(name), 0
    for _ in range(CASES):
        monkeypatch.setattr(text, "BLOCK_BYTES", dice.choice([16, 4096, 4096]))
        content = damaged(seed, dice)
        try:
            check(saved(content.encode(), name), content)
            accepted += 1
        except (ValueError, MemoryError) as error:
            message = str(error)
            assert re.match(rf"read_\w+: .*{name}(, line \d+|: .*column)", message), repr(content)
        except AssertionError as error:
            error.add_note(repr(content))
            raise
    assert CASES / 20 < accepted < CASES * 0.9
