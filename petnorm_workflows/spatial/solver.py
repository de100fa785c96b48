"""The one solver for smooth fields: deformations, bias fields and gains.

A method states its cost at each voxel, to second order, as ``weight / 2 * (residual + slopes .
change)**2``, where ``change`` holds the change of each field there. The solver finds the
Gauss-Newton step for the fields' cosine coefficients under a roughness penalty. Costs and penalties
are integrals over the box, so a penalty means the same on any sampling grid.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from petnorm_workflows.compute import INTEGER, in_chunks, kernel, reads, writes
from petnorm_workflows.spatial.filters import apply_separable
from petnorm_workflows.spatial.grid import Grid

# The curvature only shapes the step, so it is summed over blocks up to this share of the shortest
# half wave. That makes the inner iterations several times cheaper and leaves the optimum as it is.
_BLOCK_PER_HALF_WAVE = 0.8


@dataclass(frozen=True, eq=False)
class CosineBasis:
    """Products of cosines over ``box``, down to half waves of ``detail_mm``, seen on ``grid``.

    Both grids run along +x, +y and +z. Each function has a mean square of one over the box.
    """

    box: Grid
    detail_mm: float
    grid: Grid

    @cached_property
    def frequencies(self) -> list[np.ndarray]:
        """Radians per millimetre of the terms along each axis."""
        lengths_mm = np.array(self.box.shape) * self.box.spacing_mm
        return [np.pi * np.arange(int(size / self.detail_mm) + 1) / size for size in lengths_mm]

    @cached_property
    def squared_frequencies(self) -> np.ndarray:
        """Along each axis, for each coefficient."""
        return np.array(np.meshgrid(*self.frequencies, indexing="ij")) ** 2

    @cached_property
    def matrices(self) -> list[np.ndarray]:
        offsets = self.grid.voxel_to_world[:3, 3] - self.box.voxel_to_world[:3, 3]
        offsets = offsets + self.box.spacing_mm / 2
        matrices = []
        for axis, frequencies in enumerate(self.frequencies):
            at_mm = offsets[axis] + self.grid.spacing_mm[axis] * np.arange(self.grid.shape[axis])
            waves = np.cos(at_mm[:, None] * frequencies) * np.where(frequencies > 0, 2**0.5, 1)
            matrices.append(waves.astype(np.float32))
        return matrices

    @cached_property
    def block(self) -> int:
        """Voxels per side of the blocks that share a curvature."""
        return max(1, int(_BLOCK_PER_HALF_WAVE * self.detail_mm / self.grid.spacing_mm.max()))

    @cached_property
    def on_blocks(self) -> "CosineBasis":
        return self.on(self.grid.every(self.block, (self.block - 1) / 2))

    def on(self, grid: Grid) -> "CosineBasis":
        return CosineBasis(self.box, self.detail_mm, grid)

    def zeros(self, fields: int) -> np.ndarray:
        return np.zeros((fields, *map(len, self.frequencies)), np.float32)

    def padded(self, coefficients: np.ndarray) -> np.ndarray:
        """The same fields, from the coefficients of a basis with less detail over the same box."""
        padded = self.zeros(len(coefficients))
        padded[tuple(map(slice, coefficients.shape))] = coefficients
        return padded

    def fields(self, coefficients: np.ndarray) -> np.ndarray:
        return apply_separable(coefficients, self.matrices)

    def sums(self, fields: np.ndarray) -> np.ndarray:
        """Each field's sum against each function: the transpose of ``fields``."""
        return apply_separable(fields, [matrix.T for matrix in self.matrices])

    def closest(self, fields: np.ndarray) -> np.ndarray:
        """The coefficients that come closest to the fields on the grid."""
        return apply_separable(fields, self._pseudo_inverses)

    @cached_property
    def _pseudo_inverses(self) -> list[np.ndarray]:
        return [np.linalg.pinv(matrix) for matrix in self.matrices]

    def penalty(self, size: float = 0.0, membrane: float = 0.0, bending: float = 0.0) -> np.ndarray:
        """Per coefficient, the weight that integrates a field's squared value, slope and bend."""
        squared = self.squared_frequencies.sum(0)
        box_mm3 = np.prod(self.box.shape) * self.box.voxel_mm3
        return (box_mm3 * (size + membrane * squared + bending * squared**2)).astype(np.float32)


