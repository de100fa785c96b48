"""petnorm's graph between Nipype's own nodes."""

from pathlib import Path

from nipype import DataSink, Node, SelectFiles, Workflow

from petnorm_workflows.workflows import init_petnorm_wf

scans = {"pet": "sub-{subject}/pet/*_pet.nii.gz"}
select = Node(SelectFiles(scans, base_directory=Path("bids_examples").resolve()), name="select")
select.iterables = "subject", ["01", "03"]
petnorm = init_petnorm_wf(report=False)
sink = Node(DataSink(base_directory=str(Path("sink").resolve())), name="sink")

study = Workflow("study", base_dir="work")
study.connect(select, "pet", petnorm, "inputnode.pet_file")
study.connect(petnorm, "outputnode.suvr_file", sink, "tables")
study.config["execution"]["poll_sleep_duration"] = 0.1

if __name__ == "__main__":
    study.run("MultiProc", {"n_procs": 2})
