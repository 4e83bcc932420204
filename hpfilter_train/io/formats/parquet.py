"""Parquet, with its column types and metadata."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from hpfilter_train.io.options import ReadOptions
from hpfilter_train.io.tables.sheet import Sheet, as_text, require_rows

SUFFIXES = (".parquet", ".pq")


def read(path: Path, options: ReadOptions, notes: list[str]) -> Sheet:
    with pyarrow.parquet.ParquetFile(path) as file:
        table = file.read()
    frame = table.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    require_rows(frame, path)
    return Sheet(frame, np.arange(1, len(frame) + 1), extra={"parquet": table.schema})


def write(sheet: Sheet, path: Path) -> None:
    def convert(column: pd.Series) -> pa.Array:
        try:
            return pa.array(column, from_pandas=True)
        except pa.ArrowException:
            # A worksheet's column may mix numbers and text.
            return as_text(column)

    table = pa.table({str(name): convert(column) for name, column in sheet.frame.items()})
    if (schema := sheet.extra.get("parquet")) is not None:
        metadata = dict(schema.metadata or {})
        if b"pandas" in metadata:
            # pandas restores its index and types from this, so it must not describe a column that has changed.
            described = json.loads(metadata[b"pandas"])
            same = {
                field.name
                for field in table.schema
                if field.name in schema.names and field.type == schema.field(field.name).type
            }
            described["columns"] = [entry for entry in described["columns"] if entry["field_name"] in same]
            described["index_columns"] = [
                entry for entry in described["index_columns"] if isinstance(entry, dict) or entry in same
            ]
            metadata[b"pandas"] = json.dumps(described)
        table = table.replace_schema_metadata(metadata)
    pyarrow.parquet.write_table(table, path)
