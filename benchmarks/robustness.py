"""How far the result moves when a scan's header or content is changed.

usage: python benchmarks/robustness.py BENCH [EVERY]

Takes every EVERY-th simulated case (default 5), and for the headers the real scans too.
"""

import sys
from pathlib import Path

import cases
import nibabel as nib
import numpy as np

from petnorm_workflows import normalize, simulation
from petnorm_workflows.io.images import to_nifti
from petnorm_workflows.simulation.hardships import HARDSHIPS, CleanScan, distance_mm
from petnorm_workflows.spatial.transform import Transform

MOVES = {
    "pitch 40, roll 20, yaw 20, 600 mm": simulation.pose((40, 20, 20), (600, 0, 0)),
    "pitch -40, roll -20, yaw 20, 600 mm": simulation.pose((-40, -20, 20), (0, -400, 450)),
    "upside down": simulation.pose((0, 180, 0)),
    "prone": simulation.pose((0, 0, 180)),
    "on its side": simulation.pose((0, 0, 90)),
}


def headers(path: Path) -> dict[str, tuple[float, str]]:
    image, volume = nib.load(path), cases.upright_volume(path)
    plain = normalize(image, nprocs=1).standard_to_scan
    data = image.get_fdata(dtype=np.float32)
    permuted = nib.Nifti1Image(data, image.affine).as_reoriented([[2, -1], [0, 1], [1, -1]])
    variants = {name: (nib.Nifti1Image(data, m @ image.affine), m) for name, m in MOVES.items()}
    found = {}
    for name, (variant, move) in ({"axes permuted": (permuted, np.eye(4))} | variants).items():
        result = normalize(variant, nprocs=1)
        fit = result.standard_to_scan
        back = Transform(np.linalg.inv(move) @ fit.affine, fit.displacement)
        found[name] = distance_mm(plain, back, volume, False), result.qc["status"]
    return found


def contents(path: Path) -> dict[str, tuple[float, str]]:
    volume = cases.upright_volume(path)
    plain = normalize(to_nifti(volume), nprocs=1).standard_to_scan
    clean, found = CleanScan(volume, plain), {}
    for name, hardship in HARDSHIPS.items():
        changed = hardship(clean)
        result = normalize(to_nifti(changed), nprocs=1)
        apart = distance_mm(plain, result.standard_to_scan, changed, "lesion" in name)
        found[name] = apart, result.qc["status"]
    return found


if __name__ == "__main__":
    some = [cases.case_file(c) for c in cases.cases()[:: int((sys.argv[2:] or [5])[0])]]
    real = sorted((cases.bench() / "real").glob("*_pet.nii.gz"))
    for function, paths in ((headers, some + real), (contents, some)):
        results = cases.side_by_side(function, paths)
        for name in results[0]:
            moved, verdicts = zip(*(result[name] for result in results), strict=True)
            counts = ", ".join(f"{verdicts.count(v)} {v}" for v in sorted(set(verdicts)))
            print(f"{name:38} mean {np.mean(moved):.2f} mm, most {max(moved):.2f} mm; {counts}")
