"""Seeded, simulated brain scans with known deformations, made from the packaged atlas.

They share their anatomy with the atlas, so they test the software and flatter its accuracy.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr

from petnorm_workflows.io import packaged
from petnorm_workflows.methods.atlas import load_atlas
from petnorm_workflows.methods.linear_fit import USUAL_LOG_STRETCH
from petnorm_workflows.spatial.affine import rotation
from petnorm_workflows.spatial.filters import shrink, smooth
from petnorm_workflows.spatial.grid import LATTICE, STANDARD_GRID, Grid, Volume, make_affine
from petnorm_workflows.spatial.sampling import sample
from petnorm_workflows.spatial.solver import CosineBasis
from petnorm_workflows.spatial.transform import Transform

# Levels by tissue, or by region where that differs. Round figures that give the familiar pictures.
Uptake = Mapping[str, float]
_STRIATUM = ("caudate", "anterior putamen", "posterior putamen")
_SPARED = {"sensorimotor": 0.6, "lateral occipital": 0.7, "medial occipital": 0.6}
_LAYERS = ("white", "grey", "cortex", "ventricle", "csf", "bone", "soft", "air")


def _levels(cortex: float, grey: float, white: float, bone: float, soft: float) -> dict[str, float]:
    return dict(zip(_LAYERS, (white, grey, cortex, 0.05, 0.1, bone, soft, 0.0), strict=True))


def _striatum(caudate: float, anterior: float, posterior: float) -> dict[str, float]:
    levels = zip(_STRIATUM, (caudate, anterior, posterior), strict=True)
    return {f"{side} {part}": level for part, level in levels for side in ("left", "right")}


def fdg(deficit: float = 0.0) -> Uptake:
    """``deficit`` is the share of uptake lost in the regions that Alzheimer's disease affects."""
    affected = ("inferior parietal", "posterior cingulate", "precuneus")
    lowered = {name: 1.4 * (1 - deficit) for name in (*affected, "middle and inferior temporal")}
    return _levels(1.4, 1.1, 0.45, 0.1, 0.25) | _striatum(1.4, 1.5, 1.5) | lowered


def amyloid(burden: float, white: float = 2.1) -> Uptake:
    """``burden`` is 0 for a negative scan and 1 for a typical one in Alzheimer's disease."""
    rise = 1.5 * burden
    spared = {name: 1 + rise * share for name, share in _SPARED.items()}
    spared |= {"medial temporal": 1 + 0.3 * rise, "thalamus": 1.4 + 0.3 * rise}
    striatum = _striatum(1.1 + rise, 1.2 + rise, 1.3 + 0.8 * rise)
    return _levels(1 + rise, 1.0, white, 0.6, 0.5) | spared | striatum


def tau(burden: float) -> Uptake:
    raised = ("medial temporal", "middle and inferior temporal", "amygdala", "inferior parietal")
    off_target = _striatum(1.3, 1.6, 1.6) | {"choroid plexus": 2.0, "pallidum": 1.7}
    return _levels(1.15, 1.0, 1.15, 0.7, 0.6) | off_target | dict.fromkeys(raised, 1.2 + burden)


def dopamine(loss: float = 0.0) -> Uptake:
    """``loss`` is the share of the putamen's specific binding that is gone."""
    striatum = _striatum(1 + 4 * (1 - loss / 2), 1 + 4 * (1 - loss), 1 + 4 * (1 - loss) ** 2)
    return _levels(1.0, 1.0, 1.0, 0.3, 0.4) | striatum


def t1_weighted() -> Uptake:
    return _levels(0.6, 0.62, 1.0, 0.12, 0.9) | {"ventricle": 0.15, "csf": 0.2, "eyes": 0.2}


@dataclass(frozen=True)
class Scanner:
    shape: tuple[int, int, int] = (80, 96, 72)
    voxel_mm: tuple[float, float, float] = (2.6, 2.6, 2.6)
    fwhm_mm: float = 6.0
    noise: float = 0.08  # standard deviation at an uptake of one

    def grid(self) -> Grid:
        """Centred on the usual brain."""
        corner = np.array([0, -18, 8]) - np.multiply(self.voxel_mm, np.subtract(self.shape, 1)) / 2
        return Grid(self.shape, make_affine(np.diag(self.voxel_mm), corner))


@dataclass(frozen=True)
class SimulatedScan:
    volume: Volume
    standard_to_scan: Transform


def pose(degrees: tuple[float, ...] = (0, 0, 0), mm: tuple[float, ...] = (0, 0, 0)) -> np.ndarray:
    """A rigid move: pitch, roll and yaw as a rotation vector, then a shift."""
    return make_affine(rotation(np.radians(degrees)), mm)


def random_pose(seed: int) -> np.ndarray:
    rng = np.random.default_rng([seed, 1])
    return pose(tuple(rng.normal(0, (8, 3, 3))), tuple(rng.normal(0, 3, 3)))


