"""Several files as one table."""

from pathlib import Path

import numpy as np
import pandas as pd

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import folded, shorten
from hpfilter_train.io.tables.sheet import Sheet


def joined(sheets: list[Sheet], paths: list[Path]) -> Sheet:
    names = {folded(name): name for name in sheets[0].frame.columns}
    for sheet, path in zip(sheets, paths, strict=True):
        if sheet.rejected is not None:
            raise InputError(f"{path} numbers its own series, so it cannot be joined with others. Give one file.")
        if different := names.keys() ^ set(map(folded, sheet.frame.columns)):
            raise InputError(
                f"{path} and {paths[0]} differ in the columns {shorten(sorted(different))}. Fill them apart."
            )
    frames = [sheet.frame.rename(columns=lambda name: names[folded(name)]) for sheet in sheets]
    labels = [path.name for path in paths]
    if len(set(labels)) < len(paths):
        labels = list(map(str, paths))
    files = np.repeat(np.array(labels, object), [len(frame) for frame in frames])
    rows = np.concatenate([sheet.rows for sheet in sheets])
    return Sheet(pd.concat(frames, ignore_index=True), rows, files, sheets[0].delimiter)
