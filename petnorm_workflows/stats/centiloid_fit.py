"""Fit a Centiloid equation, and judge one by the Centiloid project's limits."""

import numpy as np

from petnorm_workflows.stats.agreement import regression


def fit_equation(suvr: np.ndarray, centiloid: np.ndarray) -> tuple[float, float]:
    """The slope and intercept that give Centiloids, from the regression of SUVR on them."""
    gain, offset = np.polyfit(centiloid, suvr, 1)
    return float(1 / gain), float(-offset / gain)


def cross_validated(suvr: np.ndarray, centiloid: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """Each scan's Centiloid by the equation fitted without any scan of its subject."""
    predicted = np.empty(len(suvr))
    for subject in np.unique(subjects):
        own = subjects == subject
        predicted[own] = np.polyval(fit_equation(suvr[~own], centiloid[~own]), suvr[own])
    return predicted


def acceptance(standard: np.ndarray, ours: np.ndarray) -> dict[str, float | bool]:
    """Klunk's limits: a slope of 0.98 to 1.02, an intercept within 2, and R2 above 0.98."""
    line = regression(standard, ours)
    met = 0.98 <= line["slope"] <= 1.02 and abs(line["intercept"]) <= 2 and line["r2"] > 0.98
    return {
        **{name: line[name] for name in ("slope", "intercept", "r2")},
        "mean_absolute_error": float(np.abs(ours - standard).mean()),
        "meets_limits": met,
    }
