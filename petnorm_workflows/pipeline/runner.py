"""Run the stages directly, in memory."""

import logging
import multiprocessing
import signal
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from petnorm_workflows.compute import ahead, threads
from petnorm_workflows.errors import PetnormError
from petnorm_workflows.io.spaces import SCAN_SPACE, OutputSpace
from petnorm_workflows.measure.calibration import check_equations
from petnorm_workflows.measure.regions import packaged_regions
from petnorm_workflows.measure.user_regions import centaur_regions, space_of
from petnorm_workflows.measure.verdict import read_decisions
from petnorm_workflows.methods.atlas import load_atlas
from petnorm_workflows.methods.merging import find_interiors
from petnorm_workflows.methods.positioning import region_model
from petnorm_workflows.methods.uptake import FINE, ROUGH, uptake_model
from petnorm_workflows.pipeline import provenance, records
from petnorm_workflows.pipeline.acquiring import described_tracers
from petnorm_workflows.pipeline.measuring import load_users_regions
from petnorm_workflows.pipeline.records import Job, Record
from petnorm_workflows.pipeline.resources import available_memory_gb
from petnorm_workflows.pipeline.scan import Scan
from petnorm_workflows.pipeline.settings import Settings
from petnorm_workflows.pipeline.stages import FILES, memory_gb, stages_for
from petnorm_workflows.pipeline.templates import load_pca_template, load_templates
from petnorm_workflows.pipeline.values import Derivatives

log = logging.getLogger("petnorm")
log.addHandler(logging.NullHandler())
KILLED = "a worker was killed, most likely for lack of memory; try a lower --nprocs"


def check_settings(settings: Settings) -> None:
    """Open every file that the settings name, so that a wrong one stops a batch at its start."""
    try:
        provenance.describe(settings)
        for space in settings.output_spaces:
            OutputSpace.parse(space)
        check_equations(settings.centiloid_equations, settings.calibration_files)
        if settings.atlas_file:
            load_atlas(settings.atlas_file)
        if settings.method == "template":
            load_templates(settings.template_files)
        if settings.method == "pca":
            load_pca_template(settings.pca_template_file).check_suits(settings.tracer)
        if settings.target_files or settings.reference_files:
            chosen = settings.target_files, settings.reference_files, settings.regions_space
            load_users_regions(*chosen, None)
        if settings.centaur_dir:
            centaur_regions(settings.centaur_dir)
        if settings.decisions_file:
            read_decisions(settings.decisions_file)
    except OSError as error:
        raise PetnormError(cause_of(error)) from error


def check_batch(jobs: Sequence[Job]) -> None:
    """Refuse shared names, and settings that can be right for only some of the scans."""
    records.refuse_shared_names(jobs)
    settings, several = jobs[0].settings, len({job.pet_file for job in jobs}) > 1
    described = (described_tracers(job.stem, job.metadata or {}) for job in jobs)
    known = sorted({tracer.name for some in described for tracer in some if tracer.known})
    if settings.tracer and len(known) > 1 and several:
        raise PetnormError(
            f"--tracer would make {settings.tracer} of scans of {' and '.join(known)}. "
            "To choose scans in a dataset, use --tracer-label"
        )
    masks = (*settings.target_files, *settings.reference_files)
    if several and any(space_of(path, settings.regions_space) == SCAN_SPACE for path in masks):
        raise PetnormError("regions in a scan's own space fit that scan only; give one at a time")


def run_stages(inputs: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Every value that the stages give, with all their output files under ``files``."""
    ahead(_prepare_tables)
    values = dict(inputs)
    files: Derivatives = {}
    for stage in stages_for(settings):
        values |= stage.run(values, settings)
        files |= values.pop(FILES, {})
    return values | {FILES: files}


def _prepare_tables() -> None:
    """What later stages need, made while the first ones keep only one core busy."""
    atlas = load_atlas()
    region_model(atlas, False)
    region_model(atlas, True)
    find_interiors(atlas)
    packaged_regions()
    provenance.software_versions()
    for resolution in (ROUGH, FINE):
        uptake_model(atlas, resolution)


def run_job(job: Job, thread_count: int = 1) -> Record:
    """Process one scan unless that has been done. An error ends in the record, not in a raise."""
    try:
        if record := records.finished_record(job):
            return record
        records.retire(job)
        with threads(thread_count):
            scan = Scan(job.pet_file, job.metadata)
            fingerprint = job.fingerprint()
            values = run_stages({"scan": scan, "t1": job.t1_file}, job.settings)
            results = (values[name] for name in (FILES, "acquisition", "quality", "measurements"))
            return records.publish(job, fingerprint, *results)
    except Exception as error:
        log.debug("%s failed", job.pet_file, exc_info=not isinstance(error, PetnormError))
        return records.record_error(job, cause_of(error))


def cause_of(error: BaseException) -> str:
    """One line for a user."""
    if isinstance(error, PetnormError):
        cause = str(error)
    elif isinstance(error, MemoryError):
        cause = "there is not enough memory"
    elif isinstance(error, OSError) and error.strerror:
        place = Path(error.filename or "")
        place = place.parent if place.suffix == ".partial" else place
        cause = f"{error.strerror}: {place}" if error.filename else error.strerror
    else:
        cause = f"unexpected {type(error).__name__}: {error}"
    return " ".join(cause.split())


def run_jobs(jobs: Sequence[Job], cores: int, done: Callable[[Job, Record], None]) -> None:
    """Scans side by side in processes where there are several, which beats threads within each."""
    needed_gb = max(memory_gb(job.pet_file, job.t1_file, job.settings) for job in jobs)
    workers = min(cores, len(jobs), int(available_memory_gb() / needed_gb))
    if workers < 2:
        for job in jobs:
            done(job, run_job(job, cores))
        return
    pool = ProcessPoolExecutor(workers, initializer=leave_signals_to_parent)
    try:
        futures = {pool.submit(run_job, job, cores // workers): job for job in jobs}
        for future in as_completed(futures):
            job = futures[future]
            done(job, records.record_error(job, KILLED) if future.exception() else future.result())
    except KeyboardInterrupt:
        kill_workers()
        raise
    pool.shutdown()


def leave_signals_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def kill_workers() -> None:
    for worker in multiprocessing.active_children():
        worker.kill()
