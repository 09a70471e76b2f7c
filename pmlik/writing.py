"""Writing a file so that a failure leaves the old one whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pmlik.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write, which takes the path's place if the block ends without an error."""
    target = Path(os.path.realpath(path))  # write through a link, rather than over it
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".pmlik-") as scratch:
            draft = Path(scratch, "draft")
            yield draft
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
