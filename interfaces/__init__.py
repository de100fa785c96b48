"""Nipype interfaces. Each reads its inputs, calls one plain function and writes its outputs."""

from petnorm_workflows.interfaces.jobs import ProcessScans, Publish
from petnorm_workflows.interfaces.stages import (
    Acquire,
    Assess,
    Coregister,
    Export,
    GenerateAtlas,
    Measure,
    Position,
    Refine,
    RefineHindbrain,
    RegisterFinally,
    RegisterToComponents,
    RegisterToTemplates,
    Report,
    Resample,
    SegmentCoarsely,
    SegmentT1,
)
from petnorm_workflows.interfaces.templates import BuildTemplate, CollectNormalized

__all__ = [
    "Acquire",
    "Assess",
    "BuildTemplate",
    "CollectNormalized",
    "Coregister",
    "Export",
    "GenerateAtlas",
    "Measure",
    "Position",
    "ProcessScans",
    "Publish",
    "Refine",
    "RefineHindbrain",
    "RegisterFinally",
    "RegisterToComponents",
    "RegisterToTemplates",
    "Report",
    "Resample",
    "SegmentCoarsely",
    "SegmentT1",
]
