"""Batches of rows under a budget of elements."""

from typing import Any


def batches(*arguments: Any, **options: Any) -> Any:
    raise NotImplementedError
