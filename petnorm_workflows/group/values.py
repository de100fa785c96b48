"""Every scan's values in one table, their distributions, and the overview of quality control."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from petnorm_workflows.errors import PetnormError
from petnorm_workflows.group.cohort import Cohort, Result, as_number, grouped, in_order_of_visits
from petnorm_workflows.group.section import Section
from petnorm_workflows.io.files import Row
from petnorm_workflows.io.names import entity
from petnorm_workflows.reports import group_charts


def tabulate(cohort: Cohort) -> Section:
    section = Section("Values and quality control", notes=list(cohort.notes))
    section.files["suvr.tsv"] = list(_long_rows(cohort))
    section.table(
        _quality_counts(cohort),
        "Verdicts. Scans that failed, or have no SUVR, are left out of every statistic.",
        "quality.tsv",
    )
    try:
        _distributions(cohort, section)
    except PetnormError as error:
        section.notes.append(f"No distributions: {error}.")
    return section


def _long_rows(cohort: Cohort) -> Iterator[Row]:
    def series(result: Result) -> tuple[str | None, ...]:
        alike = (entity(result.scan, key) for key in ("task", "rec"))
        return result.subject, result.variant, result.tracer, *alike

    for results in grouped(cohort.results, series).values():
        visits = in_order_of_visits(results)
        baseline = next((r for r in visits[0] if r.usable), None) if visits else None
        for result in results:
            later = baseline if baseline and result.session != baseline.session else None
            yield from _scan_rows(result, later)


def _scan_rows(result: Result, baseline: Result | None) -> Iterator[Row]:
    scanner = [result.sidecar.get(name) for name in ("Manufacturer", "ManufacturersModelName")]
    days = (
        (result.date - baseline.date).days if baseline and result.date and baseline.date else None
    )
    about = {
        "participant_id": f"sub-{result.subject}",
        "session_id": f"ses-{result.session}" if result.session else None,
        "scan": result.scan,
        "method": result.method,
        "pooled_as": result.variant,
        "date": result.date,
        "scanner": " ".join(filter(None, scanner)),
    }
    before = {(row["region"], row["reference"]): row for row in baseline.rows()} if baseline else {}
    failed = {"tracer": result.tracer, "qc": "error", "note": " ".join(result.record["Reasons"])}
    for row in result.rows() or [failed]:
        change: Row = {"baseline_scan": baseline and baseline.scan, "days_from_baseline": days}
        first = before.get((row.get("region", ""), row.get("reference", "")))
        for name in ("suvr", "centiloid"):
            change[f"{name}_change"] = first and as_number(row[name]) - as_number(first[name])
        ours = about | row | change
        yield ours | {f"participant_{k}" if k in ours else k: v for k, v in result.traits.items()}


def _quality_counts(cohort: Cohort) -> list[Row]:
    rows = []
    for key, results in grouped(cohort.results, lambda r: (r.variant, r.tracer, r.group)).items():
        counts = Counter(result.record["Status"] for result in results)
        rows.append(
            dict(zip(("method", "tracer", "group"), key, strict=True))
            | {status: counts[status] for status in ("pass", "warn", "fail", "error")}
            | {"left_out": sum(not result.usable for result in results)}
        )
    return rows


def _distributions(cohort: Cohort, section: Section) -> None:
    rows = []
    panels: dict[tuple[str, str], dict[str, list[float]]] = {}
    for (tracer, _), own in grouped(cohort.results, lambda r: (r.tracer, r.method)).items():
        usable = [result for result in cohort.one_each(own) if result.usable]
        for (variant, group), results in grouped(usable, lambda r: (r.variant, r.group)).items():
            pair = f"{results[0].summary['region']} / {results[0].summary['reference']}"
            for name, label in (("suvr", f"SUVR, {pair}"), ("centiloid", "Centiloid")):
                values = [r.summary[name] for r in results if r.summary[name] is not None]
                if values:
                    about = {"method": variant, "tracer": tracer, "group": group, "value": label}
                    rows.append(about | _described(np.array(values)))
                    panels.setdefault((f"{tracer}, {variant}", label), {})[group] = values
    caption = f"One scan for each subject (visit: {cohort.settings.visit})."
    section.table(rows, caption, "distributions.tsv")
    if panels:
        section.figure(group_charts.distributions(panels), caption)


def _described(values: np.ndarray) -> Row:
    quartiles = np.percentile(values, (25, 50, 75)).tolist()
    sd = float(values.std(ddof=1)) if len(values) > 1 else np.nan
    spread = dict(zip(("q1", "median", "q3"), quartiles, strict=True))
    return {"n": len(values), "mean": float(values.mean()), "sd": sd, **spread}
