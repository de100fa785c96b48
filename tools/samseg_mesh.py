"""SAMSEG's whole-head atlas: a tetrahedral mesh with label probabilities at its nodes."""

import gzip

import numba
import numpy as np
from sources import Sources

from petnorm_workflows.spatial.grid import Grid, Volume


def read_samseg(sources: Sources) -> tuple[Volume, list[int]]:
    """The label probabilities on SAMSEG's 1 mm grid, and each channel's FreeSurfer label."""
    lines = gzip.decompress(sources.read("samseg", "/atlas_level2.txt.gz")).decode().splitlines()
    nodes, label_count = (int(lines[row].split(":")[1]) for row in (0, 2))
    positions = np.loadtxt(lines[5 : 5 + nodes], usecols=(1, 2, 3))
    probabilities = np.loadtxt(lines[-nodes:], usecols=range(1, 1 + label_count))
    node_ids = np.loadtxt(lines[5 : 5 + nodes], usecols=0, dtype=int)
    corners = np.loadtxt([x for x in lines if "TETRAHEDRON" in x], usecols=range(2, 6), dtype=int)
    grid: Grid = sources.volume("samseg", "/template.nii.gz").grid
    maps = np.zeros((label_count, *grid.shape), np.float32)
    _rasterise(positions, np.searchsorted(node_ids, corners), probabilities, maps)

    table = sources.read("samseg", "/compressionLookupTable.txt").decode().splitlines()
    label_of_channel = {int(row.split()[1]): int(row.split()[0]) for row in table if row.strip()}
    return Volume(maps, grid), [label_of_channel[channel] for channel in range(label_count)]


@numba.njit
def _rasterise(
    positions: np.ndarray, tetrahedra: np.ndarray, probabilities: np.ndarray, maps: np.ndarray
) -> None:
    """Barycentric interpolation. Node positions are voxel indices."""
    for nodes in tetrahedra:
        corners = np.ones((4, 4))
        corners[:3] = positions[nodes].T
        to_shares = np.linalg.inv(corners)
        values = probabilities[nodes]
        low = [max(int(np.ceil(corners[a].min())), 0) for a in range(3)]
        high = [min(int(corners[a].max()) + 1, maps.shape[a + 1]) for a in range(3)]
        for i in range(low[0], high[0]):
            for j in range(low[1], high[1]):
                for k in range(low[2], high[2]):
                    shares = to_shares @ np.array([i, j, k, 1.0])
                    if shares.min() > -1e-6:
                        maps[:, i, j, k] = np.maximum(shares, 0) @ values
