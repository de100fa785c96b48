"""The working copy of a scan that the methods fit. The original is what gets resampled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petnorm_workflows.errors import PetnormError
from petnorm_workflows.methods.gaps import find_outline
from petnorm_workflows.spatial.filters import shrink, smooth
from petnorm_workflows.spatial.grid import Volume

# Smoothed enough that the 3 mm lattice draws on every voxel, however fine the scan.
SPACING_MM, FWHM_MM = 2.0, 3.0
ROUGH_FWHM_MM = 4.0  # further smoothing, for fits that sample every 6 mm
_MOST_SPIKES = 100


@dataclass(frozen=True, eq=False)
class WorkingCopy(Volume):
    """Lightly smoothed, scaled so that the head averages about one, and NaN where it is cut off."""

    @cached_property
    def rough(self) -> Volume:
        return shrink(self, 0.7 * ROUGH_FWHM_MM, ROUGH_FWHM_MM)

    @cached_property
    def tamed(self) -> Volume:
        """Rough, with hot spots and nuclei compressed so that they do not outweigh the outline."""
        return Volume(2.5 * np.tanh(self.rough.data / np.float32(2.5)), self.rough.grid)


@dataclass(frozen=True, eq=False)
class StaticImage:
    """A 3D image in its own space: a static scan, or a dynamic scan's average."""

    volume: Volume

    @cached_property
    def working(self) -> WorkingCopy:
        return prepare(self.volume)


def prepare(scan: Volume) -> WorkingCopy:
    scan = finite(scan)
    if scan.data.min() == scan.data.max():
        raise PetnormError(f"every voxel is {scan.data.min():g}, so there is no head in it")
    working = shrink(scan, SPACING_MM, FWHM_MM)
    level = head_level(working.data[::2, ::2, ::2])
    outline = find_outline(scan.data, level)
    if outline.cut_off is not None:
        partial = Volume(np.where(outline.cut_off, np.float32(np.nan), scan.data), scan.grid)
        working = shrink(partial, SPACING_MM, FWHM_MM)
    if outline.masked is not None:
        # The mask has removed what the blur spilled over its edge, so the brain would seem smaller.
        outside = shrink(Volume(outline.masked, scan.grid), SPACING_MM, FWHM_MM).data
        working.data[...] += 0.8 * outside * smooth(working, 6.5).data
    return WorkingCopy(working.data / np.float32(level), working.grid)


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


def without_spikes(volume: Volume) -> tuple[Volume, int]:
    """Replace a few lone voxels far hotter than any blur allows by their neighbours' median."""
    data = volume.data
    some = data[::3, ::3, ::3]
    some = some[np.isfinite(some) & (some > 0)]
    if not some.size:
        return volume, 0
    hot = data > 10 * head_level(np.minimum(some, np.percentile(some, 99.8)))
    if not hot.any():
        return volume, 0
    at = np.argwhere(hot & np.isfinite(data))
    steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    beside = np.clip(at[:, None] + steps, 0, np.array(data.shape) - 1)
    around = np.nan_to_num(data[tuple(beside.T)], posinf=0, neginf=0)
    usual = np.quantile(around, 0.5, axis=0, method="lower")  # in a clump, half of them are hot
    lone = data[tuple(at.T)] > 6 * usual
    # Many of them are the noise of a frame with few counts, and belong in its means.
    if not 0 < lone.sum() <= _MOST_SPIKES:
        return volume, 0
    data = data.copy(order="K")
    data[tuple(at[lone].T)] = usual[lone]
    return Volume(data, volume.grid), int(lone.sum())
