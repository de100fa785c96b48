"""The one sampler: trilinear, with ITK's rule that a volume ends half a voxel past its centres."""

import numpy as np

from petnorm_workflows.compute import FLAG, REAL, in_chunks, inline, kernel, reads, writes
from petnorm_workflows.spatial.grid import Grid, Volume, apply_affine


@inline
def _neighbours(index: float, length: int) -> tuple[np.uint64, np.uint64, np.float32]:
    # Unsigned indices spare numba its check for negative ones. A NaN index goes to the first voxel.
    clamped = min(index, length - 1.0) if index > 0.0 else 0.0
    below = int(clamped)
    return np.uint64(below), np.uint64(min(below + 1, length - 1)), np.float32(clamped - below)


@inline
def _mix(low: np.float32, high: np.float32, share: np.float32) -> np.float32:
    return low + share * (high - low)


@inline
def cell_at(data: np.ndarray, i: float, j: float, k: float) -> tuple:
    """The voxels about a continuous index, with the edge values continued outward."""
    _, nx, ny, nz = data.shape
    return _neighbours(i, nx), _neighbours(j, ny), _neighbours(k, nz)


@inline
def interpolate(data: np.ndarray, c: int, cell: tuple) -> np.float32:
    (i0, i1, fi), (j0, j1, fj), (k0, k1, fk) = cell
    low = _mix(
        _mix(data[c, i0, j0, k0], data[c, i0, j0, k1], fk),
        _mix(data[c, i0, j1, k0], data[c, i0, j1, k1], fk),
        fj,
    )
    high = _mix(
        _mix(data[c, i1, j0, k0], data[c, i1, j0, k1], fk),
        _mix(data[c, i1, j1, k0], data[c, i1, j1, k1], fk),
        fj,
    )
    return _mix(low, high, fi)


@inline
def map_point(m: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3],
        m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3],
        m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3],
    )


@kernel(reads(4), reads(2, "float64"), reads(2), FLAG, REAL, writes(2))
def _sample(
    start: int,
    stop: int,
    data: np.ndarray,
    to_voxel: np.ndarray,
    points: np.ndarray,
    bounded: bool,
    outside: float,
    out: np.ndarray,
) -> None:
    channels, nx, ny, nz = data.shape
    for n in range(np.uint64(start), np.uint64(stop)):
        i, j, k = map_point(to_voxel, points[0, n], points[1, n], points[2, n])
        inside = -0.5 <= i < nx - 0.5 and -0.5 <= j < ny - 0.5 and -0.5 <= k < nz - 0.5
        cell = cell_at(data, i, j, k)
        for c in range(channels):
            out[c, n] = interpolate(data, c, cell) if inside or not bounded else outside


def sample(
    volume: Volume,
    points: np.ndarray,
    outside: float | None = None,
    points_to_world: np.ndarray | None = None,
) -> np.ndarray:
    """The volume at points of shape (3, ...), which ``points_to_world`` maps first if given.

    Points beyond the volume get the value ``outside``, or the nearest edge value if that is None.
    """
    to_voxel = volume.grid.world_to_voxel
    if points_to_world is not None:
        to_voxel = to_voxel @ points_to_world
    data = volume.data.reshape(-1, *volume.grid.shape)
    if data[0].flags.f_contiguous and len(data) == 1:  # as NIfTI stores it: spare the copy
        data, to_voxel = data[0].T[None], to_voxel[[2, 1, 0, 3]]
    data = np.ascontiguousarray(data, np.float32)
    flat = np.ascontiguousarray(points, np.float32).reshape(3, -1)
    out = np.empty((len(data), flat.shape[1]), np.float32)
    bounded = outside is not None
    in_chunks(_sample, flat.shape[1], data, to_voxel, flat, bounded, outside or 0.0, out)
    return out.reshape(*volume.data.shape[:-3], *points.shape[1:])


def sample_labels(labels: Volume, points: np.ndarray) -> np.ndarray:
    """The nearest voxel's label, or zero beyond the volume."""
    centres = np.round(apply_affine(labels.grid.world_to_voxel, points))
    by_index = Volume(labels.data, Grid(labels.grid.shape, np.eye(4)))
    return sample(by_index, centres, 0.0).astype(labels.data.dtype)
