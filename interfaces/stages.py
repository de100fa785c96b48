"""One interface for each stage of each method."""

from typing import ClassVar

from petnorm_workflows.interfaces.base import StageInterface
from petnorm_workflows.pipeline import stages


class Acquire(StageInterface):
    """Read a scan, settle its tracer and minutes, and realign and average its frames."""

    stage = stages.ACQUIRE
    # It reads a sidecar that Nipype's cache cannot see. Later nodes rerun only if it has changed.
    _always_run = True


class Position(StageInterface):
    """Find the head wherever and however it lies: the affine that every method starts from."""

    stage = stages.POSITION


class SegmentCoarsely(StageInterface):
    """Unified segmentation with six tissue classes."""

    stage = stages.SEGMENT_COARSELY


class GenerateAtlas(StageInterface):
    """Merge the atlas's regions by their uptake in this scan."""

    stage = stages.GENERATE_ATLAS


class RegisterFinally(StageInterface):
    """Unified segmentation with the merged atlas."""

    stage = stages.REGISTER_FINALLY


class Refine(StageInterface):
    """Refine a deformation with a model of the scanner's blur."""

    stage = stages.REFINE


class RegisterToComponents(StageInterface):
    """Affine and polynomial registration to PC1 + w * PC2, with w fitted too."""

    stage = stages.REGISTER_TO_COMPONENTS


class RefineHindbrain(StageInterface):
    """After RegisterToComponents, a rigid refinement of cerebellum and brain stem."""

    stage = stages.REFINE_HINDBRAIN


class RegisterToTemplates(StageInterface):
    """Least-squares registration to a fitted blend of templates."""

    stage = stages.REGISTER_TO_TEMPLATES


class SegmentT1(StageInterface):
    """Unified segmentation of a T1-weighted MRI."""

    stage = stages.SEGMENT_T1


class Coregister(StageInterface):
    """Register the PET rigidly to a segmented T1, and compose that with the T1's deformation."""

    stage = stages.COREGISTER
    named_files: ClassVar = {
        "rigid_file": ("*_xfm.txt", "the ITK transform that pulls the PET to the T1"),
        "grey_file": ("*_label-GM_*.nii.gz", "the T1's grey matter"),
        "white_file": ("*_label-WM_*.nii.gz", "the T1's white matter"),
    }


class Resample(StageInterface):
    """Carry the original scan into IXI549Space, and write both displacement fields."""

    stage = stages.RESAMPLE
    named_files: ClassVar = {
        "image_file": ("*_pet.nii.gz", "the normalized image"),
        "transform_file": ("*_from-pet_*.nii.gz", "the ITK field that normalizes the scan"),
        "inverse_file": ("*_to-pet_*.nii.gz", "its inverse"),
    }


class Assess(StageInterface):
    """Quality control: pass, warn or fail, with reasons."""

    stage = stages.ASSESS


class Measure(StageInterface):
    """The SUVR table with Centiloids, the SUVR image, and a dynamic scan's curves."""

    stage = stages.MEASURE
    _always_run = True  # tables of label names and the CenTauR folder are beyond Nipype's cache
    named_files: ClassVar = {
        "suvr_file": ("*_suvr.tsv", "the SUVR table"),
        "suvr_image_file": ("*Suvr_pet.nii.gz", "the SUVR image, unless SUVRs are withheld"),
    }


class Export(StageInterface):
    """Images and transforms for further spaces, and the regions in the scan's own."""

    stage = stages.EXPORT


class Report(StageInterface):
    """The scan's self-contained HTML report."""

    stage = stages.REPORT
    named_files: ClassVar = {"report_file": ("*_report.html", "the report")}


INTERFACE_OF = {interface.stage: interface for interface in StageInterface.__subclasses__()}
