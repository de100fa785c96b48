from petnorm_workflows import normalize

result = normalize("bids_examples/sub-01/pet/sub-01_trc-florbetapir_pet.nii.gz")
print(result.qc["status"], result.centiloid, result.suvr("precuneus"))
result.image.to_filename("normalized.nii.gz")
