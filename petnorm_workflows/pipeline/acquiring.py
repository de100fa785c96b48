"""The first stage: settle the tracer and the minutes, and average a dynamic scan."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from petnorm_workflows.io import names
from petnorm_workflows.io.files import MISSING, Row
from petnorm_workflows.io.frame_times import FrameTimes, read_frame_times
from petnorm_workflows.io.images import to_nifti
from petnorm_workflows.io.orientation import orientation_doubt
from petnorm_workflows.measure import window as windows
from petnorm_workflows.measure.tracers import Tracer, alike_in_spelling, find_tracer
from petnorm_workflows.methods.intensity import finite
from petnorm_workflows.methods.motion import Motion
from petnorm_workflows.methods.static_image import StaticImage
from petnorm_workflows.pipeline import provenance
from petnorm_workflows.pipeline.scan import TRACER_FIELDS, Scan
from petnorm_workflows.pipeline.settings import Settings
from petnorm_workflows.pipeline.values import Acquisition, Derivatives, with_sidecar
from petnorm_workflows.spatial.affine import rotation_vector
from petnorm_workflows.spatial.grid import Volume
from petnorm_workflows.spatial.sampling import sample

# Only these pass from the input's metadata to the outputs, so that no identifier can.
_PASSED_ON = ("Units", "Manufacturer", "ManufacturersModelName")
# From the start of the text, since "CT-based, no scatter correction" denies nothing.
_DENIAL = re.compile(
    r"(no|none|false|off|nac|uncorrected)\b(?! scatter)"
    r"|(no|non|not|without)[ _-]?(ac\b|att|appl(ied|y)|corr|perf|done)",
    re.IGNORECASE,
)


def acquire(scan: Scan, settings: Settings) -> tuple[StaticImage, Acquisition, Derivatives]:
    tracer, warnings = _tracer(scan, settings.tracer)
    start_s = None if settings.scan_start is None else 60 * settings.scan_start
    times = read_frame_times(scan.metadata, scan.frame_count, start_s)
    window = windows.choose_window(
        times, scan.frame_count, tracer, settings.window, settings.all_frames
    )
    frames = map(scan.frame, range(scan.frame_count))
    motion = Motion(frames, window.weights) if scan.frame_count > 1 else None
    weights = motion.weights if motion else window.weights
    average = _average(scan, weights, motion.matrices) if motion else scan.frame(0)
    warnings += _frame_warnings(motion, window) if motion else []
    notes = [f"In the sidecar, {repair}." for repair in times.repairs]
    if spikes := sum(scan.spikes.values()):
        notes.append(f"{spikes} very hot voxels were given their neighbours' median.")
    if window.note:
        (notes if window.timing == windows.UNVERIFIED else warnings).append(window.note)
    warnings += scan.metadata.get("T1Warnings", [])
    withheld = window.note if window.timing == windows.UNPLACED else None
    if lacks_attenuation_correction(scan.stem, scan.metadata):
        withheld = "The scan has no attenuation correction, so it gives no SUVR."
        warnings.append(withheld)
    acquisition = Acquisition(
        stem=scan.stem,
        desc=settings.desc,
        tracer=tracer.name,
        frame_weights=weights.tolist(),
        dead_frames=motion.dead if motion else [],
        frame_minutes=_frame_minutes(times),
        minutes=list(window.minutes) if window.minutes else None,
        timing=window.timing,
        motion=[matrix.tolist() for matrix in (motion.matrices if motion else [np.eye(4)])],
        motion_mm=motion.displacements_mm().tolist() if motion else [0.0],
        orientation_doubt=None if settings.orientation else orientation_doubt(scan.file.image),
        withheld=withheld,
        warnings=warnings,
        notes=notes,
        sidecar=_sidecar(scan, settings, tracer, window, notes),
    )
    files = _dynamic_files(average, motion, acquisition) if motion else {}
    return StaticImage(average), acquisition, files


def lacks_attenuation_correction(stem: str, metadata: dict[str, Any]) -> bool:
    stated = metadata.get("AttenuationCorrection")
    denied = stated is not None and _DENIAL.match(str(stated).strip())
    return bool(denied) or (names.entity(stem, "rec") or "").casefold().startswith("nac")


def described_tracers(stem: str, metadata: Mapping[str, Any]) -> list[Tracer]:
    """The sidecar's and then the name's, where they give one."""
    spellings = [*map(metadata.get, TRACER_FIELDS), names.entity(stem, "trc")]
    return [find_tracer(str(name)) for name in spellings if name and name != MISSING]


def _tracer(scan: Scan, stated: str | None) -> tuple[Tracer, list[str]]:
    """The option's tracer, else the sidecar's, else the name's; and what to warn of."""
    described = described_tracers(scan.stem, scan.metadata)
    known = [tracer for tracer in described if tracer.known]
    chosen = find_tracer(stated) if stated else (*known, *described, find_tracer(None))[0]
    others = [tracer.name for tracer in known if tracer != chosen]
    if others:
        conflict = (
            f"The scan was taken for {chosen.name}, but its sidecar or name says {others[0]}."
        )
        return chosen, [conflict]
    if not chosen.known and (meant := alike_in_spelling(chosen.name)):
        return chosen, [f"{chosen.name} is not in the table of tracers; is it {meant.name}?"]
    return chosen, []