def random_displacement(seed: int, mean_mm: float) -> Volume:
    """A smooth field on the lattice whose vectors have that mean length."""
    basis = CosineBasis(LATTICE, 20.0, LATTICE)
    spread = basis.penalty(size=1, bending=30.0**4) ** -0.5
    draws = np.random.default_rng([seed, 2]).standard_normal(basis.zeros(3).shape, np.float32)
    field = basis.fields(draws * spread)
    return Volume(field * np.float32(mean_mm / np.linalg.norm(field, axis=0).mean()), LATTICE)


class Head:
    """One simulated person: crisp tissues drawn from the atlas, a size and a deformation.

    ``atrophy``, from 0 to 1, turns cortex into fluid and widens the ventricles.
    """

    def __init__(self, seed: int, atrophy: float = 0.0, warp_mm: float = 2.0) -> None:
        rng = np.random.default_rng([seed, 3])
        size = np.exp(USUAL_LOG_STRETCH[:3] + rng.normal(0, 0.025, 3) + rng.normal(0, 0.02))
        displacement = random_displacement(seed, warp_mm)
        self.standard_to_head = Transform(make_affine(np.diag(size), (0, 0, 0)), displacement)
        self.layers = _draw_layers(rng, atrophy)

    def activity(self, uptake: Uptake) -> Volume:
        """The unblurred uptake in standard space."""
        atlas = load_atlas()
        total, mass = np.zeros((2, self.layers.size), np.float32)
        for name, tissue, (at, share) in zip(atlas.names, atlas.tissues, _regions(), strict=True):
            share = share * (self.layers.take(at) == _LAYERS.index(tissue))
            total[at] += share * np.float32(uptake.get(name, uptake[tissue]))
            mass[at] += share
        by_tissue = np.array([uptake[tissue] for tissue in _LAYERS], np.float32)[self.layers.ravel()]
        data = np.divide(total, mass, out=by_tissue, where=mass > 0)
        return Volume(data.reshape(STANDARD_GRID.shape), STANDARD_GRID)

    def scan(
        self,
        uptake: Uptake,
        head_to_scan: np.ndarray | None = None,
        scanner: Scanner | None = None,
        seed: int = 0,
    ) -> SimulatedScan:
        """Blurred and noisy, in about the Bq/mL of a real scan. ``seed`` draws the noise."""
        scanner = scanner or Scanner()
        grid = scanner.grid()
        truth = self.standard_to_head
        if head_to_scan is not None:
            truth = Transform(head_to_scan @ truth.affine, truth.displacement)
        activity = self.activity(uptake)
        # The scanner's blur, less that of the final interpolation, is applied in a 1.5 mm grid.
        fine = Grid.around(grid.corners(), np.eye(3), 1.5)
        at = truth.inverse(fine.every(3, -1)).map(fine.points())
        sharp = sample(activity, at) * (np.abs(at[0]) < 91) * (np.abs(at[1] + 18) < 109)
        blurred = shrink(Volume(sharp * (at[2] < 109), fine), 1.5, scanner.fwhm_mm)
        clean = sample(blurred, grid.points())
        noise = _smooth_noise(np.random.default_rng([seed, 4]), grid, scanner.fwhm_mm / 2)
        data = 5000 * np.maximum(clean + scanner.noise * np.sqrt(clean) * noise, 0)
        return SimulatedScan(Volume(data.astype(np.float32), grid), truth)


@cache
def _regions() -> list[tuple[np.ndarray, np.ndarray]]:
    """Each region's voxels on the standard grid, and its probabilities there."""
    maps = (one.ravel() for one in packaged.volume("atlas.nii.gz").data)
    return [(np.flatnonzero(one), one[one > 0] / np.float32(255)) for one in maps]


@cache
def _layer_maps() -> np.ndarray:
    maps = np.zeros((len(_LAYERS), np.prod(STANDARD_GRID.shape)), np.float32)
    for tissue, (at, share) in zip(load_atlas().tissues, _regions(), strict=True):
        maps[_LAYERS.index(tissue), at] += share
    return (maps / maps.sum(0)).reshape(-1, *STANDARD_GRID.shape)


def _smooth_noise(rng: np.random.Generator, grid: Grid, fwhm_mm: float) -> np.ndarray:
    noise = smooth(Volume(rng.standard_normal(grid.shape, np.float32), grid), fwhm_mm).data
    return noise / noise.std()


def _draw_layers(rng: np.random.Generator, atrophy: float) -> np.ndarray:
    """One smooth random depth picks each voxel's tissue, from the inside of the head outward."""
    maps = _layer_maps()
    depth = ndtr(_smooth_noise(rng, STANDARD_GRID, 6.0))
    fluid, ventricle = _LAYERS.index("csf"), _LAYERS.index("ventricle")
    layers = np.zeros(STANDARD_GRID.shape, np.uint8)
    below = np.zeros(STANDARD_GRID.shape, np.float32)
    for layer in maps[:-1]:
        below += layer
        layers += depth > below
    in_brain = layers < ventricle
    if atrophy:
        layers[in_brain & (depth > 1 - (1 + 1.5 * atrophy) * maps[fluid])] = fluid
        near = smooth(Volume(maps[ventricle], STANDARD_GRID), 12.0).data
        layers[in_brain & (near > 0.5 - 0.38 * atrophy)] = ventricle
    return layers
