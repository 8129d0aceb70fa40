"""Launches the tests of offsets and indices, which `backends/backend.py` describes."""

from __future__ import annotations

import numpy as np

from serrate.backends.gpu import strided
from serrate.backends.gpu.device import Device
from serrate.backends.gpu.source import source
from serrate.backends.gpu.strided import contiguous, index_vector
from serrate.base.view import Shape, View


def longest_row(device: Device, offsets: View, total: int) -> int:
    count, given = offsets.shape[0], contiguous(device, offsets)
    return device.status(source("indices"), "longest_row", count, given, count, total)


def compressed_verdict(
    device: Device, offsets: View, columns: View, width: int, copy: View | None = None
) -> int:
    offsets, columns = index_vector(device, offsets, 1), index_vector(device, columns)
    if copy:
        strided.copy(device, copy, columns)
    count, rows = columns.shape[0], offsets.shape[0] - 1
    return device.status(
        source("indices"), "compressed", count, offsets, columns, count, rows, width
    )


def coordinates_verdict(device: Device, indices: View, shape: Shape) -> int:
    count, sizes = indices.shape[1], device.upload(np.array(shape, np.int64))
    arguments = contiguous(device, indices), sizes, count, len(shape)
    return device.status(source("indices"), "coordinates", count, *arguments)
