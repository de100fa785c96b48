"""A scan as the user gave it: its frames, its metadata and its name."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from petnorm_workflows.errors import PetnormError
from petnorm_workflows.io.dicom import read_dicom_folder
from petnorm_workflows.io.files import read_json
from petnorm_workflows.io.images import ImageFile
from petnorm_workflows.io.names import name_of, sidecar_name, stem_of, without_extension
from petnorm_workflows.measure.tracers import find_tracer
from petnorm_workflows.methods.intensity import without_spikes
from petnorm_workflows.spatial.grid import Volume

# Frames are kept after the first reading if all of them fit in this; else only the last one is.
KEPT_BYTES = 400e6
TRACER_FIELDS = ("TracerName", "Radiopharmaceutical")
_OTHER_SUFFIXES = {"T1w": "MR", "T2w": "MR", "FLAIR": "MR", "bold": "MR", "dwi": "MR", "ct": "CT"}


def sidecar_of(path: Path) -> dict[str, Any]:
    sidecar = path.parent / sidecar_name(path.name)
    return read_json(sidecar) if sidecar != path and sidecar.is_file() else {}


class Scan:
    """``source`` is a file, a DICOM folder or a nibabel image.

    Without ``metadata``, the JSON sidecar beside a file is read if there is one.
    """

    def __init__(self, source: Any, metadata: Mapping[str, Any] | None = None) -> None:
        self.path = None if hasattr(source, "dataobj") else Path(source)
        self.name = name_of(self.path) if self.path else "scan"
        self.stem = stem_of(self.name)
        self.given_metadata = dict(
            sidecar_of(self.path) if metadata is None and self.path else metadata or {}
        )
        from_headers: dict[str, Any] = {}
        if self.path and self.path.is_dir():
            source, from_headers = read_dicom_folder(self.path)
            for field in TRACER_FIELDS:  # typed at the console, so it may name the patient
                tracer = find_tracer(from_headers.pop(field, None))
                from_headers |= {field: tracer.name} if tracer.known else {}
        self.metadata = from_headers | self.given_metadata
        self.file = ImageFile(source)
        self.grid, self.frame_count = self.file.grid, self.file.frame_count
        self.spikes: dict[int, int] = {}
        self._kept: dict[int, Volume] = {}
        self._check_modality()
        self._check_size()

    def frame(self, index: int) -> Volume:
        if index in self._kept:
            return self._kept[index]
        frame, self.spikes[index] = without_spikes(self.file.frame(index))
        if 4 * math.prod(self.file.image.shape) > KEPT_BYTES:
            self._kept.clear()
        self._kept[index] = frame
        return frame

    def _check_modality(self) -> None:
        suffix = without_extension(self.name).rpartition("_")[2]
        mr_fields = {"MagneticFieldStrength", "EchoTime", "RepetitionTime"} & set(self.metadata)
        tracer_fields = {*TRACER_FIELDS, "InjectionStart"} & set(self.metadata)
        implied = "MR" if len(mr_fields) > 1 and not tracer_fields else _OTHER_SUFFIXES.get(suffix)
        modality = str(self.metadata.get("Modality") or implied or "PET").upper()
        if modality in ("CT", "MR", "MRI"):
            raise PetnormError(f"by its name or sidecar it is {modality}, not PET")

    def _check_size(self) -> None:
        spacing = self.grid.spacing_mm
        extent = np.sort(spacing * self.grid.shape)
        if extent[1] < 100 or extent[0] < 30 or spacing.min() > 12:
            raise PetnormError(
                f"no head can be measured with its voxel size of "
                f"{' x '.join(f'{size:.3g}' for size in spacing)} mm, which makes the image "
                f"{' x '.join(f'{size:.3g}' for size in spacing * self.grid.shape)} mm"
            )
