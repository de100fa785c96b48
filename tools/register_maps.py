"""Register one set of probability maps to another, with petnorm's own solver."""

import numpy as np
from scipy.optimize import nnls

from petnorm_workflows.spatial.affine import AFFINE, parameter_slopes, step_matrix
from petnorm_workflows.spatial.filters import gradient_per_mm, smooth
from petnorm_workflows.spatial.grid import Grid, Volume, make_affine
from petnorm_workflows.spatial.sampling import sample
from petnorm_workflows.spatial.solver import CosineBasis, gauss_newton_step, normal_equations
from petnorm_workflows.spatial.transform import Transform
from petnorm_workflows.spatial.warp import Warp

BOX = Grid((91, 109, 91), make_affine(2.0 * np.eye(3), (-90, -126, -72)))
DETAIL_MM = 7.0
# Smoothing (mm) and the factor on the bending penalty, from coarse to fine.
LEVELS = [(8.0, 100.0), (5.0, 10.0), (3.0, 1.0)]


def register_maps(moving: Volume, fixed: Volume, bending: float) -> Transform:
    """The transform from ``fixed``'s points to ``moving``'s.

    The two sources draw their classes differently (SPM calls half of the thalamus white), so each
    fixed map is matched with a fitted, non-negative mixture of the moving ones.
    """
    transform = Transform.from_affine(_fit_affine(*_level(moving, fixed, 8.0)), BOX)
    basis = CosineBasis(BOX, DETAIL_MM, BOX)
    for fwhm_mm, stiffness in LEVELS:
        source, target = _level(moving, fixed, fwhm_mm)
        warp = Warp(transform, basis)
        penalty = basis.penalty(membrane=0.002 * bending, bending=bending * stiffness)
        for _ in range(6):
            pulled = warp.pull(source)
            seen = np.isfinite(pulled[0]).astype(np.float32)
            matched = _mixed_to_match(warp.pull(source, None), target, seen)
            parts = [
                normal_equations(basis, ours - theirs, seen, warp.to_slopes(_slope(ours, theirs)))
                for ours, theirs in zip(matched, target, strict=True)
            ]
            equations = sum(parts[1:], parts[0])
            warp.move(gauss_newton_step(basis, warp.coefficients, penalty, equations, 30))
        transform = warp.transform()
    return transform


def _level(moving: Volume, fixed: Volume, fwhm_mm: float) -> tuple[Volume, np.ndarray]:
    return smooth(moving, fwhm_mm), sample(smooth(fixed, fwhm_mm), BOX.points())


def _slope(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return gradient_per_mm((ours + theirs) / 2, BOX)


def _mixed_to_match(pulled: np.ndarray, target: np.ndarray, seen: np.ndarray) -> np.ndarray:
    design = pulled[:, seen > 0][:, ::7].T.astype(float)
    mixing = np.array([nnls(design, one[seen > 0][::7])[0] for one in target])
    return np.tensordot((mixing / mixing.sum(0)).astype(np.float32), pulled, 1)


def _fit_affine(source: Volume, target: np.ndarray) -> np.ndarray:
    affine, points = np.eye(4), BOX.points()
    for _ in range(10):
        seen = np.isfinite(sample(source, points, np.nan, affine)[0])
        matched = _mixed_to_match(sample(source, points, None, affine), target, seen)
        hessian, gradient = np.zeros((AFFINE, AFFINE)), np.zeros(AFFINE)
        for ours, theirs in zip(matched, target, strict=True):
            slopes = parameter_slopes(_slope(ours, theirs)[:, seen], points[:, seen], AFFINE)
            hessian += slopes @ slopes.T
            gradient += slopes @ (ours - theirs)[seen]
        affine = affine @ step_matrix(-np.linalg.solve(hessian, gradient))
    return affine
