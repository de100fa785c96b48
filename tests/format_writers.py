"""Formats that nibabel reads but cannot make from nothing."""

import h5py
import numpy as np
from nibabel import ecat
from scipy.io import netcdf_file


def write_minc(volume, path):
    with netcdf_file(path, "w") as file:
        for axis, name in enumerate(("xspace", "yspace", "zspace")):
            file.createDimension(name, volume.grid.shape[axis])
            variable = file.createVariable(name, "i", ())
            variable.spacing = "regular__"
            variable.step = float(volume.grid.spacing_mm[axis])
            variable.start = float(volume.grid.voxel_to_world[axis, 3])
        image = file.createVariable("image", "f", ("zspace", "yspace", "xspace"))
        image[:] = volume.data.T
        for name in ("image-min", "image-max"):
            file.createVariable(name, "d", ())


def write_minc2(volume, path):
    with h5py.File(path, "w") as file:
        for axis, name in enumerate(("xspace", "yspace", "zspace")):
            about = file.create_dataset(f"minc-2.0/dimensions/{name}", (), "i").attrs
            about["length"], about["step"] = volume.grid.shape[axis], volume.grid.spacing_mm[axis]
            about["start"] = volume.grid.voxel_to_world[axis, 3]
        image = file.create_dataset("minc-2.0/image/0/image", data=volume.data.T)
        image.attrs["dimorder"] = np.bytes_("zspace,yspace,xspace")
        for name in ("image-min", "image-max"):
            file.create_dataset(f"minc-2.0/image/0/{name}", (), "d")


def write_ecat(volume, path):
    """ECAT 7: a main header, a directory, and one frame's header and 16-bit data."""
    header = ecat.EcatHeader(endianness=">")
    header["num_frames"], header["ecat_calibration_factor"], header["file_type"] = 1, 1, 7
    header["patient_orientation"] = 3  # head first and supine: every axis runs backwards
    data = np.round(volume.data[::-1, ::-1, ::-1]).astype(">i2").tobytes("F")
    directory = np.zeros((32, 4), ">i4")
    directory[:2] = (30, 2, 0, 1), (16842753, 3, 3 + len(data) // 512, 1)
    frame = np.zeros((), ecat.subhdr_dtype.newbyteorder(">"))
    frame["data_type"], frame["num_dimensions"], frame["scale_factor"] = 6, 3, 1
    for axis, length, mm in zip("xyz", volume.grid.shape, volume.grid.spacing_mm, strict=True):
        frame[f"{axis}_dimension"], frame[f"{axis}_pixel_size"] = length, mm / 10
    blocks = (header.binaryblock, directory.tobytes(), frame.tobytes())
    path.write_bytes(b"".join(block.ljust(512, b"\0") for block in blocks) + data)
