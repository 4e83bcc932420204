"""Reading and filling small tables."""

import io

import pandas as pd

from hpfilter_train.errors import Caller, called_by
from hpfilter_train.io.files import find_files, interpret, read_files
from hpfilter_train.io.options import ReadOptions
from tests.helpers import fill

# At order 2 this smoother continues a straight line exactly.
STRAIGHT = ("--alpha", 1)


def saved(tmp_path, content, name="in.csv"):
    path = tmp_path / name
    if isinstance(content, str):
        path.write_text(content)
    elif name.endswith(".parquet"):
        content.to_parquet(path)
    elif name.endswith(".xlsx"):
        content.to_excel(path, index=False)
    else:
        content.to_csv(path, index=False)
    return path


def table_of(path, **options):
    options = ReadOptions(**options)
    with called_by(Caller.COMMAND):
        return interpret(read_files(find_files(path), options, []), options, []).table


def filled_text(tmp_path, content, *flags, name="in.csv", output="out.csv"):
    return fill(saved(tmp_path, content, name), *STRAIGHT, *flags, output=output).read_text()


def filled_frame(tmp_path, content, *flags, name="in.csv"):
    return pd.read_csv(io.StringIO(filled_text(tmp_path, content, *flags, name=name)))
