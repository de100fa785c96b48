"""The fourth stage: fit the deformation with a model of the scanner's blur.

A mixture gives each voxel to one class, but a PET voxel holds a blend of its neighbours. Here the
scan is the sum of the blurred region maps times their uptakes, plus smooth local departures, which
are fitted together with the deformation so that it need not explain them.
"""

from dataclasses import dataclass

import numpy as np

from petnorm_workflows.compute import shared
from petnorm_workflows.methods.atlas import BRAIN, GREY, INTRACRANIAL, Atlas
from petnorm_workflows.methods.uptake import uptake_penalty
from petnorm_workflows.spatial.filters import gradient_per_mm, shrink, smooth
from petnorm_workflows.spatial.grid import LATTICE, Volume
from petnorm_workflows.spatial.solver import CosineBasis, gauss_newton_step, normal_equations
from petnorm_workflows.spatial.transform import Transform
from petnorm_workflows.spatial.warp import Stiffness, Warp


@dataclass(frozen=True)
class RefinementSettings:
    iterations: int = 8
    step: int = 1  # lattice voxels between samples
    smoothing_mm: float = 0.0  # more blur, on the scan and the model alike
    blur_fwhm_mm: float = 7.0  # a usual scanner's, with the working copy's smoothing
    stiffness: Stiffness = Stiffness(15.0, membrane=3.0, bending=1200.0)
    # Expected size of the departures: relative uptake of grey, of white and outside the brain,
    # then loss of cortex to fluid, and growth of the ventricles.
    departure_sds: tuple[float, ...] = (0.2, 0.15, 0.3, 2.0, 2.0)
    departure_reach_mm: float = 22.0
    outlier_sds: float = 4.0  # a residual of this many standard deviations counts half


# Ten times as quick, and a little less exact.
ROUGH = RefinementSettings(6, 2, 7.0, stiffness=Stiffness(22.0, membrane=3.0, bending=1200.0))


def refine(
    working: Volume, atlas: Atlas, start: Transform, settings: RefinementSettings
) -> Transform:
    if settings.smoothing_mm:
        working = shrink(working, settings.smoothing_mm / 2, settings.smoothing_mm)
    fwhm_mm = np.hypot(settings.blur_fwhm_mm, settings.smoothing_mm)
    model = _blurred_model(atlas, fwhm_mm, settings.step)
    basis = CosineBasis(LATTICE, settings.stiffness.detail_mm, model.grid)
    warp = Warp(start, basis)
    departures = basis.zeros(len(settings.departure_sds))
    departure_penalty = [
        _matern_penalty(basis, sd, settings.departure_reach_mm) for sd in settings.departure_sds
    ]
    local = np.zeros(model.grid.shape, np.float32)
    trust = np.ones(model.grid.shape, np.float32)
    for iteration in range(settings.iterations):
        values, weight = warp.observe(working, model.relevance)
        expected = model.expect(model.fit_uptakes(values - local, weight * trust))
        residual = values - expected.image - local
        trust = _precision(residual, expected.variability, weight, settings.outlier_sds)

        slopes = warp.to_slopes(gradient_per_mm(expected.image, model.grid))
        slopes = np.concatenate([slopes, -expected.departure_shapes])
        equations = normal_equations(basis, residual, weight * trust, slopes)
        warp_penalty = settings.stiffness.penalty(basis, iteration / settings.iterations)
        penalty = np.array([warp_penalty] * 3 + departure_penalty)
        coefficients = np.concatenate([warp.coefficients, departures])
        step = gauss_newton_step(basis, coefficients, penalty, equations, 15)
        warp.move(step[:3])
        departures += step[3:]
        local = np.einsum("f...,f...->...", basis.fields(departures), expected.departure_shapes)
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
    scale = max(float(np.vdot(squared / variability, weight) / max(weight.sum(), 1)), 1e-6)
    return 1 / (scale * variability + squared / np.float32(outlier_sds**2))


@dataclass(frozen=True)
class _Expectation:
    image: np.ndarray
    variability: np.ndarray  # proportional to the variance about the image
    departure_shapes: np.ndarray  # what one unit of each departure adds to the image


class _BlurredModel:
    def __init__(self, atlas: Atlas, fwhm_mm: float, step: int) -> None:
        def blur(maps: np.ndarray) -> np.ndarray:
            return smooth(Volume(maps, LATTICE), fwhm_mm, step).data

        self.atlas = atlas
        self.grid = LATTICE.every(step)
        self.relevance = np.ascontiguousarray(atlas.relevance[::step, ::step, ::step])
        self.maps = blur(atlas.maps)
        self.volumes = atlas.maps.sum((1, 2, 3))
        self.penalty = uptake_penalty(atlas)
        self.outside_brain = blur(atlas.probability(("ventricle", "csf", "bone", "soft")))
        # Tissue can only turn into another where the atlas allows both.
        self.surface = blur(atlas.probability(GREY) * atlas.probability(["csf"]))
        near = [smooth(Volume(atlas.probability(t), LATTICE), 6.0) for t in (["ventricle"], BRAIN)]
        self.ventricle_wall = blur(near[0].data * near[1].data)
        self.mean_inside = np.tensordot(self.maps, blur(atlas.probability(INTRACRANIAL)), 3)
        self.mean_inside /= self.mean_inside.sum()
        # Blurred maps change slowly, so every other voxel serves to fit the uptakes.
        chequered = np.indices(self.grid.shape).sum(0) % 2 == 0
        self.samples = np.flatnonzero(chequered & (self.relevance > 0))
        self.design = self.maps.reshape(len(self.maps), -1).take(self.samples, 1)

    def fit_uptakes(self, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        weight = weight.take(self.samples)
        typical = max(weight.sum() / self.relevance.take(self.samples).sum(), 1e-9)
        root = np.sqrt(weight * np.float32(2 * self.grid.voxel_mm3 / typical))
        rows = self.design * root
        target = rows @ (values.take(self.samples) * root)
        return np.linalg.solve(rows @ rows.T + self.penalty, target).astype(np.float32)

    def expect(self, uptakes: np.ndarray) -> _Expectation:
        def level(*tissues: str) -> float:
            return float(np.average(uptakes, weights=self.volumes * members(tissues) + 1e-9))

        members = self.atlas.members
        mixtures = [uptakes, uptakes**2, uptakes * members(GREY), uptakes * members(["white"])]
        image, squares, grey, white = np.tensordot(np.array(mixtures), self.maps, 1)
        shapes = [
            grey,
            white,
            self.outside_brain * max(level("bone", "soft"), 0.2),
            self.surface * (level("cortex") - level("csf")),
            self.ventricle_wall * (level("white") - level("ventricle")),
        ]
        # Where regions of different uptake meet, any one head differs most from the atlas.
        noise = 0.03 * float(uptakes @ self.mean_inside) ** 2 + 1e-6
        return _Expectation(image, np.maximum(squares - image**2, 0) + noise, np.array(shapes))


_blurred_model = shared(_BlurredModel)
