"""The commands and their flags."""

from __future__ import annotations

import argparse
import json
import math
import os
import pathlib
import re
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

import serrate
from serrate.cli import convert, info, show, stream
from serrate.cli.files import READABLE
from serrate.io.formats import RAGGED
from serrate.io.secrecy import public
from serrate.io.windows import WINDOW


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # argparse would take `-inf` and `-1e9` for flags.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)

    def error(self, message: str) -> NoReturn:
        message = " ".join(map(public, message.split()))
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"must be from 1 to 2**31 - 1, but is {text!r}")
    return int(text)


def _number(text: str) -> float:
    """An int or a float. A large integer stays exact, however it is written."""
    try:
        real, exact = float(text), Decimal(text)
    except (ValueError, InvalidOperation):
        raise argparse.ArgumentTypeError(f"must be a number, but is {text!r}") from None
    if math.isinf(real) and exact.is_finite():
        raise argparse.ArgumentTypeError(f"must be within the range of float64, but is {text!r}")
    is_rounded = abs(real) <= 2.0**64 and Decimal(real) != exact == exact.to_integral_value()
    return int(exact) if is_rounded or text.lstrip("+-").isdecimal() else real


def _storage_options(text: str) -> dict[str, Any]:
    """No error quotes the text, which may hold a secret."""
    rule = """must be a JSON object, such as '{"anon": true}', or a file that holds one"""
    try:
        found = json.loads(pathlib.Path(text).read_bytes() if os.path.exists(text) else text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, character {error.colno}"
        raise argparse.ArgumentTypeError(f"{rule}: {error.msg} ({place})") from None
    except (OSError, ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"{rule}: {type(error).__name__}") from None
    if not isinstance(found, dict):
        raise argparse.ArgumentTypeError(f"{rule}, but is a {type(found).__name__}")
    return found


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _fill(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    return name, _number(number)


class _Fills(argparse.Action):
    """`N` sets `fill`, and `NAME=N` an item of `fills`."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: Any = None) -> None:
        name, number = value
        if name:
            options.fills = {**options.fills, name: number}
        else:
            options.fill = number


class _OneColumn(argparse.Action):
    """The last one counts, though the user may mean both."""

    def __call__(self, parser: Any, options: Any, value: Any, flag: Any = None) -> None:
        if options.column not in (None, value):
            remedy = "serrate pack takes several as --columns A,B"
            found = f"only the last --column is read, and not {options.column!r}"
            print(f"{parser.prog}: warning: {found}; {remedy}", file=sys.stderr)
        options.column = value


def _command(commands: Any, run: Callable[[argparse.Namespace], None]) -> Callable[..., Any]:
    """Adds the command of that function's name. Returns the function that adds an argument."""
    text = (run.__doc__ or "").strip()
    command = commands.add_parser(run.__name__, help=text, description=text, allow_abbrev=False)
    command.set_defaults(run=run, columns=None, fills={}, weighted=False)
    add: Callable[..., Any] = command.add_argument
    return add


def _files(add: Callable[..., Any], formats: tuple[str, ...], output: str | None) -> None:
    add("input", metavar="IN" if output else "FILE", help="a file, a folder or a glob; or its URL")
    if output:
        add("output", metavar="OUT", help=output)
    add("--column", action=_OneColumn, help="needed if several hold lists of numbers")
    add("--nulls", choices=("error", "empty"), default="error", help="what a null row is")
    add("--format", choices=formats, help="the input's, if its extension does not say")
    text = "whether a text's first line is a header (default: if it has words)"
    add("--header", action=argparse.BooleanOptionalAction, help=text)
    if "libsvm" in formats:
        add("--multilabel", action="store_true", help="a libsvm line has any number of labels")
        add("--weighted", action="store_true", help="a libsvm line starts with label:weight")
    add("--force", action="store_true", help="replace an output that exists")
    for flag, text in [
        ("--storage-options", "fsspec's options for URLs: a JSON object, or a file with one"),
        ("--output-storage-options", "those for the output, if they differ"),
    ]:
        add(flag, type=_storage_options, metavar="JSON", help=text)


def _streaming(add: Callable[..., Any], outputs: str, *overlong: str) -> None:
    _files(add, RAGGED, f"{outputs}; or with no extension, a folder of Parquet files")
    choices = ("error", "keep_first", "keep_last", *overlong)
    add("--overlong", choices=choices, default="error", help="what becomes of a row too long")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, which must see the files")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="serrate", description="Look at, convert, pad and pack ragged and sparse data."
    )
    top.add_argument("--version", action="version", version=f"serrate {serrate.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _command(commands, info.info)

    add = _command(commands, show.show)
    _files(add, READABLE, None)
    add("--plot", metavar="PICTURE", help="also draw it, as .png, .svg or .pdf")

    _files(_command(commands, convert.convert), READABLE, "its extension gives the format")

    add = _command(commands, stream.pad)
    add("--length", type=_positive, help="of each row (default: the longest, found in a pass)")
    add("--multiple-of", type=_positive, default=1, metavar="N", help="round the length up")
    add("--side", choices=("right", "left"), default="right", help="where the fill goes")
    _streaming(add, ".npy, .parquet or .arrow")
    add("--fill", type=_number, default=0, help="the number in unused places (default: 0)")

    add = _command(commands, stream.pack)
    add("--capacity", type=_positive, required=True, help="the elements in a bin")
    text = "the rows that are packed together, which sets the memory (default: %(default)s)"
    add("--window", type=_positive, default=WINDOW, metavar="ROWS", help=text)
    _streaming(add, ".parquet or .arrow", "split")
    text = "pack these through one plan, under their own names, as Transformers' Trainer takes them"
    add("--columns", type=_names, action="extend", metavar="A,B", help=text)
    text = "the number in unused places (default: 0; -100 for labels); may be repeated"
    add("--fill", type=_fill, action=_Fills, default=0, metavar="[COLUMN=]N", help=text)
    return top


def parsed(top: argparse.ArgumentParser, arguments: Sequence[str] | None) -> argparse.Namespace:
    """As `parse_args`, which would quote the secrets after a misspelt `--storage-options`."""
    options, rest = top.parse_known_args(arguments)
    if flags := [found[0] for word in rest if (found := re.match(r"--?[A-Za-z][\w-]*", word))]:
        top.error(f"unrecognized arguments: {flags[0]}")
    if rest:
        top.error(f"{len(rest)} too many arguments; put a glob or JSON in quotes")
    return options
