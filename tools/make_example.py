"""Write a PET-BIDS dataset of simulated scans. With no options, that is bids_examples/.

usage: python tools/make_example.py FOLDER [--cohort N]

--cohort writes N patients and N controls instead: FDG scans with a planted deficit, and T1s.
"""

import argparse
from pathlib import Path

from petnorm_workflows import simulation
from petnorm_workflows.compute import threads
from petnorm_workflows.simulation.dataset import SimulatedDataset, write_cohort


def write_example(root: Path) -> None:
    dataset = SimulatedDataset(root)
    healthy = dataset.add_subject("01", simulation.Head(1), group="control", age=68, sex="F")
    healthy.add_pet("florbetapir", simulation.amyloid(0.0), start_min=50)
    healthy.add_t1()
    patient = dataset.add_subject("02", simulation.Head(2, 0.4), group="patient", age=74, sex="M")
    patient.add_pet("florbetapir", simulation.amyloid(1.0), start_min=50, frames=4)
    patient.add_pet("FDG", simulation.fdg(0.25), start_min=30)
    patient.add_t1()
    third = dataset.add_subject("03", simulation.Head(3, 0.2), group="patient", age=71, sex="F")
    third.add_pet("flortaucipir", simulation.tau(0.8), start_min=80)
    dataset.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cohort", type=int)
    arguments = parser.parse_args()
    with threads(2):
        if arguments.cohort:
            write_cohort(arguments.folder, arguments.cohort)
        else:
            write_example(arguments.folder)
