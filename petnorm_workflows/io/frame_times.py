"""When each frame was taken, from a sidecar as found in the wild."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# No brain scan has a frame this long, or starts a frame this late.
_LONGEST_FRAME_S, _LATEST_START_S = 4 * 3600.0, 24 * 3600.0
_SLACK_S = 1.5  # scanners round to whole seconds


class _Unplaceable(Exception):
    pass


@dataclass(frozen=True)
class FrameTimes:
    """Seconds after injection. What is unknown is None, and ``problem`` says why.

    ``repairs`` records each certain misuse of a field that was corrected.
    """

    starts: np.ndarray | None = None
    durations: np.ndarray | None = None
    problem: str | None = None
    repairs: list[str] = field(default_factory=list)
    start_is_users: bool = False


def read_frame_times(
    metadata: Mapping[str, Any], frame_count: int, scan_start_s: float | None = None
) -> FrameTimes:
    """``scan_start_s`` is the user's word for when the first frame began."""
    repairs: list[str] = []
    durations = None
    try:
        stated = _numbers(metadata, "FrameDuration", frame_count)
        if scan_start_s is not None and frame_count == 1:
            return FrameTimes(np.array([scan_start_s]), _checked(stated), start_is_users=True)
        starts = _numbers(metadata, "FrameTimesStart", frame_count)
        injection = _injection_start(metadata)
        far_off = max(abs(starts[0]), abs(injection or 0)) > _LATEST_START_S
        starts, durations, unit_s = _reconcile(starts, stated, far_off, repairs)
        if scan_start_s is not None:
            starts = starts - starts[0] + scan_start_s
            return FrameTimes(starts, durations, repairs=repairs, start_is_users=True)
        if injection is None:
            raise _Unplaceable("InjectionStart is not given as a number")
        if unit_s != 1 and 0 < abs(injection) <= _LATEST_START_S:
            raise _Unplaceable("the frame times are in milliseconds, and InjectionStart may not be")
        starts = starts - injection * unit_s
        if starts[-1] > _LATEST_START_S or starts[-1] + durations[-1] <= 0:
            raise _Unplaceable("FrameTimesStart and InjectionStart put the scan out of all reach")
        return FrameTimes(starts, durations, repairs=repairs)
    except _Unplaceable as problem:
        alone = _start_alone(metadata, scan_start_s) if frame_count == 1 else None
        return FrameTimes(alone, durations, str(problem), repairs, scan_start_s is not None)


def _start_alone(metadata: Mapping[str, Any], scan_start_s: float | None) -> np.ndarray | None:
    """A static scan's start may be known though its duration is not."""
    if scan_start_s is not None:
        return np.array([scan_start_s])
    with suppress(_Unplaceable):
        start = _numbers(metadata, "FrameTimesStart", 1) - _numbers(metadata, "InjectionStart", 1)
        if 0 <= start[0] <= _LATEST_START_S:
            return start[:1]
    return None


def _injection_start(metadata: Mapping[str, Any]) -> float | None:
    try:
        return float(_numbers(metadata, "InjectionStart", 1)[0])
    except _Unplaceable:
        return None


def _numbers(metadata: Mapping[str, Any], name: str, count: int) -> np.ndarray:
    """The scan's end may follow as one more start, and as a frame that has no duration."""
    value = metadata.get(name)
    if value is None or value == "n/a":
        raise _Unplaceable(f"{name} is not given")
    if isinstance(value, str) and ", " in value:  # without the space it may be a decimal comma
        value = value.strip("[] ").split(", ")
    try:
        numbers = np.array(value, float).ravel()
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise _Unplaceable(f"{name} is not a number or a list of numbers")
    if name == "FrameDuration" and len(numbers) == count + 1 and numbers[-1] == 0:
        return numbers[:-1]
    if not count <= len(numbers) <= count + (name == "FrameTimesStart"):
        raise _Unplaceable(f"{name} has {len(numbers)} values for {count} frames")
    return numbers


def _checked(durations: np.ndarray) -> np.ndarray:
    if durations.min() <= 0:
        raise _Unplaceable("FrameDuration is not positive")
    if durations.max() > _LONGEST_FRAME_S:
        raise _Unplaceable(f"a FrameDuration of {durations.max():g} s is not believable")
    return durations


def _reconcile(
    starts: np.ndarray, durations: np.ndarray, far_off: bool, repairs: list[str]
) -> tuple[np.ndarray, np.ndarray, float]:
    """Starts and durations in seconds, and the seconds in a unit of the stated starts.

    ``far_off`` says that the first start or the injection is too large to be in seconds.
    """
    count = len(durations)
    gaps = np.diff(starts)
    if (gaps <= 0).any():
        raise _Unplaceable("FrameTimesStart does not increase")
    if len(gaps) and (durations[: len(gaps)] > gaps + _SLACK_S).any():
        if _agree(durations[: len(gaps)], starts[1:]):
            durations = durations - starts[:count]
            repairs.append("FrameDuration holds the frames' ends")
        elif _agree(durations[: len(gaps)] / 1000, gaps):
            durations = durations / 1000
            repairs.append("FrameDuration is in milliseconds")
        else:
            raise _Unplaceable("FrameDuration makes the frames overlap")
    if len(starts) > count:
        if not _agree(durations, gaps):
            raise _Unplaceable(f"FrameTimesStart has {len(starts)} values for {count} frames")
        repairs.append("the last value of FrameTimesStart is the end of the scan")
    unit_s = 1.0
    if durations.max() > _LONGEST_FRAME_S and (count > 1 or far_off):
        unit_s = 0.001
        repairs.append("the frame times are in milliseconds")
    return starts[:count] * unit_s, _checked(durations * unit_s), unit_s


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.allclose(first, second, rtol=0, atol=_SLACK_S))
