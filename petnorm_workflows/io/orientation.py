"""Whether a file says which way its head lies, and what a user's word on that means."""

from typing import Any

import nibabel as nib
import numpy as np

from petnorm_workflows.spatial.affine import nearest_rotation
from petnorm_workflows.spatial.grid import Grid


def orientation_doubt(image: Any) -> str | None:
    """Why the header cannot be trusted for left and right, if it cannot."""
    header = image.header
    if isinstance(header, nib.Nifti1Header):
        forms = [header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]]
        handedness = {np.linalg.det(form) > 0 for form in forms if form is not None}
        if len(handedness) == 2:
            return "its qform and sform disagree on left and right"
        return None if handedness else "its header has neither a qform nor an sform"
    if isinstance(image, nib.MGHImage | nib.Minc1Image):
        return None
    return "its format does not reliably record left and right"


def stated_upright(grid: Grid, code: str | None) -> np.ndarray:
    """The head's right, front and top in the header's world, as columns.

    ``code`` names where the three voxel axes truly point, as in LAS. The header's world stays as it
    is, so that the transforms fit the file; for a mirrored header they include the mirroring.
    """
    if code is None:
        return np.eye(3)
    true_axes = np.zeros((3, 3))
    for voxel_axis, (world_axis, sign) in enumerate(nib.orientations.axcodes2ornt(tuple(code))):
        true_axes[int(world_axis), voxel_axis] = sign
    return nearest_rotation(grid.voxel_to_world) @ true_axes.T
