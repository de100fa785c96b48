"""The output spaces. Those of MNI152 are reached from IXI549Space by packaged warps."""

import re
from dataclasses import dataclass

import numpy as np

from petnorm_workflows.compute import shared
from petnorm_workflows.errors import PetnormError
from petnorm_workflows.io import packaged
from petnorm_workflows.io.names import STANDARD_SPACE
from petnorm_workflows.spatial.grid import LATTICE, STANDARD_GRID, Grid, make_affine
from petnorm_workflows.spatial.transform import Transform

SCAN_SPACE = "pet"
_GRIDS = {
    STANDARD_SPACE: STANDARD_GRID,
    "MNI152NLin2009cAsym": Grid((193, 229, 193), make_affine(np.eye(3), (-96, -132, -78))),
    "MNI152NLin6Asym": Grid((182, 218, 182), make_affine(np.diag([-1, 1, 1]), (90, -126, -72))),
}
SPACES = (*_GRIDS, SCAN_SPACE)
_DEFAULT_MM = 2


@dataclass(frozen=True)
class OutputSpace:
    name: str
    resolution_mm: int | None = None

    @staticmethod
    def parse(text: str) -> "OutputSpace":
        found = re.fullmatch(r"(\w+)(?::res-0*([1-6]))?", text)
        if not found or found[1] not in SPACES or (found[1] == SCAN_SPACE and found[2]):
            raise PetnormError(
                f"{text!r} is not an output space: choose from {', '.join(SPACES)}, "
                "with :res-1 to :res-6 (mm) after a template"
            )
        return OutputSpace(found[1], int(found[2]) if found[2] else None)

    @property
    def label(self) -> str:
        return f"{self.name}_res-{self.resolution_mm}" if self.resolution_mm else self.name

    @property
    def grid(self) -> Grid:
        whole = _GRIDS[self.name]
        steps = (self.resolution_mm or _DEFAULT_MM) / whole.spacing_mm
        shape = tuple(int(n) + 1 for n in (np.array(whole.shape) - 1) / steps + 1e-6)
        return Grid(shape, whole.voxel_to_world @ make_affine(np.diag(steps), (0, 0, 0)))

    @property
    def field_grid(self) -> Grid:
        """A 3 mm grid that covers the space at any resolution."""
        return Grid.around(_GRIDS[self.name].corners(), np.eye(3), 3.0)


@shared
def to_standard(space: str) -> Transform:
    """From a template space's points to those of IXI549Space."""
    if space == STANDARD_SPACE:
        return Transform.from_affine(np.eye(4))
    return Transform(np.eye(4), packaged.volume(f"{space}_to_standard.nii.gz"))


@shared
def from_standard(space: str) -> Transform:
    return to_standard(space).inverse(Grid.around(LATTICE.corners(), np.eye(3), 3.0))
