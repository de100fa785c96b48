"""A user's regions: a mask, a label image, or a 4D stack of probability maps."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from petnorm_workflows.errors import PetnormError
from petnorm_workflows.io.images import ImageFile, naming
from petnorm_workflows.io.names import without_extension
from petnorm_workflows.io.orientation import orientation_doubt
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
    if doubt := orientation_doubt(file.image):
        raise PetnormError(f"it cannot be placed: {doubt}. Save it as NIfTI with an sform")
    if file.frame_count > 1:
        scale = _full_scale(max(float(_clean(frame).max()) for frame in file.frames()))
        maps = (Volume(_clean(frame) / scale, file.grid) for frame in file.frames())
        return file.frame_count, enumerate(maps, 1)
    data = _clean(file.frame(0))
    labels = np.round(data)
    is_whole = np.abs(data - labels).max() <= 0.01
    if not is_whole and data.max() > 1.001:
        raise PetnormError("it holds neither whole-number labels nor probabilities up to 1")
    present = np.unique(labels[labels > 0])
    if not is_whole or (len(present) >= 10 and _is_graded(labels)):
        return 1, iter([(1, Volume(data / _full_scale(float(data.max())), file.grid))])
    return len(present), ((int(label), Volume(labels == label, file.grid)) for label in present)


def _full_scale(highest: float) -> float:
    """Probabilities may be stored up to 1, 100 or 255."""
    return next((full for full in (1, 100, 255) if highest <= 1.001 * full), highest)


def _is_graded(values: np.ndarray) -> bool:
    """A label is mostly its neighbour's too. A probability is that only on its plateau."""
    here, beside = values[1:], values[:-1]
    within = (here > 0) & (beside > 0) & (here < values.max())
    return bool((here != beside)[within].sum() > 0.5 * within.sum())


def _clean(volume: Volume) -> np.ndarray:
    return np.maximum(np.nan_to_num(volume.data, nan=0, posinf=0), 0)
