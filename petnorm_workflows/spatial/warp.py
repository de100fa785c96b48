"""A transform while it is being fitted, kept from folding."""

from dataclasses import dataclass

import numpy as np

from petnorm_workflows.spatial.grid import Volume, apply_affine
from petnorm_workflows.spatial.sampling import sample
from petnorm_workflows.spatial.solver import CosineBasis
from petnorm_workflows.spatial.transform import Transform, jacobian_determinant

# Well above zero, so that the field cannot fold between the voxels where it is checked.
LEAST_RELATIVE_VOLUME = 0.15
ELASTIC = 3.5  # the cost of stretching that makes a deformation most like SPM's


@dataclass(frozen=True)
class Stiffness:
    """How fine a deformation may be, and what its slopes and bends cost."""

    detail_mm: float
    membrane: float
    bending: float
    initially_stiffer: float = 10.0
    stretching: float = 1.0  # how many times more it costs than shearing

    def penalty(self, basis: CosineBasis, progress: float = 1.0) -> np.ndarray:
        """Relaxed over the first half of a fit, so that large shapes settle before small ones."""
        factor = self.initially_stiffer ** max(0.0, 1 - 2 * progress)
        penalty = basis.penalty(membrane=factor * self.membrane, bending=factor * self.bending)
        lengthwise = basis.squared_frequencies / (basis.squared_frequencies.sum(0) + 1e-12)
        return (penalty * (1 + (self.stretching - 1) * lengthwise)).astype(np.float32)


class Warp:
    """An affine and a displacement in a cosine basis, which start from a transform's."""

    def __init__(self, start: Transform, basis: CosineBasis) -> None:
        self.basis = basis
        self.affine = start.affine
        self._points = basis.grid.points()
        field = start.displacement
        on_box = field.data if field.grid.matches(basis.box) else sample(field, basis.box.points())
        self._restart(basis.on(basis.box).closest(on_box))

    def _adopt(self, coefficients: np.ndarray) -> None:
        self.coefficients = coefficients
        self._displacement = Volume(self.basis.fields(coefficients), self.basis.grid)
        self.relative_volume = jacobian_determinant(self._displacement)

    @property
    def displacement(self) -> np.ndarray:
        return self._displacement.data

    def move(self, step: np.ndarray) -> None:
        """Add ``step`` to the coefficients, halved as often as it takes not to fold."""
        before = self.coefficients
        for halvings in range(8):
            self._adopt(before + step / 2**halvings)
            if self.relative_volume.min() >= LEAST_RELATIVE_VOLUME:
                return
        self._adopt(before)

    def smooth(self, length_mm: float) -> None:
        """Damp the waves that are short against 2 pi times that length."""
        damping = 1 + length_mm**2 * self.basis.squared_frequencies.sum(0)
        self._restart((self.coefficients / damping).astype(np.float32))

    def move_affine_part(self, mask: np.ndarray) -> None:
        """Hand the affine that best fits the displacement within ``mask`` over to ``affine``."""
        points, moved = self._points[:, mask], self._points + self._displacement.data
        design = np.vstack([points, np.ones_like(points[:1])]).astype(float)
        best = np.eye(4)
        best[:3] = np.linalg.solve(design @ design.T, design @ moved[:, mask].T).T
        rest = apply_affine(np.linalg.inv(best), moved) - self._points
        self.affine = self.affine @ best
        self._restart(self.basis.closest(rest))

    def _restart(self, coefficients: np.ndarray) -> None:
        self.coefficients = self.basis.zeros(3)
        self.move(coefficients)

    def pull(self, volume: Volume, outside: float | None = np.nan) -> np.ndarray:
        """The volume seen through the warp, on the basis's grid."""
        return sample(volume, self._points + self._displacement.data, outside, self.affine)

    def observe(self, scan: Volume, relevance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pulled scan, and how much of it each voxel stands for: none outside its view."""
        values = self.pull(scan)
        unseen = np.isnan(values)
        weight = relevance * self.relative_volume
        values[unseen] = weight[unseen] = 0
        return values, weight

    def to_slopes(self, gradients: np.ndarray) -> np.ndarray:
        """Turn a pulled image's gradients, in place, into its slopes by the displacement."""
        jacobian_determinant(self._displacement, gradients)
        return gradients

    def transform(self) -> Transform:
        box = self.basis.box
        return Transform(self.affine, Volume(self.basis.on(box).fields(self.coefficients), box))
