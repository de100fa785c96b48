"""Patterns of uptake for simulated scans."""

from collections.abc import Mapping

# Levels by tissue, or by region where that differs. Round figures that give the familiar pictures.
Uptake = Mapping[str, float]
_STRIATUM = ("caudate", "anterior putamen", "posterior putamen")
_SPARED = {"sensorimotor": 0.6, "lateral occipital": 0.7, "medial occipital": 0.6}
LAYERS = ("white", "grey", "cortex", "ventricle", "csf", "bone", "soft", "air")


def _levels(cortex: float, grey: float, white: float, bone: float, soft: float) -> dict[str, float]:
    return dict(zip(LAYERS, (white, grey, cortex, 0.05, 0.1, bone, soft, 0.0), strict=True))


def _striatum(caudate: float, anterior: float, posterior: float) -> dict[str, float]:
    levels = zip(_STRIATUM, (caudate, anterior, posterior), strict=True)
    return {f"{side} {part}": level for part, level in levels for side in ("left", "right")}


def fdg(deficit: float = 0.0) -> Uptake:
    """``deficit`` is the share of uptake lost in the regions that Alzheimer's disease affects."""
    affected = ("inferior parietal", "posterior cingulate", "precuneus")
    lowered = dict.fromkeys((*affected, "middle and inferior temporal"), 1.4 * (1 - deficit))
    return _levels(1.4, 1.1, 0.45, 0.1, 0.25) | _striatum(1.4, 1.5, 1.5) | lowered


def amyloid(burden: float, white: float = 2.1) -> Uptake:
    """``burden`` is 0 for a negative scan and 1 for a typical one in Alzheimer's disease.

    The cortex is set so that the Centiloid SUVR is near florbetapir's published 1.04 and 1.61.
    """
    base, rise = 1.24, 1.72 * burden
    spared = {name: base + rise * share for name, share in _SPARED.items()}
    spared |= {"medial temporal": 1.1 + 0.3 * rise, "thalamus": 1.5 + 0.3 * rise}
    striatum = _striatum(1.2 + rise, 1.4 + rise, 1.5 + 0.8 * rise)
    return _levels(base + rise, 1.0, white, 0.7, 0.65) | {"csf": 0.3} | spared | striatum


def tau(burden: float) -> Uptake:
    raised = ("medial temporal", "middle and inferior temporal", "amygdala", "inferior parietal")
    off_target = _striatum(1.3, 1.6, 1.6) | {"choroid plexus": 2.0, "pallidum": 1.7}
    return _levels(1.15, 1.0, 1.15, 0.7, 0.6) | off_target | dict.fromkeys(raised, 1.2 + burden)


def dopamine(loss: float = 0.0) -> Uptake:
    """``loss`` is the share of the putamen's specific binding that is gone."""
    striatum = _striatum(1 + 4 * (1 - loss / 2), 1 + 4 * (1 - loss), 1 + 4 * (1 - loss) ** 2)
    return _levels(1.0, 1.0, 1.0, 0.3, 0.4) | striatum


def t1_weighted() -> Uptake:
    return _levels(0.6, 0.62, 1.0, 0.12, 0.9) | {"ventricle": 0.15, "csf": 0.2, "eyes": 0.2}
