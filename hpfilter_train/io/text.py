"""Text files, plain or compressed."""

import io
from pathlib import Path

import chardet
from pandas.io.common import get_handle

from hpfilter_train.errors import InputError

COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
# Real tables pack to between a third and a twentieth.
ALWAYS_UNPACKED, MOST_PACKING = 256 << 20, 50
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def read_bytes(path: Path, limited: bool = False) -> bytes:
    """Decompressed as the name's ending says."""
    content = io.BytesIO()
    with get_handle(path, "rb", compression="infer", is_text=False) as file:
        while piece := file.handle.read(1 << 24):
            content.write(piece)
            if limited and path.suffix.lower() in COMPRESSED:
                require_unpackable(path, content.tell())
    return content.getvalue()


def require_unpackable(path: Path, unpacked: int) -> None:
    if unpacked > max(ALWAYS_UNPACKED, MOST_PACKING * path.stat().st_size):
        raise InputError(
            f"{path} unpacks to over {ALWAYS_UNPACKED >> 20} MB and {MOST_PACKING} times its size, which is the limit. "
            "If it is a real table, store it as plain .csv or as .parquet."
        )


def write_bytes(path: Path, content: bytes) -> None:
    """Compressed as the name's ending says."""
    # gzip's own default. Python's is several times slower, and saves next to nothing.
    level = {"compresslevel": 6} if path.suffix.lower() == ".gz" else {}
    with get_handle(path, "wb", compression={"method": "infer", **level}, is_text=False) as file:
        file.handle.write(content)


def read_text(path: Path, notes: list[str]) -> str:
    data = read_bytes(path, limited=True)
    # Loggers pad a file with zero bytes. They go in pairs, since a single one may be half of a UTF-16 character.
    padding = len(data) - len(data.rstrip(b"\0"))
    data = data[: len(data) - padding // 2 * 2]
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise _not_text(path, data.decode("latin-1"))
    try:
        # DOS ends a file with Ctrl-Z.
        text = data.decode(encoding).lstrip("\ufeff").rstrip("\0\x1a")
    except UnicodeDecodeError as error:
        raise _not_text(path, "") from error
    if "\0" in text:
        raise _not_text(path, text)
    if not text.isascii() and not encoding.startswith("utf-8"):
        notes.append(f"the encoding is {encoding}")
    return text


def _not_text(path: Path, text: str) -> InputError:
    before, zero, _ = text.partition("\0")
    line = before.count("\n") + 1
    found = f"a zero byte in line {line}" if zero else "bytes that are no characters"
    return InputError(
        f"{path} has {found}, so it is damaged, or is not a text file in UTF-8, UTF-16 or Windows-1252. Mend it, save "
        "it as UTF-8, or give it the ending of its real format, such as .xlsx or .csv.gz."
    )
