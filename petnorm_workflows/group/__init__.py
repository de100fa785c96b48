"""The group level: each part is a function from a cohort to a section of the report."""