def _frame_warnings(motion: Motion, window: windows.Window) -> list[str]:
    left_out = np.flatnonzero((window.weights > 0) & (motion.weights == 0))
    warnings = [f"Frame {index + 1} is empty or nearly so, and was left out." for index in left_out]
    if (share := motion.weights[np.logical_not(motion.measured)].sum()) > 0.1:
        warnings.append(f"Frames with {share:.0%} of the time used could not be realigned.")
    return warnings


def _average(scan: Scan, weights: np.ndarray, matrices: list[np.ndarray]) -> Volume:
    points = scan.grid.points()
    total = np.zeros(scan.grid.shape, np.float32)
    for index in np.flatnonzero(weights).tolist():
        frame = finite(scan.frame(index))
        total += np.float32(weights[index]) * sample(frame, points, None, matrices[index])
    return Volume(total, scan.grid)


def _frame_minutes(times: FrameTimes) -> list[list[float]] | None:
    if times.starts is None or times.durations is None:
        return None
    return (np.array([times.starts, times.starts + times.durations]).T / 60).tolist()


def _sidecar(
    scan: Scan, settings: Settings, tracer: Tracer, window: windows.Window, notes: list[str]
) -> dict[str, Any]:
    return {
        "FormatVersion": provenance.FORMAT_VERSION,
        "Sources": [scan.metadata.get("SourceURI", scan.name)],
        "SkullStripped": False,
        **{name: str(scan.metadata[name]) for name in _PASSED_ON if name in scan.metadata},
        **{name: scan.metadata[name] for name in ("T1GapDays",) if name in scan.metadata},
        "TracerName": tracer.name,
        "MinutesAfterInjection": list(window.minutes) if window.minutes else None,
        "Timing": window.timing,
        "Notes": notes,
        "Settings": provenance.describe(settings),
        "Versions": provenance.software_versions(),
    }


def frame_columns(acquisition: Acquisition) -> list[Row]:
    """The columns that start each table of frames. Times are seconds after injection."""
    count = len(acquisition.frame_weights)
    seconds = np.array(acquisition.frame_minutes or [[np.nan] * 2] * count) * 60
    known = [[None if np.isnan(time) else float(time) for time in pair] for pair in seconds]
    return [{"frame_start": start, "frame_end": end} for start, end in known]


def _dynamic_files(average: Volume, motion: Motion, acquisition: Acquisition) -> Derivatives:
    rows = frame_columns(acquisition)
    for index, (row, shift) in enumerate(zip(rows, motion.shifts_mm(), strict=True)):
        turn = np.degrees(rotation_vector(motion.matrices[index]))
        row |= dict(zip(("trans_x", "trans_y", "trans_z"), shift.tolist(), strict=True))
        row |= dict(zip(("rot_x", "rot_y", "rot_z"), turn.tolist(), strict=True))
        row["displacement"] = acquisition.motion_mm[index]
        row["measured"] = motion.measured[index]
        row["weight"] = acquisition.frame_weights[index]
    desc = acquisition.desc
    described = (
        "Shifts in mm and rotations in degrees, along RAS axes and about RotationCentre, from the "
        "head in the petref image to the head in each frame."
    )
    petref = names.plain_ending(desc, "petref.nii.gz")
    return with_sidecar(petref, to_nifti(average), acquisition, None) | with_sidecar(
        names.plain_ending(desc, "confounds.tsv"),
        rows,
        acquisition,
        None,
        Description=described,
        RotationCentre=motion.centre_mm.tolist(),
    )
