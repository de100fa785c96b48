"""One interface alone: where is the head?"""

from pathlib import Path

from petnorm_workflows.interfaces import Position
from petnorm_workflows.interfaces.exchange import FORMATS

found = Position(pet_file="bids_examples/sub-03/pet/sub-03_trc-flortaucipir_pet.nii.gz").run()
fit = FORMATS["fit"].read(Path(found.outputs.fit_file))
print("The anterior commissure is at", fit.standard_to_scan.affine[:3, 3].round(), "mm")
