"""Taking a data file out of gzip, bzip2, xz, Zstandard, zip and tar."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from pmlik import limits
from pmlik.design.files.decoding import Bytes
from pmlik.errors import InputError, listing

_LAYERS = 3  # as in a .tar.gz that holds a .csv.gz
_BLOCK = 2**24
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}  # of Excel and of OpenDocument, whose files are zips too
# zipfile raises RuntimeError for a password or an unknown method.
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


def unpacked(data: Bytes) -> Bytes:
    """The one file inside, or `data` itself if it is not packed."""
    for _ in range(_LAYERS):
        opener = next((opener for signature, opener in _OPENERS.items() if re.match(signature, data)), None)
        try:
            if opener is None or (stream := opener(io.BytesIO(data))) is None:
                break
            data = _contents(stream)
        except _DAMAGE as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(
                f"Cannot read the workbook or archive ({cause}). Save it again, with no password."
            ) from None
    return data


def _contents(stream: Any) -> bytes:
    contents = io.BytesIO()
    with stream:
        while block := stream.read(_BLOCK):
            contents.write(block)
            limits.require(contents.tell(), limits.UNPACKED_BYTES, "or more bytes, unpacked,", "Unpack it first.")
    return contents.getvalue()


def _only_file(names: Iterable[str]) -> str:
    """Hidden files do not count, as macOS adds its own to an archive."""
    files = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if len(files) != 1:
        raise InputError(f"The archive holds {listing(files) or 'no file'}. Give one data file.")
    return files[0]


def _in_zip(file: io.BytesIO) -> Any:
    archive = zipfile.ZipFile(file)
    if _WORKBOOK_PARTS.intersection(archive.namelist()):
        return None
    return archive.open(_only_file(member.filename for member in archive.infolist() if not member.is_dir()))


def _in_tar(file: io.BytesIO) -> Any:
    archive = tarfile.TarFile(fileobj=file)
    return archive.extractfile(_only_file(member.name for member in archive if member.isfile()))


_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    rb"PK(?:\x03\x04|\x05\x06)": _in_zip,
    rb"(?s).{257}ustar(?:\x0000|  \x00)": _in_tar,
}
