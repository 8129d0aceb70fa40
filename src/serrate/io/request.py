"""What a reader is asked for, and which of a file's columns that means."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

_LISTED = 20  # columns, in an error


class Held(NamedTuple):
    """What a column holds."""

    words: str
    levels: int | None = None  # of lists around its numbers; `None` if it has no numbers
    is_second: bool = False  # it is not taken unasked where there is a plainer column of lists


class Request(NamedTuple):
    names: tuple[str, ...] | None  # `None` leaves the choice to the file
    is_ragged: bool  # one column of lists, and not several columns of any numbers
    null_rows_are_empty: bool = False
    header: bool | None = None
    format: str | None = None  # only if the caller named it

    def _usable(self, held: Mapping[str, Held]) -> list[str]:
        least = int(self.is_ragged)
        return [n for n, h in held.items() if h.levels is not None and h.levels >= least]

    def chosen(self, path: str, held: Mapping[str, Held]) -> tuple[str, ...]:
        usable = self._usable(held)
        if self.names is None and not self.is_ragged:  # pandas stores its index under such a name
            names = [name for name in usable if not name.startswith("__index_level_")]
        elif self.names is None:
            names = [name for name in usable if not held[name].is_second] or usable
            names *= len(names) == 1
        else:
            names = list(self.names)
        if names and set(names) <= set(usable):
            return tuple(names)
        raise ValueError(f"{path}: {self._refusal(held, usable)}")

    def _refusal(self, held: Mapping[str, Held], usable: list[str]) -> str:
        what = "lists of numbers" if self.is_ragged else "numbers"
        listed = f"the columns with {what} are {_some(map(repr, usable))}"
        if not usable:
            kinds = _some(f"{name!r} holds {each.words}" for name, each in held.items())
            listed = f"no column holds {what} ({kinds})"
        if self.names is None:
            return "choose a column: " * bool(usable) + listed
        name = next(name for name in self.names if name not in usable)
        is_struct = any(other.startswith(f"{name}.") for other in held)
        if name not in held and not is_struct:
            return f"there is no column {name!r}; {listed}"
        words = held[name].words if name in held else "structs"
        return f"column {name!r} holds {words} from its first row on, not {what}; {listed}"


def _some(items: Iterable[str]) -> str:
    every = list(items)
    return ", ".join(every[:_LISTED]) + f" and {len(every) - _LISTED} more" * (len(every) > _LISTED)
