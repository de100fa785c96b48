"""Our interfaces and graphs inside other people's pipelines."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import read_json, read_tsv
from nipype import MapNode, Workflow

from petnorm_workflows import interfaces, normalize
from petnorm_workflows.interfaces.exchange import FORMATS
from petnorm_workflows.interfaces.stages import INTERFACE_OF
from petnorm_workflows.pipeline import stages
from petnorm_workflows.workflows import init_petnorm_wf, init_template_wf


def outputs_of(graph):
    found = {}
    for node in graph.nodes:
        found |= node.result.outputs.get_traitsfree()
    return found


def test_every_stage_has_a_documented_interface_that_pickles():
    assert set(INTERFACE_OF) == {s for s in vars(stages).values() if isinstance(s, stages.Stage)}
    for interface in INTERFACE_OF.values():
        assert getattr(interfaces, interface.__name__).__doc__
        assert pickle.loads(pickle.dumps(interface(num_threads=3))).inputs.num_threads == 3
        described = interface.input_spec().traits(transient=None)
        assert all(trait.desc for trait in described.values())


def test_importing_changes_no_setting_of_nipype():
    script = (
        "import copy, nipype\n"
        "before = copy.deepcopy(nipype.config._sections)\n"
        "import petnorm_workflows.workflows as w, petnorm_workflows.workflows.group\n"
        "w.init_petnorm_wf()\n"
        "assert before == nipype.config._sections\n"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_graph_equals_the_direct_route_and_notices_a_changed_sidecar(amyloid_file, tmp_path):
    workflow = init_petnorm_wf(omp_nthreads=2, report=False)
    workflow.base_dir = str(tmp_path)
    scan = Path(shutil.copy(amyloid_file, tmp_path))
    workflow.inputs.inputnode.pet_file = str(scan)
    found, direct = outputs_of(workflow.run()), normalize(scan)
    assert np.array_equal(nib.load(found["image_file"]).dataobj, direct.image.dataobj)
    suvr = float(read_tsv(Path(found["suvr_file"]))[0]["suvr"])
    assert suvr == pytest.approx(direct.suvr(), rel=1e-5)

    fitted = tmp_path / "petnorm_wf" / "refine" / "refine_fit.npz"
    stamp = fitted.stat().st_mtime_ns
    scan.with_name("trc-AV45_pet.json").write_text('{"TracerName": "PiB"}')
    assert read_tsv(Path(outputs_of(workflow.run())["suvr_file"]))[0]["tracer"] == "PiB"
    assert fitted.stat().st_mtime_ns == stamp


def test_an_interface_in_a_map_node(amyloid_file, tmp_path):
    image = nib.load(amyloid_file)
    moved = image.affine.copy()
    moved[0, 3] += 100
    nib.Nifti1Image(image.dataobj, moved).to_filename(tmp_path / "moved.nii")
    node = MapNode(
        interfaces.Position(), iterfield=["pet_file"], name="position", base_dir=str(tmp_path)
    )
    node.inputs.pet_file = [str(amyloid_file), str(tmp_path / "moved.nii")]
    first, second = (
        FORMATS["fit"].read(Path(path)).position for path in node.run().outputs.fit_file
    )
    assert (second - first)[:3, 3] == pytest.approx([100, 0, 0], abs=0.05)


def test_a_template_built_by_its_graph_serves_the_template_graph(
    amyloid_file, amyloid_result, tmp_path
):
    amyloid_result.image.to_filename(tmp_path / "normalized.nii")
    build = init_template_wf(kind="mean")
    build.inputs.inputnode.sources = [str(tmp_path / "normalized.nii")]
    outer = Workflow("outer", base_dir=str(tmp_path))
    outer.add_nodes([build])
    built = outputs_of(outer.run())
    assert read_json(Path(built["sidecar_file"]))["SmoothingFWHM"] == 8

    options = {
        "method": "template",
        "template_files": [built["template_file"]],
        "window": (50, 60),
        "output_spaces": ["pet"],
    }
    workflow = init_petnorm_wf(**options)
    workflow.base_dir, workflow.inputs.inputnode.pet_file = str(tmp_path), str(amyloid_file)
    suvr = float(read_tsv(Path(outputs_of(workflow.run())["suvr_file"]))[0]["suvr"])
    assert suvr == pytest.approx(normalize(amyloid_file, **options).suvr(), rel=1e-5)
    assert suvr == pytest.approx(amyloid_result.suvr(), rel=0.02)