@dataclass(frozen=True)
class NormalEquations:
    """A cost's gradient by the coefficients, and its curvature (fields, fields, blocks...)."""

    gradient: np.ndarray
    curvature: np.ndarray

    def __add__(self, other: "NormalEquations") -> "NormalEquations":
        return NormalEquations(self.gradient + other.gradient, self.curvature + other.curvature)


def normal_equations(
    basis: CosineBasis, residual: np.ndarray, weight: np.ndarray, slopes: np.ndarray
) -> NormalEquations:
    """From a residual and a weight (X, Y, Z) and slopes (fields, X, Y, Z), all finite."""
    weight = weight * np.float32(basis.grid.voxel_mm3)
    blocks = basis.on_blocks.grid.shape
    curvature = np.zeros((len(slopes), len(slopes), *blocks), np.float32)
    in_chunks(_sum_curvature, blocks[0], weight, slopes, basis.block, curvature)
    return NormalEquations(basis.sums(slopes * (weight * residual)), curvature)


@kernel(reads(3), reads(4), INTEGER, writes(5))
def _sum_curvature(
    start: int, stop: int, weight: np.ndarray, slopes: np.ndarray, block: int, out: np.ndarray
) -> None:
    fields, nx, ny, nz = slopes.shape
    lines = np.empty((fields, fields, out.shape[4] * block), np.float32)
    weighted = np.empty(nz, np.float32)
    for bi in range(start, stop):
        for bj in range(out.shape[3]):
            lines[:] = 0
            for i in range(bi * block, min((bi + 1) * block, nx)):
                for j in range(bj * block, min((bj + 1) * block, ny)):
                    total = np.float32(0)
                    for k in range(nz):
                        total += weight[i, j, k]
                    if total == 0:
                        continue
                    for a in range(fields):
                        for k in range(nz):
                            weighted[k] = weight[i, j, k] * slopes[a, i, j, k]
                        for b in range(a + 1):
                            line, slope = lines[a, b], slopes[b, i, j]
                            for k in range(nz):
                                line[k] += weighted[k] * slope[k]
            for a in range(fields):
                for b in range(a + 1):
                    for bk in range(out.shape[4]):
                        total = np.float32(0)
                        for k in range(block):
                            total += lines[a, b, np.uint64(bk * block + k)]
                        out[a, b, bi, bj, bk] = out[b, a, bi, bj, bk] = total


def gauss_newton_step(
    basis: CosineBasis,
    coefficients: np.ndarray,
    penalty: np.ndarray,
    equations: NormalEquations,
    iterations: int,
) -> np.ndarray:
    """The change of the coefficients, by conjugate gradients with a diagonal preconditioner.

    The count of iterations is fixed: a stopping rule would make results jump with rounding.
    """
    coarse = basis.on_blocks
    curvature = equations.curvature
    own_curvature = np.einsum("aa...->a...", curvature)
    diagonal = apply_separable(own_curvature, [matrix.T**2 for matrix in coarse.matrices])
    diagonal = np.maximum(diagonal + penalty, np.float32(1e-20))

    def times_hessian(direction: np.ndarray) -> np.ndarray:
        pushed = np.einsum("ab...,b...->a...", curvature, coarse.fields(direction))
        return coarse.sums(pushed) + penalty * direction

    remainder = -(equations.gradient + penalty * coefficients)
    step = np.zeros_like(coefficients)
    direction = remainder / diagonal
    progress = _dot(remainder, direction)
    for _ in range(iterations):
        product = times_hessian(direction)
        bend = _dot(direction, product)
        if not (bend > 0 and progress > 0):  # at the optimum, to the last digit
            break
        step += progress / bend * direction
        remainder -= progress / bend * product
        scaled = remainder / diagonal
        previous, progress = progress, _dot(remainder, scaled)
        direction = scaled + progress / previous * direction
    return step


def _dot(left: np.ndarray, right: np.ndarray) -> float:
    return float((left * right).sum(dtype=np.float64))
