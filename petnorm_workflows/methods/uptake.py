"""The blur-aware model of a scan: blurred region maps, times one uptake for each region."""

from dataclasses import dataclass

import numpy as np

from petnorm_workflows.compute import shared
from petnorm_workflows.methods.atlas import BRAIN, GREY, INTRACRANIAL, Atlas
from petnorm_workflows.methods.sparse_maps import SparseMaps
from petnorm_workflows.spatial.filters import shrink, smooth
from petnorm_workflows.spatial.grid import LATTICE, Volume

# A usual scanner's, with the working copy's smoothing. Results hardly change from 7 to 9.
SCANNER_FWHM_MM = 7.0
# How hard a region's uptake is drawn to the mean of its tissue, as the volume (mm3) of data that
# would weigh as much. Lobules of cortex are alike; the other regions of a tissue much less so.
_PULL_MM3 = {"cortex": 16000.0}
_WEAK_PULL_MM3 = 600.0


@dataclass(frozen=True)
class Resolution:
    step: int  # lattice voxels between samples
    smoothing_mm: float  # on the scan and the model alike

    @property
    def fwhm_mm(self) -> float:
        return float(np.hypot(SCANNER_FWHM_MM, self.smoothing_mm))

    def view(self, working: Volume) -> Volume:
        width_mm = self.smoothing_mm
        return shrink(working, 0.7 * width_mm, width_mm) if width_mm else working


FINE, ROUGH = Resolution(1, 0.0), Resolution(2, 4.0)


@shared
def blurred_maps(atlas: Atlas, resolution: Resolution) -> Volume:
    return atlas.blurred(resolution.fwhm_mm, resolution.step)


def uptake_penalty(atlas: Atlas) -> np.ndarray:
    """The matrix of the quadratic penalty on the regions' uptakes."""
    tissues = np.array(atlas.tissues)
    alike = tissues[:, None] == tissues
    departure = np.eye(len(tissues)) - alike / alike.sum(1)
    pull = np.array([_PULL_MM3.get(tissue, _WEAK_PULL_MM3) for tissue in tissues])
    return departure.T @ (pull[:, None] * departure) + 0.1 * np.eye(len(tissues))


@dataclass(frozen=True)
class Expectation:
    image: np.ndarray
    variability: np.ndarray  # proportional to the variance about the image
    shapes: np.ndarray  # what one unit of each of the five local departures adds to the image


class UptakeModel:
    def __init__(self, atlas: Atlas, resolution: Resolution) -> None:
        step, blurred = resolution.step, blurred_maps(atlas, resolution)
        self.atlas, self.grid, self.maps = atlas, blurred.grid, SparseMaps(blurred.data)
        self.relevance = np.ascontiguousarray(atlas.relevance[::step, ::step, ::step])
        self.penalty = uptake_penalty(atlas)
        outside = atlas.members(("ventricle", "csf", "bone", "soft"))
        self.outside_brain, cavity = self.maps.mix(np.array([outside, atlas.members(INTRACRANIAL)]))
        self.cavity = cavity > 0.3
        # Tissue can only turn into another where the atlas allows both.
        surface = atlas.probability(GREY) * atlas.probability(["csf"])
        near = [smooth(Volume(atlas.probability(t), LATTICE), 6.0) for t in (["ventricle"], BRAIN)]
        meeting = Volume(np.array([surface, near[0].data * near[1].data]), LATTICE)
        self.surface, self.ventricle_wall = smooth(meeting, resolution.fwhm_mm, step).data

    def fit_uptakes(self, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        gram, target = self.maps.normal_equations(values, weight)
        to_mm3 = self.grid.voxel_mm3 * self.relevance.sum() / max(weight.sum(), 1e-9)
        return np.linalg.solve(to_mm3 * gram + self.penalty, to_mm3 * target)

    def expect(self, uptakes: np.ndarray) -> Expectation:
        def level(*tissues: str) -> float:
            return float(np.average(uptakes, weights=self.atlas.volumes * members(tissues) + 1e-9))

        members = self.atlas.members
        mixtures = [uptakes, uptakes**2, uptakes * members(GREY), uptakes * members(["white"])]
        image, squares, grey, white = self.maps.mix(np.array(mixtures))
        shapes = [
            grey,
            white,
            self.outside_brain * max(level("bone", "soft"), 0.2),
            self.surface * (level("cortex") - level("csf")),
            self.ventricle_wall * (level("white") - level("ventricle")),
        ]
        # Where regions of different uptake meet, any one head differs most from the atlas.
        noise = 0.03 * level(*INTRACRANIAL) ** 2 + 1e-6
        return Expectation(image, np.maximum(squares - image**2, 0) + noise, np.array(shapes))


uptake_model = shared(UptakeModel)
