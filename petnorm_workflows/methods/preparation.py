"""The working copy of a scan that the methods fit. The original is what gets resampled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petnorm_workflows.errors import PetnormError
from petnorm_workflows.methods.gaps import find_outline
from petnorm_workflows.methods.intensity import finite, head_level
from petnorm_workflows.spatial.filters import shrink, smooth
from petnorm_workflows.spatial.grid import Volume

# Smoothed enough that the 3 mm lattice draws on every voxel, however fine the scan.
SPACING_MM, FWHM_MM = 2.0, 3.0
ROUGH_FWHM_MM = 4.0  # further smoothing, for fits that sample every 6 mm
_MASK_STEP = 0.7  # of the head's level


@dataclass(frozen=True, eq=False)
class WorkingCopy(Volume):
    """Lightly smoothed, scaled so that the head averages about one, and NaN where it is cut off."""

    was_masked: bool = False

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
    if np.isnan(scan.data.flat[0]) and np.isnan(scan.data).all():
        raise PetnormError("every voxel is NaN, so there is no head in it")
    scan = finite(scan)
    if scan.data.min() == scan.data.max():
        raise PetnormError(f"every voxel is {scan.data.min():g}, so there is no head in it")
    outline, data = find_outline(scan), scan.data.astype(np.float32)
    np.copyto(data, 0, where=outline.empty)
    if outline.cut_off is not None:
        np.copyto(data, np.nan, where=outline.cut_off)
    working = shrink(Volume(data, scan.grid), SPACING_MM, FWHM_MM)
    working.data[...] /= np.float32(head_level(working.data[::2, ::2, ::2]))
    if outline.is_mask:
        working = _unmasked(working, shrink(Volume(outline.empty, scan.grid), SPACING_MM, FWHM_MM))
    return WorkingCopy(working.data, working.grid, outline.is_mask)


def _unmasked(working: Volume, outside: Volume) -> Volume:
    """Make up for what a mask has removed.

    Without the blur's spill over its edge, the brain would seem smaller. Without the scalp, only
    the mask's outline tells an atrophic brain from a small head, so all within it is raised a step.
    """
    spill = 0.8 * outside.data * smooth(working, 6.5).data
    step = _MASK_STEP * (1 - smooth(outside, 6.0).data)
    return Volume((working.data + spill + step) / np.float32(1 + _MASK_STEP), working.grid)
