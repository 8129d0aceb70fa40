"""A matrix for each row."""

from typing import Any


def matmul(*arguments: Any, **options: Any) -> Any:
    raise NotImplementedError
