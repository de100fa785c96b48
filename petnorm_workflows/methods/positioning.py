"""Find the head: the affine that lets the blur-aware model explain most of the scan."""

from itertools import product

import numpy as np

from petnorm_workflows.compute import in_parallel, shared
from petnorm_workflows.methods import linear_fit
from petnorm_workflows.methods.atlas import Atlas
from petnorm_workflows.methods.linear_fit import AffineFit, LinearModel
from petnorm_workflows.methods.uptake import uptake_penalty
from petnorm_workflows.spatial.affine import AFFINE, RIGID, rotation
from petnorm_workflows.spatial.filters import shrink, smooth
from petnorm_workflows.spatial.grid import LATTICE, Volume, make_affine

_START_PITCHES_DEGREES = (-56, -28, 0, 28, 56)
_BRAIN_CENTRE_MM = np.array([0.0, -18.0, 12.0])


def find_position(working: Volume, atlas: Atlas, upright: np.ndarray) -> AffineFit:
    """The affine from standard space to a scan that ``prepare`` has been applied to.

    The columns of ``upright`` are roughly the head's right, front and top in the scan's world.
    """
    coarse = Level(working, atlas, step=3, fwhm_mm=12.0)
    fits = coarse.rank(_starts(coarse.scan, upright), RIGID, 5)
    best = coarse.rank([fit.affine for fit in fits[:3]], AFFINE, 8)[0]
    return Level(working, atlas, step=2, fwhm_mm=6.0).rank([best.affine], AFFINE, 8)[0]


def _starts(scan: Volume, upright: np.ndarray) -> list[np.ndarray]:
    """The usual head at several pitches, about the centres of the top of the body."""
    head = scan.data > min(0.3, scan.data.max() / 2)
    points, values = scan.grid.points()[:, head], scan.data[head]
    height_mm = upright[:, 2] @ points
    depth_mm = np.percentile(height_mm, 99.8) - height_mm
    centres = [np.average(points, 1, values * (depth_mm < reach)) for reach in (110, 200)]
    usual_size = np.exp(linear_fit.USUAL_LOG_STRETCH[:3])
    starts = []
    for centre, pitch in product(centres, np.radians(_START_PITCHES_DEGREES)):
        linear = upright @ rotation(np.array([pitch, 0, 0])) * usual_size
        starts.append(make_affine(linear, centre - linear @ _BRAIN_CENTRE_MM))
    return starts


class Level:
    """The model and the scan at one resolution, with ``step`` lattice voxels between samples."""

    def __init__(self, working: Volume, atlas: Atlas, step: int, fwhm_mm: float) -> None:
        # Hot spots and hot nuclei would outweigh the outline of the brain.
        tamed = Volume(2.5 * np.tanh(working.data / np.float32(2.5)), working.grid)
        self.scan = shrink(tamed, fwhm_mm / 2.5, fwhm_mm)
        self.model = _region_model(atlas, step, fwhm_mm)

    def rank(self, starts: list[np.ndarray], parameters: int, steps: int) -> list[AffineFit]:
        """A fit from each start, best first."""
        fits = in_parallel(lambda one: self.model.fit(self.scan, one, parameters, steps), starts)
        return sorted(fits, key=self.merit, reverse=True)

    def merit(self, fit: AffineFit) -> float:
        """Twice the log-posterior for each observation, over a model that explains nothing."""
        observations = self.model.weight_mm3.sum() / linear_fit.INDEPENDENT_MM3
        prior = linear_fit.oddness(fit.affine) ** 2 / observations
        return -np.log1p(1e-9 - fit.explained) * fit.coverage - prior


@shared
def _region_model(atlas: Atlas, step: int, fwhm_mm: float) -> LinearModel:
    # The scanner's own blur of about 6 mm comes on top of the level's.
    maps = smooth(Volume(atlas.maps, LATTICE), np.hypot(fwhm_mm, 6.0))
    return LinearModel.of(maps, atlas.relevance, step, 2.5 * uptake_penalty(atlas))
