"""Packaged data, built by tools/build_data.py. NOTICE lists the sources."""

from pathlib import Path

FOLDER = Path(__file__).parent
