"""The blur-aware model of a scan: blurred region maps, times one uptake for each region."""

import numpy as np

from petnorm_workflows.methods.atlas import Atlas

# How hard a region's uptake is drawn to the mean of its tissue, as the volume (mm3) of data that
# would weigh as much. Lobules of cortex are alike; the rest is only kept finite where it is unseen.
_PULL_MM3 = {"cortex": 4000.0}
_WEAK_PULL_MM3 = 40.0


def uptake_penalty(atlas: Atlas) -> np.ndarray:
    """The matrix of the quadratic penalty on the regions' uptakes."""
    tissues = np.array(atlas.tissues)
    alike = tissues[:, None] == tissues
    departure = np.eye(len(tissues)) - alike / alike.sum(1)
    pull = np.array([_PULL_MM3.get(tissue, _WEAK_PULL_MM3) for tissue in tissues])
    return departure.T @ (pull[:, None] * departure) + 0.1 * np.eye(len(tissues))
