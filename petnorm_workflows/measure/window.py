"""Which frames to average, and whether they fit the tracer."""

from dataclasses import dataclass

import numpy as np

from petnorm_workflows.io.frame_times import FrameTimes
from petnorm_workflows.measure.tracers import Minutes, Tracer

# How the minutes used stand to the tracer's accepted range.
ACCEPTED, OUTSIDE, UNVERIFIED, UNPLACED = "accepted", "outside", "unverified", "unplaced"
NO_RANGE = "no accepted range"
_LEAST_SHARE_ACCEPTED = 0.75
# A late static scan lasts no longer than this, and converters often say that it starts at zero.
_LONGEST_STATIC_MIN = 40.0


@dataclass(frozen=True)
class Window:
    weights: np.ndarray  # one a frame, summing to one
    minutes: Minutes | None
    timing: str
    note: str | None = None


def choose_window(
    times: FrameTimes, frame_count: int, tracer: Tracer, wanted: Minutes | None, all_frames: bool
) -> Window:
    """The frames whose middles lie in ``wanted``, or else in the tracer's accepted range."""
    durations = np.ones(frame_count) if times.durations is None else times.durations
    everything = durations / durations.sum()
    if times.starts is not None and times.durations is None:
        return _by_start_alone(times, float(times.starts[0]) / 60, tracer)
    if times.starts is None:
        if frame_count == 1 or all_frames:
            return Window(everything, None, UNVERIFIED, f"Timing unverified: {times.problem}.")
        option = "--all-frames" if times.durations is None else "--scan-start or --all-frames"
        note = f"The frames cannot be placed in time: {times.problem}. Correct it, or use {option}."
        return Window(everything, None, UNPLACED, note)

    starts, ends = times.starts / 60, (times.starts + durations) / 60
    looks_early = _start_is_doubtful(times) and ends[-1] <= _LONGEST_STATIC_MIN and tracer.known
    if frame_count == 1 and looks_early:
        note = (
            "Timing unverified: FrameTimesStart puts this static scan at the injection, as "
            "converters often do for late scans. State the true start with --scan-start."
        )
        return Window(everything, None, UNVERIFIED, note)

    goal = wanted or tracer.accepted_minutes
    chosen = np.ones(frame_count, bool) if all_frames or not goal else _nearest(starts, ends, goal)
    weights = durations * chosen / durations[chosen].sum()
    used = round(float(starts[chosen][0]), 2), round(float(ends[chosen][-1]), 2)
    notes = []
    if wanted and not _mostly_within(starts, ends, weights, wanted):
        notes.append(f"The frames used, {span(used)}, miss the window asked for, {span(wanted)}.")
    timing = ACCEPTED if tracer.accepted_minutes else NO_RANGE
    if tracer.accepted_minutes and not _mostly_within(
        starts, ends, weights, tracer.accepted_minutes
    ):
        timing = OUTSIDE
        notes.append(
            f"The frames used, {span(used)} after injection, lie outside {tracer.name}'s accepted "
            f"{span(tracer.accepted_minutes)}."
            + (" If the scan began later, say when with --scan-start." if looks_early else "")
        )
    return Window(weights, used, timing, " ".join(notes) or None)


def _start_is_doubtful(times: FrameTimes) -> bool:
    return times.starts is not None and times.starts[0] < 60 and not times.start_is_users


def _by_start_alone(times: FrameTimes, start: float, tracer: Tracer) -> Window:
    """A static scan of unknown length is outside if it would be so at any length."""
    accepted, slack = tracer.accepted_minutes, (1 - _LEAST_SHARE_ACCEPTED) * _LONGEST_STATIC_MIN
    if not accepted or _start_is_doubtful(times) or accepted[0] - slack <= start < accepted[1]:
        return Window(np.ones(1), None, UNVERIFIED, f"Timing unverified: {times.problem}.")
    note = (
        f"The scan began {start:.4g} min after injection, outside {tracer.name}'s accepted "
        f"{span(accepted)}."
    )
    return Window(np.ones(1), None, OUTSIDE, note)


def span(minutes: Minutes) -> str:
    return f"{minutes[0]:.4g}-{minutes[1]:.4g} min"


def _nearest(starts: np.ndarray, ends: np.ndarray, goal: Minutes) -> np.ndarray:
    """The frames within the goal or, if none is, within as long a stretch from the nearest."""
    middles = (starts + ends) / 2
    distance = np.maximum(np.maximum(goal[0] - middles, middles - goal[1]), 0)
    if distance.min() == 0:
        return distance == 0
    return distance < distance.min() + goal[1] - goal[0]


def _mostly_within(
    starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, goal: Minutes
) -> bool:
    inside = np.maximum(np.minimum(ends, goal[1]) - np.maximum(starts, goal[0]), 0)
    return bool(weights @ (inside / (ends - starts)) >= _LEAST_SHARE_ACCEPTED - 1e-9)
