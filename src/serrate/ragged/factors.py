"""Ragged values as a factor of a product."""

from __future__ import annotations

from serrate.base.view import View
from serrate.ragged.rows import Rows


def factor(rows: Rows) -> View:
    """The values, with 0 for those that are in no row where they could reach a gradient.

    Paddle differentiates a static graph by itself, and multiplies them by 0, which keeps a NaN.
    Elsewhere our own rules leave them out, with no copy.
    """
    is_exposed = rows.host.name == "paddle"
    return rows.view(rows.used(rows.values.owner)) if is_exposed else rows.values
