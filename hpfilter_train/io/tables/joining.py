"""Several files as one table."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import folded, shorten
from hpfilter_train.io.tables.sheet import Archive, Sheet


def joined(sheets: list[Sheet], paths: list[Path]) -> Sheet:
    """The rows of all, under the first one's column names and with its metadata."""
    first = sheets[0]
    names = {folded(name): name for name in first.frame.columns}
    frames = []
    for sheet, path in zip(sheets, paths, strict=True):
        if isinstance(sheet.origin, Archive):
            raise InputError(f"{path} numbers its own series, so it cannot be joined with others. Give one file.")
        if different := names.keys() ^ set(map(folded, sheet.frame.columns)):
            raise InputError(
                f"{path} and {paths[0]} differ in the columns {shorten(sorted(different))}. Fill them apart."
            )
        # MM and mm are two columns, so a name that the first file has stays as it is.
        respelled = {name: names[folded(name)] for name in sheet.frame.columns if name not in first.frame.columns}
        frames.append(sheet.frame.rename(columns=respelled))
    labels = [path.name for path in paths]
    if len(set(labels)) < len(paths):
        labels = list(map(str, paths))
    return replace(
        first,
        frame=pd.concat(frames, ignore_index=True),
        formulas={
            name: np.concatenate([sheet.formulas.get(name, np.zeros(len(sheet.rows), bool)) for sheet in sheets])
            for name in {name for sheet in sheets for name in sheet.formulas}
        },
        rows=np.concatenate([sheet.rows for sheet in sheets]),
        files=np.repeat(np.array(labels, object), [len(frame) for frame in frames]),
    )
