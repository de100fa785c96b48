"""A user's regions: a mask, a label image, or a 4D stack of probability maps."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from petnorm_workflows.errors import PetnormError
from petnorm_workflows.io.images import ImageFile, naming
from petnorm_workflows.io.names import without_extension
from petnorm_workflows.io.user_tables import read_user_table
from petnorm_workflows.spatial.grid import Volume


def read_label_maps(path: Path, most: int) -> Iterator[tuple[str, Volume]]:
    """Each region's name, and its map from 0 to 1.

    A TSV file of the same name, with the columns ``index`` and ``name``, names the labels, or the
    maps counted from 1.
    """
    stem = without_extension(path.name)
    table = path.with_name(f"{stem}.tsv")
    rows = read_user_table(table, ("index", "name")) if table.exists() else []
    names = {row["index"]: row["name"] for row in rows if row["name"]}
    if len(set(names.values())) < len(names):
        raise PetnormError(f"{table} gives two regions the same name")
    with naming(path):
        count, maps = _maps(ImageFile(path))
        if not 0 < count <= most:
            raise PetnormError(f"it has {count} regions, and 1 to {most} are allowed")
        for index, one in maps:
            yield names.get(str(index), stem if count == 1 else f"{stem}_{index}"), one


def _maps(file: ImageFile) -> tuple[int, Iterator[tuple[int, Volume]]]:
    if file.frame_count > 1:
        # Probabilities may be stored up to 1, 100 or 255.
        top = max(float(_clean(frame).max()) for frame in file.frames())
        scale = next((full for full in (1, 100, 255) if top <= 1.001 * full), top)
        maps = (Volume(_clean(frame) / scale, file.grid) for frame in file.frames())
        return file.frame_count, enumerate(maps, 1)
    data = _clean(file.frame(0))
    labels = np.round(data)
    if np.abs(data - labels).max() > 0.01:
        if data.max() > 1.001:
            raise PetnormError("it holds neither whole-number labels nor probabilities up to 1")
        return 1, iter([(1, Volume(data, file.grid))])
    present = np.unique(labels[labels > 0])
    return len(present), ((int(label), Volume(labels == label, file.grid)) for label in present)


def _clean(volume: Volume) -> np.ndarray:
    return np.maximum(np.nan_to_num(volume.data, nan=0, posinf=0), 0)
