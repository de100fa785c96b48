"""Jobs, and the completion record that is written last for each.

A result counts only while its record's hashes match the inputs, the settings and the outputs.
"""

import contextlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from petnorm_workflows.compute import in_parallel
from petnorm_workflows.errors import PetnormError
from petnorm_workflows.io import names
from petnorm_workflows.io.digests import file_digest
from petnorm_workflows.io.files import read_json, write_json
from petnorm_workflows.measure.regions import composite_names
from petnorm_workflows.measure.suvr import CENTILOID_ROW
from petnorm_workflows.pipeline import provenance
from petnorm_workflows.pipeline.scan import sidecar_of
from petnorm_workflows.pipeline.settings import Settings
from petnorm_workflows.pipeline.values import (
    Acquisition,
    Derivatives,
    Measurements,
    write_derivative,
)

ERROR = "error"  # beside the statuses of quality control
Record = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """One scan with one method. Without ``metadata``, the sidecar beside the scan is read."""

    pet_file: Path
    out_dir: Path
    settings: Settings
    metadata: Mapping[str, Any] | None = None
    t1_file: Path | None = None

    @property
    def stem(self) -> str:
        return names.stem_of(names.name_of(self.pet_file))

    @property
    def label(self) -> str:
        return f"{self.stem}_desc-{self.settings.desc}"

    @property
    def record_file(self) -> Path:
        return self.out_dir / f"{self.label}_record.json"

    @property
    def inputs(self) -> list[Path]:
        return [path for path in (self.pet_file, self.t1_file) if path]

    def fingerprint(self) -> dict[str, Any]:
        metadata = sidecar_of(self.pet_file) if self.metadata is None else self.metadata
        inputs = [path for path in self.inputs if path.exists()]
        return provenance.fingerprint(inputs, metadata, self.stem, self.settings)


def refuse_shared_names(jobs: Iterable[Job]) -> None:
    """Compared without case, as the disks of macOS and Windows do."""
    first_with: dict[str, Job] = {}
    for job in jobs:
        other = first_with.setdefault(str(job.record_file).casefold(), job)
        if other is not job:
            raise PetnormError(
                f"{other.pet_file} and {job.pet_file} would both be written as {job.stem}; "
                "rename one"
            )


def read_record(path: Path) -> Record | None:
    """None if there is none, or none that can be read."""
    try:
        record = read_json(path)
    except (OSError, PetnormError):
        return None
    if "Fingerprint" not in record:
        return None
    if record["FormatVersion"] > provenance.FORMAT_VERSION:
        raise PetnormError(f"{path} was written by a later version of petnorm")
    return record


def finished_record(job: Job) -> Record | None:
    """The job's record, if running it again would give what is already there."""
    record = read_record(job.record_file)
    if not record or record["Status"] == ERROR:
        return None
    try:
        current = record["Fingerprint"] == job.fingerprint() and all(
            file_digest(job.out_dir / name) == expected
            for name, expected in record["Outputs"].items()
        )
    except (OSError, PetnormError):
        return None
    return record | {"Reused": True} if current else None


def retire(job: Job) -> None:
    """Remove the job's outdated result, record first. A missing input outdates nothing."""
    record = read_record(job.record_file)
    if record and (all(path.exists() for path in job.inputs) or record["Status"] == ERROR):
        job.record_file.unlink(missing_ok=True)
        for name in record["Outputs"]:
            (job.out_dir / Path(name).name).unlink(missing_ok=True)


def publish(
    job: Job,
    fingerprint: Mapping[str, Any],
    files: Derivatives,
    acquisition: Acquisition,
    quality: Mapping[str, Any],
    measurements: Measurements,
) -> Record:
    """Write the files and then the record, or leave none of them."""
    paths = [job.out_dir / f"{job.stem}_{ending}" for ending in files]

    def write(content: Any, path: Path) -> str:
        write_derivative(content, path)
        return file_digest(path)

    retire(job)
    try:
        hashes = in_parallel(write, files.values(), paths)
        record = _record(job, quality["status"], quality["reasons"]) | {
            "Summary": _summary(acquisition, measurements),
            "Pool": provenance.pooling_key(acquisition.sidecar["Settings"]),
            "Fingerprint": fingerprint,
            "Outputs": {path.name: sha for path, sha in zip(paths, hashes, strict=True)},
        }
        write_json(record, job.record_file)
    except BaseException:
        for path in paths:
            with contextlib.suppress(OSError):
                path.unlink(missing_ok=True)
        raise
    return record


def record_error(job: Job, cause: str) -> Record:
    record = _record(job, ERROR, [cause])
    # If the disk is the cause, the caller's message has to do.
    with contextlib.suppress(OSError):
        retire(job)
        if os.path.lexists(job.pet_file) and not job.record_file.exists():
            write_json(record, job.record_file)
    return record


def _record(job: Job, status: str, reasons: list[str]) -> Record:
    return {
        "FormatVersion": provenance.FORMAT_VERSION,
        "Scan": job.stem,
        "Method": job.settings.desc,
        "Status": status,
        "Reasons": reasons,
        "Summary": {},
        "Fingerprint": None,
        "Outputs": {},
    }


def _summary(acquisition: Acquisition, measurements: Measurements) -> dict[str, Any]:
    """The headline, then each composite's SUVR against the primary reference."""
    rows = {(row["region"], row["reference"]): row for row in measurements.rows}
    headline = rows[measurements.targets[0], measurements.reference]
    centiloid = rows[CENTILOID_ROW]
    return {
        "tracer": acquisition.tracer,
        **{name: headline[name] for name in ("region", "reference", "suvr")},
        **{name: centiloid[name] for name in ("centiloid", "calibrated")},
        **{name: headline[name] for name in ("minutes_start", "minutes_end", "timing")},
        **{name: rows[name, measurements.reference]["suvr"] for name in composite_names()},
    }
