"""What a back end's checks of offsets and indices return. A worse verdict is a greater one."""

CANONICAL = 0
UNSORTED = 1  # or duplicated
OUT_OF_RANGE = 2

BAD_OFFSETS = 2**63 - 1  # in place of the longest row's length
