"""The working copy of a scan that the methods fit. The original is what gets resampled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petnorm_workflows.errors import PetnormError
from petnorm_workflows.spatial.filters import shrink, smooth
from petnorm_workflows.spatial.grid import Volume

# Smoothed enough that the 3 mm lattice draws on every voxel, however fine the scan.
SPACING_MM, FWHM_MM = 2.0, 3.0
_MOST_SPIKES = 100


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


def tamed(working: Volume) -> Volume:
    """With hot spots and hot nuclei compressed, so that they do not outweigh the brain's outline."""
    return Volume(2.5 * np.tanh(working.data / np.float32(2.5)), working.grid)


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
        first = np.where(
            filled.any(axis, keepdims=True), filled.argmax(axis, keepdims=True), length
        )
        last = length - 1 - np.flip(filled, axis).argmax(axis, keepdims=True)
        measured &= (index >= first.astype(np.int32)) & (index <= last.astype(np.int32))
    return Volume(np.where(measured, volume.data, np.float32(np.nan)), volume.grid)


def without_spikes(volume: Volume) -> tuple[Volume, int]:
    """Replace a few lone voxels far hotter than any blur allows by their neighbours' median."""
    data = volume.data
    some = finite(Volume(data[::3, ::3, ::3], volume.grid)).data
    if not some.max() > 0:
        return volume, 0
    hot = data > 10 * head_level(some)
    if not hot.any():
        return volume, 0
    at = np.argwhere(hot & np.isfinite(data))
    steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    beside = np.clip(at[:, None] + steps, 0, np.array(data.shape) - 1)
    usual = np.median(np.nan_to_num(data[tuple(beside.T)], posinf=0, neginf=0), axis=0)
    lone = data[tuple(at.T)] > 6 * usual
    # Many of them are the noise of a frame with few counts, and belong in its means.
    if not 0 < lone.sum() <= _MOST_SPIKES:
        return volume, 0
    data = data.copy(order="K")
    data[tuple(at[lone].T)] = usual[lone]
    return Volume(data, volume.grid), int(lone.sum())


def smooth_measured(volume: Volume, fwhm_mm: float) -> Volume:
    """Smooth the voxels that are not NaN among themselves."""
    measured = np.isfinite(volume.data)
    total = smooth(finite(volume), fwhm_mm).data
    share = smooth(Volume(measured, volume.grid), fwhm_mm).data
    return Volume(
        np.divide(total, share, out=np.full_like(total, np.nan), where=measured), volume.grid
    )
