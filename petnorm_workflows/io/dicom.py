"""A folder of DICOM files, converted by dcm2niix."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import nibabel as nib

from petnorm_workflows.errors import PetnormError
from petnorm_workflows.io.files import read_json


def read_dicom_folder(folder: Path) -> tuple[nib.Nifti1Image, dict[str, Any]]:
    raise NotImplementedError
