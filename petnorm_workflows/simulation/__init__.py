"""Seeded, simulated brain scans with known deformations, made from the packaged atlas.

They share their anatomy with the atlas, so they test the software and flatter its accuracy.
"""

from petnorm_workflows.simulation.heads import Head, Scanner, pose, random_displacement, random_pose
from petnorm_workflows.simulation.uptake import amyloid, dopamine, fdg, t1_weighted, tau

__all__ = [
    "Head",
    "Scanner",
    "amyloid",
    "dopamine",
    "fdg",
    "pose",
    "random_displacement",
    "random_pose",
    "t1_weighted",
    "tau",
]
