"""The working copy of a scan that the methods fit. The original is what gets resampled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petnorm_workflows.errors import PetnormError
from petnorm_workflows.spatial.filters import shrink
from petnorm_workflows.spatial.grid import Volume

# Smoothed enough that the 3 mm lattice draws on every voxel, however fine the scan.
SPACING_MM, FWHM_MM = 2.0, 3.0


@dataclass(frozen=True, eq=False)
class StaticImage:
    """A 3D image in its own space: a static scan, or a dynamic scan's average."""

    volume: Volume

    @cached_property
    def working(self) -> Volume:
        return prepare(self.volume)


def prepare(scan: Volume) -> Volume:
    """A finite, lightly smoothed copy, scaled so that the head averages about one."""
    scan = finite(scan)
    if scan.data.min() == scan.data.max():
        raise PetnormError(f"every voxel is {scan.data.min():g}, so there is no head in it")
    working = shrink(scan, SPACING_MM, FWHM_MM)
    return Volume(working.data / np.float32(head_level(working.data)), working.grid)


def finite(volume: Volume) -> Volume:
    """The volume with zero for NaN and infinity."""
    valid = np.isfinite(volume.data)
    return volume if valid.all() else Volume(np.where(valid, volume.data, 0), volume.grid)


def head_level(data: np.ndarray) -> float:
    """The mean of the voxels above a third of that mean, however much air surrounds them."""
    values = data[data > 0]
    if not values.size:
        raise PetnormError("it has no positive values")
    level = float(values.mean(dtype=np.float64))
    for _ in range(6):
        values = values[values > level / 3]
        level = float(np.minimum(values, 3 * level).mean(dtype=np.float64))
    return level


def with_gaps(volume: Volume) -> Volume:
    """The volume with NaN where nothing was measured.

    That includes padding and masking: zeros that reach the edge of the image in a straight line.
    Zeros within the head, which clipped noise leaves in cold regions, are measurements.
    """
    measured = np.isfinite(volume.data)
    filled = measured & (volume.data != 0)
    for axis, length in enumerate(filled.shape):
        index = np.arange(length, dtype=np.int32).reshape([-1] + [1] * (2 - axis))
        first = np.where(filled.any(axis, keepdims=True), filled.argmax(axis, keepdims=True), length)
        last = length - 1 - np.flip(filled, axis).argmax(axis, keepdims=True)
        measured &= (index >= first.astype(np.int32)) & (index <= last.astype(np.int32))
    return Volume(np.where(measured, volume.data, np.float32(np.nan)), volume.grid)
