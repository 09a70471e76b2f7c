"""From a text file's bytes, in any encoding that Excel saves, to UTF-8."""

from mmap import mmap

import chardet

from pmlik.errors import InputError

type Bytes = bytes | mmap

_UTF8 = ("ascii", "utf-8", "utf-8-sig")
# Given more encodings to choose from, chardet takes a table's few accents for Polish, Russian or Chinese.
_ENCODINGS = (*_UTF8, "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_EXAMINED_BYTES = 2**22  # chardet would take as long over a whole file as pandas does


def as_utf8(data: Bytes) -> Bytes:
    """The very same object if it is UTF-8 already, which the parser then checks."""
    found = chardet.detect(data[:_EXAMINED_BYTES], max_bytes=_EXAMINED_BYTES, include_encodings=_ENCODINGS)
    if (encoding := found["encoding"]) is None:
        raise InputError("The file is not text, Excel, Parquet, Feather, Stata, SPSS or SAS. Export it as CSV UTF-8.")
    return data if encoding.lower() in _UTF8 else decoded(data, encoding).encode()


def decoded(data: Bytes, encoding: str) -> str:
    try:
        return str(data, encoding)
    except UnicodeDecodeError as error:
        line = len(str(data[: error.start + 1], encoding, "replace").encode().splitlines())
        raise InputError(f"Line {line} is not {encoding.upper()} text. Save the file as CSV UTF-8.") from None
