"""A methods paragraph for a paper, with its references."""

from collections.abc import Mapping
from typing import Any

from petnorm_workflows.io.files import Row

_REFERENCES = {
    "Zhang et al., 2022": "Zhang T, Nie B, Liu H, Shan B. Unified spatial normalization method of "
    "brain PET images using adaptive probabilistic brain atlas. Eur J Nucl Med Mol Imaging, 2022.",
    "Lilja et al., 2019": "Lilja J, et al. Spatial normalization of 18F-flutemetamol PET images "
    "using an adaptive principal-component template. J Nucl Med, 2019.",
    "Ashburner and Friston, 2005": "Ashburner J, Friston KJ. Unified segmentation. "
    "NeuroImage, 2005.",
    "Puonti et al., 2016": "Puonti O, Iglesias JE, Van Leemput K. Fast and sequence-adaptive "
    "whole-brain segmentation using parametric Bayesian modeling. NeuroImage, 2016.",
    "Desikan et al., 2006": "Desikan RS, et al. An automated labeling system for subdividing the "
    "human cerebral cortex on MRI scans into gyral based regions of interest. NeuroImage, 2006.",
    "Klunk et al., 2015": "Klunk WE, et al. The Centiloid Project: standardizing quantitative "
    "amyloid plaque estimation by PET. Alzheimers Dement, 2015.",
}
_ATLAS = (
    "without an MRI by the adaptive probabilistic atlas method (Zhang et al., 2022): unified "
    "segmentation (Ashburner and Friston, 2005) with six tissue classes, merging of the atlas's "
    "regions by their uptake, and unified segmentation with the merged atlas"
)
_ROUTES = {
    "atlas": f"{_ATLAS}, followed by a refinement that models the scanner's blur",
    "atlasNoRefine": _ATLAS,
    "pca": "without an MRI by registration to a principal-component template whose weight was "
    "fitted with the transform, with a rigid refinement of cerebellum and brain stem "
    "(Lilja et al., 2019)",
    "template": "without an MRI by least-squares affine and cosine-basis registration to a fitted "
    "blend of templates",
    "mri": "by rigid coregistration to a T1-weighted MRI with normalised mutual information, and "
    "unified segmentation of the MRI (Ashburner and Friston, 2005)",
}


def methods_paragraph(
    desc: str, sidecar: Mapping[str, Any], frames_used: int, headline: Row, centiloid: Row
) -> tuple[str, list[str]]:
    """``sidecar`` is that of the normalized image."""
    settings, minutes = sidecar["Settings"], sidecar["MinutesAfterInjection"]
    when = f" ({minutes[0]:g}-{minutes[1]:g} min after injection)" if minutes else ""
    tracer = "" if headline["tracer"] == "unknown" else f"{headline['tracer']} "
    sentences = [
        f"The {tracer}PET scan{when} was processed with petnorm {sidecar['Versions']['petnorm']}.",
        frames_used > 1
        and f"{frames_used} frames were rigidly realigned and averaged by duration.",
        f"After automatic positioning, it was normalized to IXI549Space {_ROUTES[desc]}.",
        sidecar.get("TemplateIsSimulated") and "The template was built from a simulated cohort.",
        settings["atlas_file"]
        and f"The registration used the atlas {settings['atlas_file']['name']}.",
        "The packaged atlas and regions derive from SAMSEG's atlas (Puonti et al., 2016) and the "
        "Desikan-Killiany parcellation (Desikan et al., 2006).",
        settings["target_fwhm"]
        and f"The scan was smoothed from {settings['scanner_fwhm']:g} to "
        f"{settings['target_fwhm']:g} mm FWHM.",
        "It was resampled once, trilinearly, to 1.5 mm voxels.",
        headline["suvr"] is not None
        and f"The SUVR is the mean of {_spoken(headline['region'])} over that of "
        f"{_spoken(headline['reference'])}, without partial-volume correction.",
        centiloid["centiloid"] is not None
        and "The SUVR of the Centiloid cortex over the whole cerebellum (Klunk et al., 2015) was "
        f"converted to Centiloids as {centiloid['equation']}; {calibration_words(centiloid)}.",
    ]
    text = " ".join(sentence for sentence in sentences if sentence)
    return text, [full for short, full in _REFERENCES.items() if short in text]


def calibration_words(centiloid: Row) -> str:
    return {
        True: "this equation was calibrated for this method",
        False: "this equation is not calibrated for this method",
        None: "petnorm has not checked that this equation is calibrated for this method",
    }[centiloid["calibrated"]]


def _spoken(region: str) -> str:
    return region.replace("_", " ")
