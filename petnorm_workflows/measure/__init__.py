"""Tracers, regions, SUVR, Centiloid and quality control."""
