"""A folder of DICOM files. dcm2niix makes the image, and a few named tags the metadata.

Nothing else is taken from the headers or from dcm2niix's output, since any free text may name the
patient. Its sidecar would not do for the timing either: it leaves out the time of injection.
"""

import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from petnorm_workflows.errors import PetnormError

_DAY_S = 24 * 3600
_UNITS = {"BQML": "Bq/mL", "CNTS": "counts", "GML": "g/mL"}


def read_dicom_folder(folder: Path) -> tuple[nib.Nifti1Image, dict[str, Any]]:
    """The one series in the folder, and its metadata under the names of BIDS."""
    try:
        import dcm2niix
        import pydicom
    except ImportError as error:
        raise PetnormError("it is a folder, and DICOM needs petnorm's dicom extra") from error
    headers = []
    for path in sorted(folder.rglob("*")):
        with suppress(pydicom.errors.InvalidDicomError, IsADirectoryError, PermissionError):
            headers.append(pydicom.dcmread(path, stop_before_pixels=True))
    headers = _one_series([header for header in headers if "Rows" in header])
    image = _convert(dcm2niix.bin, folder)
    if not {"ImageOrientationPatient", "SharedFunctionalGroupsSequence"} & set(headers[0].dir()):
        image.set_qform(None, "unknown")  # dcm2niix has guessed the directions
        image.set_sform(None, "unknown")
    return image, _description(headers[0]) | _timing(headers)


def _one_series(headers: list[Any]) -> list[Any]:
    series = {header.get("SeriesInstanceUID"): header for header in headers}
    if not series:
        raise PetnormError("it is a folder without DICOM images")
    if len(series) > 1:
        listed = ", ".join(f"{h.get('Modality')} {h.get('SeriesNumber')}" for h in series.values())
        raise PetnormError(f"it holds {len(series)} series ({listed}); give a folder with one")
    positions = [tuple(header.get("ImagePositionPatient") or ()) for header in headers]
    slices = headers[0].get("NumberOfSlices") or len(set(positions))
    expected = slices * (headers[0].get("NumberOfTimeSlices") or 1)
    if 1 < len(headers) < expected or len(headers) % len(set(positions)):
        raise PetnormError(f"slices are missing or repeated: the series has {len(headers)} files")
    return headers


def _convert(program: str, folder: Path) -> nib.Nifti1Image:
    with tempfile.TemporaryDirectory() as scratch:
        options = ["-g", "i", "-b", "n", "-z", "n", "-d", "9", "-f", "scan", "-o", scratch]
        status = subprocess.run([program, *options, folder.resolve()], capture_output=True)
        made = sorted(Path(scratch).glob("*.nii"))
        # A second image is a resampled one, which it makes when the slices are unevenly spaced.
        if status.returncode or len(made) != 1:
            raise PetnormError(
                "dcm2niix cannot make one image of it; slices may be missing or damaged"
            )
        return nib.Nifti1Image.from_bytes(made[0].read_bytes())


def _drug(header: Any) -> Any:
    return (header.get("RadiopharmaceuticalInformationSequence") or [{}])[0]


def _description(header: Any) -> dict[str, Any]:
    coded = (_drug(header).get("RadiopharmaceuticalCodeSequence") or [{}])[0]
    corrections = header.get("CorrectedImage")
    described = {
        "Modality": header.get("Modality"),
        "Manufacturer": header.get("Manufacturer"),
        "ManufacturersModelName": header.get("ManufacturerModelName"),
        "Units": _UNITS.get(header.get("Units")),
        "TracerName": _drug(header).get("Radiopharmaceutical"),
        "Radiopharmaceutical": coded.get("CodeMeaning"),
        "AttenuationCorrection": "none" if corrections and "ATTN" not in corrections else None,
    }
    return {name: str(value) for name, value in described.items() if value}


def _timing(headers: list[Any]) -> dict[str, Any]:
    """From the topmost slice of each frame: with several bed positions, that is the head's."""
    heights = [(header.get("ImagePositionPatient") or [0])[-1] for header in headers]
    top = [header for header, z in zip(headers, heights, strict=True) if z == max(heights)]
    drug = _drug(headers[0])
    injected = drug.get("RadiopharmaceuticalStartTime")
    injection_s = _seconds(injected or str(drug.get("RadiopharmaceuticalStartDateTime"))[8:])
    starts = np.array([_seconds(header.get("AcquisitionTime")) for header in top])
    durations = np.array([header.get("ActualFrameDuration") or np.nan for header in top]) / 1000
    # Clock times, since dates are often shifted or blanked. A scan may cross midnight, and may
    # begin a little before the injection.
    zero = starts[0] if np.isnan(injection_s) else injection_s
    starts = (starts - zero + _DAY_S / 4) % _DAY_S - _DAY_S / 4
    order = np.argsort(starts)
    timing = {"FrameTimesStart": starts[order], "FrameDuration": durations[order]}
    timing["InjectionStart"] = np.array(0 * injection_s)
    return {name: value.tolist() for name, value in timing.items() if np.isfinite(value).all()}


def _seconds(clock: Any) -> float:
    """Of the day, from DICOM's HHMMSS.FFFFFF; NaN if there is none."""
    digits = str(clock).replace(":", "").ljust(6, "0")[:6]
    if not clock or not digits.isdecimal():
        return np.nan
    return 3600.0 * int(digits[:2]) + 60 * int(digits[2:4]) + int(digits[4:])
