"""Grids, transforms, sampling and the deformation solver. All positions are RAS millimetres."""
