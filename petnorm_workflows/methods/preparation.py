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
    level = head_level(working.data[::2, ::2, ::2])
    if outline.is_mask:
        # The mask has removed what the blur spilled over its edge, so the brain would seem smaller.
        outside = shrink(Volume(outline.empty, scan.grid), SPACING_MM, FWHM_MM).data
        working.data[...] += 0.8 * outside * smooth(working, 6.5).data
    return WorkingCopy(working.data / np.float32(level), working.grid)
