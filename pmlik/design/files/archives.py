"""Taking a data file out of gzip, bzip2, xz, Zstandard and zip."""

import io
import re
import zipfile
from collections.abc import Callable
from compression import bz2, gzip, lzma, zlib, zstd
from pathlib import PurePosixPath
from typing import Any

from pmlik import limits
from pmlik.design.files.decoding import Bytes
from pmlik.errors import InputError, listing

_BLOCK = 2**24
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}  # of Excel and of OpenDocument, whose files are zips too
# zipfile raises RuntimeError for a password or an unknown method.
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


def unpacked(data: Bytes) -> Bytes:
    """The one file inside, or `data` itself if it is not packed."""
    opener = next((opener for signature, opener in _OPENERS.items() if re.match(signature, data)), None)
    contents = io.BytesIO()
    try:
        if opener is None or (stream := opener(io.BytesIO(data))) is None:
            return data
        while contents.write(stream.read(_BLOCK)):
            limits.require(contents.tell(), limits.UNPACKED_BYTES, "or more bytes, unpacked,", "Unpack it first.")
    except _DAMAGE as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"Cannot read the workbook or archive ({cause}). Save it again, with no password.") from None
    return contents.getvalue()


def _in_zip(file: io.BytesIO) -> Any:
    """Hidden files do not count, as macOS adds its own to an archive."""
    archive = zipfile.ZipFile(file)
    if _WORKBOOK_PARTS.intersection(archive.namelist()):
        return None
    files = [name for name in archive.namelist() if not (name.endswith("/") or PurePosixPath(name).name[:1] == ".")]
    if len(files) != 1:
        raise InputError(f"The archive holds {listing(files) or 'no file'}. Give one data file.")
    return archive.open(files[0])


_OPENERS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
    rb"PK(?:\x03\x04|\x05\x06)": _in_zip,
}
