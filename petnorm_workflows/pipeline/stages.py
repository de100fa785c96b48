"""Each method's stages in order. The direct runner and the Nipype graphs both read this."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from petnorm_workflows.pipeline import acquiring, atlas_route, measuring, reporting, resampling
from petnorm_workflows.pipeline.settings import DESCRIPTIONS, Settings

FILES = "files"  # a stage's share of the output files


@dataclass(frozen=True)
class Stage:
    """A plain function. Each of its parameters names a setting, or a value from an earlier stage.

    ``gives`` names what it returns; a later value replaces an earlier one of the same name.
    """

    function: Callable[..., Any]
    gives: tuple[str, ...]
    memory_gb: float = 0.6

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def _parameters(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.function).parameters)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(p for p in self._parameters if p not in DESCRIPTIONS and p != "settings")

    @property
    def settings(self) -> tuple[str, ...]:
        everything = "settings" in self._parameters
        return tuple(name for name in DESCRIPTIONS if everything or name in self._parameters)

    def run(self, values: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
        known = {**vars(settings), "settings": settings, **values}
        result = self.function(**{name: known[name] for name in self._parameters})
        return dict(zip(self.gives, result if len(self.gives) > 1 else [result], strict=True))


ACQUIRE = Stage(acquiring.acquire, ("pet", "acquisition", FILES))
POSITION = Stage(atlas_route.position, ("fit",))
SEGMENT_COARSELY = Stage(atlas_route.segment_coarsely, ("fit",))
GENERATE_ATLAS = Stage(atlas_route.generate_atlas, ("adaptive_atlas",))
REGISTER_FINALLY = Stage(atlas_route.register_finally, ("fit",))
REFINE = Stage(atlas_route.refine, ("fit",))
RESAMPLE = Stage(resampling.resample, ("normalized", FILES))
ASSESS = Stage(measuring.assess, ("quality", FILES))
MEASURE = Stage(measuring.measure, ("measurements", FILES))
EXPORT = Stage(resampling.export, (FILES,), memory_gb=1.0)
REPORT = Stage(reporting.write_report, (FILES,))

_PAPERS_THREE = (SEGMENT_COARSELY, GENERATE_ATLAS, REGISTER_FINALLY)
_REGISTRATION = {
    "atlas": (*_PAPERS_THREE, REFINE),
    "atlasNoRefine": _PAPERS_THREE,
}


def stages_for(settings: Settings) -> tuple[Stage, ...]:
    return (
        *(ACQUIRE, POSITION, *_REGISTRATION[settings.desc], RESAMPLE, ASSESS, MEASURE),
        *([EXPORT] if settings.output_spaces else []),
        *([REPORT] if settings.report else []),
    )
