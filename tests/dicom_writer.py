"""Simulated scans as DICOM series."""

from datetime import datetime, timedelta

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, PositronEmissionTomographyImageStorage, generate_uid

PATIENT_NAME, PATIENT_ID = "Simulated^Nobody", "ID90417733"


def write_series(folder, frames, injection=datetime(2020, 1, 1, 10), start_min=50, number=3):
    """``frames`` are volumes on one grid along +x, +y and +z, which share 20 minutes."""
    folder.mkdir(parents=True, exist_ok=True)
    study, series = generate_uid(), generate_uid()
    began, seconds = injection + timedelta(minutes=start_min), 1200 // len(frames)
    for index, frame in enumerate(frames):
        count = frame.grid.shape[2]
        for k in range(count):
            file = _header(study, series, number, injection, began)
            taken = began + timedelta(seconds=index * seconds)
            file.AcquisitionDate, file.AcquisitionTime = f"{taken:%Y%m%d}", f"{taken:%H%M%S}"
            file.ActualFrameDuration = 1000 * seconds
            file.FrameReferenceTime = 1000 * (index + 0.5) * seconds
            file.SeriesType = ["DYNAMIC" if len(frames) > 1 else "STATIC", "IMAGE"]
            file.NumberOfSlices, file.NumberOfTimeSlices = count, len(frames)
            file.InstanceNumber = file.ImageIndex = index * count + k + 1
            _add_slice(file, frame, k)
            file.save_as(folder / f"{number}_{file.InstanceNumber}.dcm", enforce_file_format=True)


def _header(study, series, number, injection, began):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.SOPClassUID, file.SOPInstanceUID = PositronEmissionTomographyImageStorage, generate_uid()
    file.StudyInstanceUID, file.SeriesInstanceUID, file.SeriesNumber = study, series, number
    file.Modality, file.Manufacturer, file.Units = "PT", "SIEMENS", "BQML"
    file.ImageType, file.CorrectedImage = ["ORIGINAL", "PRIMARY"], ["ATTN", "DECY"]
    file.PatientName, file.PatientID, file.PatientPosition = PATIENT_NAME, PATIENT_ID, "HFS"
    file.SeriesDescription = file.ImageComments = f"{PATIENT_NAME} {PATIENT_ID}"
    file.StudyDate = file.SeriesDate = f"{began:%Y%m%d}"
    file.StudyTime = file.SeriesTime = f"{began:%H%M%S}"
    drug = Dataset()
    drug.Radiopharmaceutical = "Florbetapir F^18^"
    drug.RadiopharmaceuticalStartTime = f"{injection:%H%M%S}"
    file.RadiopharmaceuticalInformationSequence = [drug]
    return file


def _add_slice(file, frame, k):
    x, y, z, _ = frame.grid.voxel_to_world @ [0, 0, k, 1]
    dx, dy, dz = frame.grid.spacing_mm.round(4)
    file.ImagePositionPatient = [round(-x, 4), round(-y, 4), round(z, 4)]
    file.ImageOrientationPatient = [-1, 0, 0, 0, -1, 0]
    file.PixelSpacing, file.SliceThickness = [dy, dx], dz
    # As on real scanners, each slice has a scale of its own.
    file.RescaleSlope, file.RescaleIntercept = 1 + k % 3, 0
    pixels = np.round(frame.data[:, :, k].T / file.RescaleSlope).astype(np.int16)
    file.set_pixel_data(
        np.ascontiguousarray(pixels), "MONOCHROME2", 16, generate_instance_uid=False
    )
