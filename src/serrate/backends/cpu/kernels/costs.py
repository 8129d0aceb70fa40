"""What work costs, in bytes of a plain copy. The cost of a job decides its number of threads."""

from __future__ import annotations

from serrate.base.view import View

STEP_COST = 16  # one step of a scalar loop
JUMP_COST = 64  # a random access
ROW_COST = 128  # starting a row: mostly two mispredicted branches
PRODUCTS_PER_BYTE = 8  # the multiplications that take as long as copying a byte


def by_elements(offsets: View, total: int, each: int) -> tuple[int, int]:
    """The size and cost of a job that threads share by elements, cutting rows anywhere."""
    return total, total * each + (offsets.shape[0] - 1) * ROW_COST


def by_rows(offsets: View, total: int, each: int) -> tuple[int, int]:
    """The same for whole rows. There is a unit for each row and each element."""
    rows = offsets.shape[0] - 1
    return total + rows, total * each + rows * ROW_COST
