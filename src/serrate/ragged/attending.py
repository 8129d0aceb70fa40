"""Attention within each row."""

from typing import Any


def attention(*arguments: Any, **options: Any) -> Any:
    raise NotImplementedError
