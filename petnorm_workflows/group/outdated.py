"""Results whose scan has changed or left the dataset since they were made."""

from pathlib import Path

from petnorm_workflows.group.settings import GroupSettings
from petnorm_workflows.io.digests import content_digest
from petnorm_workflows.pipeline.records import Record


def find_outdated(records: dict[Path, Record], settings: GroupSettings) -> dict[Path, str]:
    """By record file, a note. A dataset of tables alone, without its scans, outdates none."""
    scans = {path: _scan_file(path, record, settings) for path, record in records.items()}
    notes = {}
    for path, scan in scans.items() if any(scans.values()) else ():
        name = records[path]["Scan"]
        if not scan:
            notes[path] = f"{name} is left out: it is no longer in the dataset."
        elif _has_changed(scan, path, records[path]):
            notes[path] = f"{name} is left out: it has changed; run the participant level again."
    return notes


def _scan_file(record_file: Path, record: Record, settings: GroupSettings) -> Path | None:
    folder = settings.bids_dir / record_file.parent.relative_to(settings.out_dir)
    paths = (folder / f"{record['Scan']}_pet{extension}" for extension in (".nii.gz", ".nii"))
    return next((path for path in paths if path.exists() or path.is_symlink()), None)


def _has_changed(scan: Path, record_file: Path, record: Record) -> bool:
    """Only a file that was touched after the record is read, since a cohort's may be large."""
    if not record["Fingerprint"] or not scan.exists():  # DataLad may have dropped the content
        return False
    touched = max(max(s.st_mtime, s.st_ctime) for s in (scan.stat(), scan.lstat()))
    is_newer = touched >= record_file.stat().st_mtime
    return is_newer and content_digest(scan) != record["Fingerprint"]["Inputs"][0]
