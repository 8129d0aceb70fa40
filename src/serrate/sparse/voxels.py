"""Points to voxels."""

from typing import Any


def voxelize(*arguments: Any, **options: Any) -> Any:
    raise NotImplementedError
