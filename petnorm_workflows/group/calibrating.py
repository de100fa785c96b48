"""A Centiloid equation for each method and tracer, from scans with standard values."""

import numpy as np

from petnorm_workflows.errors import PetnormError
from petnorm_workflows.group.cohort import Cohort, Result, grouped
from petnorm_workflows.group.participants import values_by_scan
from petnorm_workflows.group.section import Section, file_label
from petnorm_workflows.measure import calibration
from petnorm_workflows.measure.suvr import CENTILOID_ROW
from petnorm_workflows.measure.tracers import find_tracer
from petnorm_workflows.pipeline import provenance
from petnorm_workflows.reports import group_charts
from petnorm_workflows.stats import centiloid_fit

LEAST_SUBJECTS, LEAST_RANGE = 8, 40.0
CALIBRATION_PREFIX = "calibration_"


def calibration_sets(cohort: Cohort) -> dict[tuple[str, str], dict[Result, float]]:
    """By tracer and method, the usable results and their standard Centiloids."""
    path = cohort.settings.calibration_table
    amyloid = [result for result in cohort.results if find_tracer(result.tracer).kind == "amyloid"]
    if not path or not amyloid:
        raise PetnormError("--calibrate needs results of an amyloid tracer")
    standard: dict[str, float] = {}
    for scan, value, _ in values_by_scan(path, "centiloid", {r.scan: r.tracer for r in amyloid}):
        if standard.setdefault(scan, value) != value:
            raise PetnormError(f"{path} gives {scan} two Centiloids")
        if not -100 < value < 400:
            raise PetnormError(f"{path} gives {scan} a Centiloid of {value:g}, which cannot be")
    usable = [r for r in amyloid if r.usable and r.scan in standard and r.suvrs[CENTILOID_ROW] > 0]
    sets = {
        key: {result: standard[result.scan] for result in results}
        for key, results in grouped(usable, lambda r: (r.tracer, r.variant)).items()
        if len({result.subject for result in results}) >= LEAST_SUBJECTS
        and np.ptp([standard[result.scan] for result in results]) >= LEAST_RANGE
    }
    if not sets:
        raise PetnormError(
            f"a calibration needs usable scans of {LEAST_SUBJECTS} subjects that span "
            f"{LEAST_RANGE:g} Centiloids, for one tracer and method; {path} matches {len(standard)}"
        )
    return sets


def calibrate(cohort: Cohort) -> Section:
    section = Section("Centiloid calibration")
    section.text(
        "The Centiloid project's limits are a slope of 0.98 to 1.02, an intercept within 2 and R2 "
        "above 0.98. A fit meets the first two by construction, so they are judged for the "
        "published equation, and for the fitted one on subjects left out in turn."
    )
    for (tracer, variant), scans in calibration_sets(cohort).items():
        _calibrate_one(tracer, variant, scans, section)
        alike = (r for r in cohort.results if (r.tracer, r.variant) == (tracer, variant))
        if others := [result.scan for result in alike if result not in scans]:
            section.notes.append(f"Failed, or without a value in the table: {', '.join(others)}.")
    return section


def _calibrate_one(tracer: str, variant: str, scans: dict[Result, float], section: Section) -> None:
    suvr = np.array([result.suvrs[CENTILOID_ROW] for result in scans])
    standard = np.array(list(scans.values()))
    slope, intercept = centiloid_fit.fit_equation(suvr, standard)
    if slope <= 0:
        raise PetnormError(
            f"the {tracer} SUVRs fall as the table's Centiloids rise; check its rows"
        )
    subjects = np.array([result.subject for result in scans])
    ours = {"cross-validated": centiloid_fit.cross_validated(suvr, standard, subjects)}
    if published := find_tracer(tracer).centiloid:
        ours = {"published equation": published.slope * suvr + published.intercept} | ours
    checks = {name: centiloid_fit.acceptance(standard, values) for name, values in ours.items()}
    accepted = bool(checks["cross-validated"]["meets_limits"])
    name = f"{CALIBRATION_PREFIX}trc-{file_label(tracer)}_desc-{variant}.json"
    section.files[name] = {
        "Kind": calibration.CALIBRATION_KIND,
        "FormatVersion": calibration.CALIBRATION_FORMAT,
        "Tracer": tracer,
        "Settings": calibration.bound_settings(next(iter(scans)).sidecar["Settings"]),
        "Regions": CENTILOID_ROW,
        "Minutes": _common_minutes(list(scans)),
        "Slope": slope,
        "Intercept": intercept,
        "Accepted": accepted,
        "Checks": checks,
        "ScanCount": len(scans),
        "Version": provenance.build(),
    }
    verdict = "meets" if accepted else "does not meet"
    section.notes.append(
        f"{tracer}, {variant}: Centiloid = {slope:.2f} x SUVR {intercept:+.2f} from {len(scans)} "
        f"scans {verdict} the limits in cross-validation. Use it with --calibration {name}."
    )
    rows = [{"judged": judged} | figures for judged, figures in checks.items()]
    section.table(rows, f"{tracer}, {variant}: our Centiloids regressed on the standard ones.")
    section.figure(group_charts.calibration(standard, ours), f"{tracer}, {variant}.")


def _common_minutes(results: list[Result]) -> list[float] | None:
    known = [minutes for r in results if (minutes := r.sidecar["MinutesAfterInjection"])]
    if not known:
        return None
    usual = np.median(known, axis=0)
    if np.abs(known - usual).max() > calibration.SLACK_MIN:
        raise PetnormError("the scans' minutes differ too much for one equation; use one --window")
    return usual.tolist()
