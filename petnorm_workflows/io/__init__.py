"""Scans, sidecars, atlases, transform files and output names."""
