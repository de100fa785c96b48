"""The fourth stage: fit the deformation with a model of the scanner's blur.

A mixture gives each voxel to one class, but a PET voxel holds a blend of its neighbours. Here the
scan is the sum of the blurred region maps times their uptakes, plus smooth local departures, which
are fitted together with the deformation so that it need not explain them.
"""

from dataclasses import dataclass, replace

import numpy as np

from petnorm_workflows.methods.atlas import Atlas
from petnorm_workflows.methods.uptake import FINE, ROUGH, Resolution, uptake_model
from petnorm_workflows.spatial.filters import gradient_per_mm
from petnorm_workflows.spatial.grid import LATTICE, Volume
from petnorm_workflows.spatial.solver import CosineBasis, gauss_newton_step, normal_equations
from petnorm_workflows.spatial.transform import Transform
from petnorm_workflows.spatial.warp import Stiffness, Warp


@dataclass(frozen=True)
class RefinementSettings:
    resolution: Resolution
    iterations: int
    stiffness: Stiffness
    # Whether the affine takes over the deformation's linear part, which then costs nothing.
    affine_follows: bool = False
    # Expected size of the departures: relative uptake of grey, of white and outside the brain,
    # then loss of cortex to fluid, and growth of the ventricles.
    departure_sds: tuple[float, ...] = (0.2, 0.15, 0.3, 2.0, 2.0)
    departure_reach_mm: float = 22.0
    solver_iterations: int = 24
    outlier_sds: float = 4.0  # a residual of this many standard deviations counts half


ROUGHLY = RefinementSettings(ROUGH, 4, Stiffness(22.0, 3.0, 1200.0), affine_follows=True)
# Enough to tell whether another registration is far off.
SKETCHILY = replace(ROUGHLY, iterations=3, solver_iterations=12)
FINELY = RefinementSettings(FINE, 3, Stiffness(15.0, 2.2, 900.0, initially_stiffer=1.0))


def refine(
    working: Volume,
    atlas: Atlas,
    start: Transform,
    passes: tuple[RefinementSettings, ...] = (ROUGHLY, FINELY),
) -> Transform:
    for settings in passes:
        start = _refine(settings.resolution.view(working), atlas, start, settings)
    return start


def _refine(
    scan: Volume, atlas: Atlas, start: Transform, settings: RefinementSettings
) -> Transform:
    model = uptake_model(atlas, settings.resolution)
    basis = CosineBasis(LATTICE, settings.stiffness.detail_mm, model.grid)
    warp = Warp(start, basis)
    departures = basis.zeros(len(settings.departure_sds))
    departure_penalty = [
        _matern_penalty(basis, sd, settings.departure_reach_mm) for sd in settings.departure_sds
    ]
    local = np.zeros(model.grid.shape, np.float32)
    trust = np.ones(model.grid.shape, np.float32)
    for iteration in range(settings.iterations):
        values, weight = warp.observe(scan, model.relevance)
        values -= local
        expected = model.expect(model.fit_uptakes(values, weight * trust))
        residual = values - expected.image
        trust = _precision(residual, expected.variability, weight, settings.outlier_sds)

        # The residual is the scan minus the model, so a departure enters with a minus.
        slopes = [warp.to_slopes(gradient_per_mm(expected.image, model.grid)), -expected.shapes]
        equations = normal_equations(basis, residual, weight * trust, np.concatenate(slopes))
        warp_penalty = settings.stiffness.penalty(basis, iteration / settings.iterations)
        penalty = np.array([warp_penalty] * 3 + departure_penalty)
        coefficients = np.concatenate([warp.coefficients, departures])
        step = gauss_newton_step(
            basis, coefficients, penalty, equations, settings.solver_iterations
        )
        warp.move(step[:3])
        if settings.affine_follows:
            warp.move_affine_part(model.cavity)
        departures += step[3:]
        local = np.einsum("f...,f...->...", basis.fields(departures), expected.shapes)
    return warp.transform()


def _matern_penalty(basis: CosineBasis, sd: float, reach_mm: float) -> np.ndarray:
    """The penalty of a field whose correlation falls by e over ``reach_mm``."""
    independent_mm3 = 1000.0  # the volume over which residuals are alike
    scale = independent_mm3 / (8 * np.pi * reach_mm**3 * sd**2)
    return basis.penalty(scale, 2 * scale * reach_mm**2, scale * reach_mm**4)


def _precision(
    residual: np.ndarray, variability: np.ndarray, weight: np.ndarray, outlier_sds: float
) -> np.ndarray:
    """One over each residual's variance, lowered for outliers as a Cauchy likelihood does."""
    squared = residual**2
    relative, scale = squared / variability, np.inf
    for _ in range(4):  # a lesion must not raise the variance of all the rest
        capped = np.minimum(relative, np.float32(outlier_sds**2 * scale))
        scale = max(float(np.vdot(capped, weight) / max(weight.sum(), 1)), 1e-6)
    return 1 / (scale * variability + squared / np.float32(outlier_sds**2))
