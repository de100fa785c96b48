"""What a user can choose at the group level. This module loads no numerical library."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class GroupSettings:
    bids_dir: Path
    out_dir: Path  #: where the participant level wrote
    participant_labels: tuple[str, ...] = ()  #: all by default; so for the next two
    methods: tuple[str, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()  #: pairs such as ("ses", "baseline")
    group_by: str | None = None  #: default: the first contrast's column, else group or diagnosis
    visit: str = "first"  #: or "last", or a session's label
    compare_to: str | None = None  #: a method, a folder of fields or images, or a table of SUVRs
    contrasts: tuple[str, ...] = ()  #: each as COLUMN:A-B
    covariates: tuple[str, ...] = ()
    tails: int = 2
    permutations: int = 0
    calibration_table: Path | None = None
