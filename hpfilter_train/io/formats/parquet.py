"""Parquet, with its column types and metadata: one file, or a folder that is partitioned by `key=value` names."""

import json
import re
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from hpfilter_train.errors import InputError
from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.problems import require_complete, warn_of_loss
from hpfilter_train.io.tables.names import may_tell_time
from hpfilter_train.io.tables.sheet import Sheet, as_text, matches, require_rows

SUFFIXES = (".parquet", ".pq")
# What pandas notes about its index and types, as JSON.
_PANDAS = b"pandas"


def is_dataset(path: Path) -> bool:
    """Whether a folder is one table: it has the ending, or `key=value` subfolders with Parquet files in them."""
    if not path.is_dir():
        return False
    if path.name.lower().endswith(SUFFIXES):
        return True
    return any(file.name.lower().endswith(SUFFIXES) for file in path.glob("*=*/**/*"))


def read(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    keys: list[str] = []
    if path.is_dir():
        table, keys = _read_dataset(path)
    else:
        with pyarrow.parquet.ParquetFile(path) as file:
            table = file.read()
    if len(set(table.column_names)) < table.num_columns:
        raise InputError(f"{path} has columns of the same name. Give each its own.")
    described = table.schema.pandas_metadata or {}
    numpy_types = {entry.get("field_name"): str(entry.get("numpy_type")) for entry in described.get("columns", ())}
    columns = {name: _column(table[name], numpy_types.get(name, "")) for name in table.column_names}
    index_columns = set()
    for index in described.get("index_columns", ()):
        if isinstance(index, str):
            index_columns.add(index)
        # pandas stores a range only as its ends, though with a name it may be the time.
        elif index["name"] is not None and str(index["name"]) not in columns:
            steps = np.arange(index["start"], index["stop"], index["step"])
            if len(steps) == table.num_rows:
                columns[str(index["name"])] = pd.Series(steps)
                index_columns.add(str(index["name"]))
    frame = pd.DataFrame(columns)
    require_rows(frame, path)
    return Sheet(
        frame,
        np.arange(1, len(frame) + 1),
        index_columns=frozenset([*index_columns, *keys]),
        # A folder for each year or day continues the series.
        partition_columns=tuple(key for key in keys if not may_tell_time(key)),
        origin=table.schema,
    )


def _read_dataset(folder: Path) -> tuple[pa.Table, list[str]]:
    """The table, and the keys of its folders."""
    from pyarrow import dataset

    files = dataset.dataset(folder, format="parquet").files
    if not files:
        raise InputError(f"{folder} holds no Parquet file. Give a file, or a folder of them.")
    found = (re.findall(r"([^/=]+)=[^/]*/", Path(file).relative_to(folder).as_posix()) for file in files)
    keys = list(dict.fromkeys(key for own in found for key in own))
    # Arrow would read the key 007 as 7, and take the columns and their types from the first file alone.
    as_strings = pa.schema([(key, pa.string()) for key in keys])
    stored = pa.unify_schemas(list(map(pyarrow.parquet.read_schema, files)), promote_options="permissive")
    schema = pa.schema([*(field for field in stored if field.name not in keys), *as_strings], stored.metadata)
    partitioning = dataset.partitioning(as_strings, flavor="hive")
    table = dataset.dataset(folder, schema, "parquet", partitioning=partitioning).to_table()
    for key in keys:
        if matches(table[key].combine_chunks(), r"^(0|[1-9]\d{0,17})$").all():
            table = table.set_column(table.column_names.index(key), key, table[key].cast(pa.int64()))
    return table, keys


def _column(cells: pa.ChunkedArray, numpy_type: str) -> pd.Series:
    if numpy_type.startswith("period["):
        return pd.Series(pd.api.types.pandas_dtype(numpy_type).__from_arrow__(cells))
    return pd.Series(pd.arrays.ArrowExtensionArray(cells))


def write(sheet: Sheet, path: Path) -> None:
    table = pa.table({str(name): _cells(name, column) for name, column in sheet.frame.items()})
    if isinstance(sheet.origin, pa.Schema):
        table = _with_metadata(table, sheet.origin)
    pyarrow.parquet.write_table(table, path)
    # The footer is written last, and says where all else lies.
    require_complete(path, lambda written: pyarrow.parquet.read_metadata(written).num_rows == table.num_rows)


def _cells(name: Hashable, column: pd.Series) -> pa.Array | pa.ChunkedArray:
    # Arrow would turn a number among dates into a date.
    is_mixed = column.dtype == object and pd.api.types.infer_dtype(column, skipna=True) in ("mixed", "mixed-integer")
    if not is_mixed:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(column, from_pandas=True)
    warn_of_loss(f"{name!r} mixes types of cell, which a Parquet column cannot, so it is written as text.")
    return as_text(column)


def _with_metadata(table: pa.Table, old: pa.Schema) -> pa.Table:
    old_fields = {field.name: field for field in old}
    fields = []
    for field, cells in zip(table.schema, table.columns, strict=True):
        if (before := old_fields.get(field.name)) is not None:
            own = {key: value for key, value in (before.metadata or {}).items() if not key.startswith(b"ARROW:")}
            field = pa.field(field.name, field.type, before.nullable or cells.null_count > 0, own or None)
        fields.append(field)
    metadata = dict(old.metadata or {})
    if _PANDAS in metadata:
        metadata[_PANDAS] = json.dumps(_described_for_pandas(table.schema, old))
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields, metadata))


def _described_for_pandas(new: pa.Schema, old: pa.Schema) -> dict[str, Any]:
    """pandas restores its index and types from this, so it must not give a changed column its old type."""
    described = old.pandas_metadata
    new_types = {field.name: field.type for field in new}
    old_types = {field.name: field.type for field in old}
    entries = {entry["field_name"]: entry for entry in described["columns"] if entry["field_name"] in new_types}
    indexes = []
    for index in described["index_columns"]:
        if isinstance(index, dict) and str(index["name"]) in new_types.keys() - old_types.keys():
            entries[str(index["name"])] = {"name": index["name"], "field_name": str(index["name"])}
            index = str(index["name"])
        if isinstance(index, dict) or index in new_types:
            indexes.append(index)
    for name, entry in entries.items():
        is_period = str(entry.get("numpy_type")).startswith("period[")
        is_same = (
            isinstance(new_types[name], pa.BaseExtensionType) if is_period else new_types[name] == old_types.get(name)
        )
        if not is_same:
            entry.update(pandas_type="object", numpy_type="object", metadata=None)
    return described | {"columns": list(entries.values()), "index_columns": indexes}
