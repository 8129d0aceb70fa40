"""Convolution and pooling over stored sites."""

from typing import Any


def conv(*arguments: Any, **options: Any) -> Any:
    raise NotImplementedError


def conv_transpose(*arguments: Any, **options: Any) -> Any:
    raise NotImplementedError


def max_pool(*arguments: Any, **options: Any) -> Any:
    raise NotImplementedError
