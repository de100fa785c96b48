"""Find the head: the affine that lets the blur-aware model explain most of the scan."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from petnorm_workflows.compute import shared
from petnorm_workflows.methods import linear_fit
from petnorm_workflows.methods.atlas import Atlas
from petnorm_workflows.methods.linear_fit import AffineFit, LinearModel
from petnorm_workflows.methods.preparation import WorkingCopy
from petnorm_workflows.methods.uptake import ROUGH, blurred_maps, uptake_penalty
from petnorm_workflows.spatial.affine import AFFINE, RIGID, nearest_rotation, rotation
from petnorm_workflows.spatial.filters import shrink, smooth
from petnorm_workflows.spatial.grid import Volume, make_affine

_PITCHES_DEGREES = (-56, -28, 0, 28, 56)
# The head is looked for in this much of the top of the body.
_REACHES_MM = (110, 200)
BRAIN_CENTRE_MM = np.array([0.0, -18.0, 12.0])
# Heads fitted the wrong way up or round stay below this merit, and nine in ten right fits pass it.
_DOUBTFUL_MERIT = 1.8
_COARSER_MM = 12.0


def find_position(working: WorkingCopy, atlas: Atlas, upright: np.ndarray) -> np.ndarray:
    """The affine from standard space to the scan.

    The columns of ``upright`` are the head's right, front and top in the scan's world, as far as
    they are known. If the fit is poor, every other way that the head could lie is tried.
    """
    fine = Level.fine(working, atlas)
    coarse = Level(shrink(fine.scan, 5.0, _COARSER_MM), coarse_model(atlas))

    def best_from(starts: list[np.ndarray], steps: int, finalists: int) -> AffineFit:
        ranked = coarse.rank(starts, RIGID, steps)[:finalists]
        best = coarse.rank([fit.affine for fit in ranked], AFFINE, 5)[0]
        return fine.rank([best.affine], AFFINE, 4)[0]

    best = best_from(_starts(coarse.scan, [upright], _PITCHES_DEGREES, _REACHES_MM), 5, 3)
    if fine.merit(best) < _DOUBTFUL_MERIT:
        turned = [upright @ turn for turn in _quarter_turns()]
        other = best_from(_starts(coarse.scan, turned, (-20, 20), _REACHES_MM[1:]), 6, 4)
        if fine.merit(other) > fine.merit(best) + 0.1:
            best = other
    return best.affine


def lies_otherwise(standard_to_scan: np.ndarray, upright: np.ndarray) -> bool:
    """Whether the head was found further from ``upright`` than a person lies in a scanner."""
    right, front, _ = np.diag(upright.T @ nearest_rotation(standard_to_scan))
    return bool(right < np.cos(np.radians(50)) or front < np.cos(np.radians(78)))


def _quarter_turns() -> list[np.ndarray]:
    """The 24 rotations that take axes to axes."""
    signed = product(permutations(np.eye(3)), product((1, -1), repeat=3))
    matrices = [np.array(axes) * signs for axes, signs in signed]
    return [matrix for matrix in matrices if np.linalg.det(matrix) > 0]


def _starts(
    scan: Volume,
    uprights: list[np.ndarray],
    pitches_degrees: tuple[int, ...],
    reaches_mm: tuple[int, ...],
) -> list[np.ndarray]:
    """The usual head at several pitches, about the centres of the top of the body."""
    highest = np.nanmax(scan.data)
    body = scan.data >= min(0.3, highest / 2, highest)
    points, values = scan.grid.points()[:, body], np.abs(scan.data[body]) + 1e-9
    usual_size = np.exp(linear_fit.USUAL_LOG_STRETCH[:3])
    starts = []
    for upright, reach_mm in product(uprights, reaches_mm):
        height_mm = upright[:, 2].astype(np.float32) @ points
        near_top = height_mm > np.percentile(height_mm, 99.8) - reach_mm
        centre = np.average(points, 1, values * near_top)
        for pitch in np.radians(pitches_degrees):
            linear = upright @ rotation(np.array([pitch, 0, 0])) * usual_size
            starts.append(make_affine(linear, centre - linear @ BRAIN_CENTRE_MM))
    return starts


@dataclass(frozen=True)
class Level:
    """The scan and the model at one resolution."""

    scan: Volume
    model: LinearModel

    @staticmethod
    def fine(working: WorkingCopy, atlas: Atlas) -> "Level":
        return Level(working.tamed, fine_model(atlas))

    def rank(self, starts: list[np.ndarray], parameters: int, steps: int) -> list[AffineFit]:
        """A fit from each start, best first."""
        fits = [self.model.fit(self.scan, start, parameters, steps) for start in starts]
        return sorted(fits, key=self.merit, reverse=True)

    def merit(self, fit: AffineFit) -> float:
        """Twice the log-posterior for each observation, over a model that explains nothing."""
        observations = self.model.weight_mm3.sum() / linear_fit.INDEPENDENT_MM3
        prior = linear_fit.oddness(fit.affine) ** 2 / observations
        return -np.log1p(1e-9 - fit.explained) * fit.coverage - prior


@shared
def fine_model(atlas: Atlas) -> LinearModel:
    return _model(atlas, blurred_maps(atlas, ROUGH), 1)


@shared
def coarse_model(atlas: Atlas) -> LinearModel:
    return _model(atlas, smooth(blurred_maps(atlas, ROUGH), _COARSER_MM), 2)


def _model(atlas: Atlas, maps: Volume, step: int) -> LinearModel:
    relevance = atlas.relevance[:: ROUGH.step, :: ROUGH.step, :: ROUGH.step]
    return LinearModel.of(maps, relevance, step, 0.2 * uptake_penalty(atlas))
