"""Whole-process times and peak memory, beside ANTs SyN. Run it on an otherwise idle machine.

usage: python benchmarks/speed.py BENCH OUT
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import cases
import numpy as np

from petnorm_workflows import normalize, simulation
from petnorm_workflows.io.files import write_json
from petnorm_workflows.io.images import to_nifti, write_nifti
from petnorm_workflows.simulation.dataset import dynamic_series
from petnorm_workflows.simulation.hardships import HARDSHIPS, CleanScan

OUT = Path(sys.argv[-1]).resolve()


def fresh() -> str:
    return tempfile.mkdtemp(dir=OUT)


def scan(*arguments: object) -> tuple[float, float]:
    return cases.timed("petnorm-scan", *arguments, "-o", fresh())


def show(name: str, seconds: float, gigabytes: float = 0.0, note: str = "") -> None:
    memory = f"{gigabytes:5.2f} GB" if gigabytes else ""
    print(f"{name:44}{seconds:7.2f} s {memory} {note}", flush=True)


def beside_ants(paths: list[Path]) -> None:
    """Turn and turn about, so that both see the same machine."""
    peer = sys.executable, cases.bench() / "ants_peer.py"
    runs = [(cases.timed(*peer, p, fresh()), scan(p, "--no-report"), scan(p)) for p in paths[1::5]]
    ants, ours, with_report = np.mean(runs, axis=0)
    show(f"ANTs SyN, mean of {len(runs)} scans", *ants)
    show("petnorm-scan --no-report", *ours, f"{ants[0] / ours[0]:.1f} times as fast")
    show("petnorm-scan", *with_report)
    batch = scan(*paths, "--no-report")
    each = batch[0] / len(paths)
    show(f"petnorm-scan --no-report, {len(paths)} scans", *batch, f"{ants[0] / each:.1f} times")
    for some in (paths[:1], paths, 10 * paths):
        app = cases.timed("petnorm", as_bids(some), fresh(), "participant", "--no-report")
        times = ants[0] * len(some) / app[0]
        show(f"petnorm --no-report, {len(some)} scans", *app, f"{times:.1f} times")


def as_bids(paths: list[Path]) -> Path:
    root = Path(fresh())
    write_json({"Name": "links", "BIDSVersion": "1.10.1"}, root / "dataset_description.json")
    for index, path in enumerate(paths):
        link = root / f"sub-{index}" / "pet" / f"sub-{index}_pet.nii.gz"
        link.parent.mkdir(parents=True)
        link.symlink_to(path)
    return root


def large_inputs() -> None:
    head, uptake = simulation.Head(7), simulation.amyloid(1)
    usual = head.scan(uptake, scanner=simulation.Scanner((128, 128, 80), (2.0, 2.0, 2.0)))
    clean = CleanScan(usual.volume, usual.standard_to_scan)
    volumes = {
        "2 mm": usual.volume,
        "1 mm": head.scan(uptake, scanner=simulation.Scanner((256, 256, 200), (1.0,) * 3)).volume,
        "whole body": HARDSHIPS["whole body"](clean),
    }
    images = {name: to_nifti(volume) for name, volume in volumes.items()}
    images["36 frames"], sidecar, *_ = dynamic_series(
        head, simulation.Scanner((128, 128, 80), (2.0,) * 3)
    )
    write_json(sidecar, OUT / "36 frames.json")
    for name, image in images.items():
        write_nifti(image, OUT / f"{name}.nii.gz")
        size = f"{np.prod(image.shape) / 1e6:.1f} million voxels"
        show(
            f"petnorm-scan --no-report, {name}", *scan(OUT / f"{name}.nii.gz", "--no-report"), size
        )


def in_python(path: Path) -> None:
    from petnorm_workflows.interfaces import Position

    calls = {
        "normalize(), after its first call": lambda: normalize(path),
        "the same with a report": lambda: normalize(path, report=True),
        "the Position interface": lambda: Position(pet_file=path).run(cwd=fresh()),
    }
    for name, call in calls.items():
        call()
        started = time.perf_counter()
        call()
        show(name, time.perf_counter() - started)


if __name__ == "__main__":
    paths = list(map(cases.case_file, cases.cases()))
    OUT.mkdir(parents=True, exist_ok=True)
    os.environ |= {"NUMBA_CACHE_DIR": fresh(), "NIPYPE_NO_ET": "1"}
    show("the very first run, with compilation", *scan(paths[5], "--no-report"))
    show("petnorm --help", cases.timed("petnorm", "--help")[0])
    beside_ants(paths)
    large_inputs()
    in_python(paths[5])
