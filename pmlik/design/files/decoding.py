"""From a text file's bytes, in any encoding that Excel saves, to UTF-8."""

import codecs
from mmap import mmap

import chardet

from pmlik.errors import InputError

type Bytes = bytes | mmap

# Given every encoding to choose from, chardet takes a table's few accents for Polish, Hebrew or Chinese.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SAMPLE = 2**16
NOT_A_TABLE = "The file is not text, Excel, Parquet, Feather, Stata, SPSS or SAS. Export it as CSV UTF-8."


def as_utf8(data: Bytes) -> Bytes:
    """The very same object if it is UTF-8 already, which the parser then checks."""
    encoding = chardet.detect(_telling_part(data), include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(NOT_A_TABLE)
    return data if codecs.lookup(encoding).name.startswith("utf-8") else decoded(data, encoding).encode()


def _telling_part(data: Bytes) -> bytes:
    """The file's first accent may be far from its start."""
    parts = (data[start : start + _SAMPLE] for start in range(0, len(data), _SAMPLE))
    start = _SAMPLE * next((at for at, part in enumerate(parts) if not part.isascii()), 0)
    return data[start : start + 2 * _SAMPLE]


def decoded(data: Bytes, encoding: str) -> str:
    try:
        return str(data, encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise InputError(f"Line {line} is not {encoding.upper()} text. Save the file as CSV UTF-8.") from None
