"""Where a scan holds no measurement: NaN, and the zeros of padding and masking."""

from dataclasses import dataclass

import numpy as np

from petnorm_workflows.compute import REAL, in_chunks, kernel, reads, writes
from petnorm_workflows.spatial.grid import Volume

_EMPTY, _CUT_OFF = 1, 2
# A head fades into the air. An edge brighter than this share of the head's mean has been cut.
_BRIGHT_EDGE = 0.3
# If more of the outline than this is bright, the scan has been masked to the brain or the head.
_MASKED_SHARE = 0.35


def with_gaps(volume: Volume) -> Volume:
    """The volume with NaN where nothing was measured.

    That includes zeros that reach the edge of the image in a straight line. Zeros within the head,
    which clipped noise leaves in cold regions, are measurements.
    """
    marks, _ = _empty_runs(volume.data, np.inf)
    data = volume.data.astype(np.float32)
    np.copyto(data, np.nan, where=(marks > 0) | np.isinf(data))
    return Volume(data, volume.grid)


@dataclass(frozen=True)
class Outline:
    """How the head ends against the empty voxels about it. Those that are neither cut off nor
    masked are air, or stand for it, and help to place the head."""

    cut_off: np.ndarray | None = None  # behind a cut through the head: they may hold anything
    masked: np.ndarray | None = None  # outside a mask that was laid over the scan


def find_outline(data: np.ndarray, head_level: float) -> Outline:
    marks, bright_share = _empty_runs(data, _BRIGHT_EDGE * head_level)
    if bright_share >= _MASKED_SHARE:
        return Outline(masked=marks > 0)
    return Outline(cut_off=marks >= _CUT_OFF) if bright_share > 0.01 else Outline()


def _empty_runs(data: np.ndarray, bright: float) -> tuple[np.ndarray, float]:
    """Marks for the runs of empty voxels from each face, and the share that end at a bright one."""
    if data.flags.f_contiguous and not data.flags.c_contiguous:
        marks, share = _empty_runs(data.T, bright)
        return marks.T, share
    data = np.ascontiguousarray(data, np.float32)
    marks, ends = np.zeros(data.shape, np.uint8), np.zeros(2)
    x, y, z = data.shape
    for shape in ((1, x, y * z), (x, y, z), (x * y, z, 1)):
        counts = np.zeros((shape[0], 2))
        in_chunks(_mark_runs, shape[0], data.reshape(shape), bright, marks.reshape(shape), counts)
        ends += counts.sum(0)
    return marks, float(ends[1] / max(ends.sum(), 1))


@kernel(reads(3), REAL, writes(3, "uint8"), writes(2, "float64"))
def _mark_runs(
    start: int, stop: int, data: np.ndarray, bright: float, marks: np.ndarray, ends: np.ndarray
) -> None:
    """Along the middle axis, from both ends."""
    length = data.shape[1]
    for i in range(start, stop):
        for k in range(data.shape[2]):
            for first, step in ((0, 1), (length - 1, -1)):
                j = first
                while 0 <= j < length and not abs(data[i, j, k]) > 0:
                    j += step
                reached = 0 <= j < length
                is_cut = reached and data[i, j, k] > bright
                if reached and j != first:
                    ends[i, int(is_cut)] += 1
                for passed in range(first, j, step):
                    marks[i, passed, k] |= _CUT_OFF if is_cut else _EMPTY
                if not reached:
                    break
