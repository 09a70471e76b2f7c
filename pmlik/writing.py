"""Writing a file so that a failure leaves the old one whole, and success leaves it as private as it was."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pmlik.errors import InputError

_ANYONE_WRITES = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


@contextmanager
def _as_input_error(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def writable_target(path: str | os.PathLike[str]) -> Path:
    """The file that a path leads to, through any links. Raises `InputError` if it may not be replaced."""
    target = Path(os.path.realpath(path))
    with _as_input_error(path):
        obstacle = _obstacle(target) if target.parent.is_dir() else f"there is no folder {_folder(path)}"
    if obstacle:
        raise InputError(f"Cannot write {path}: {obstacle}.")
    return target


def _folder(path: str | os.PathLike[str]) -> Path:
    """As the user wrote it, or as their link does."""
    return (Path(path).readlink() if Path(path).is_symlink() else Path(path)).parent


def _obstacle(target: Path) -> str | None:
    """A rename would replace a device or a read-only file without complaint."""
    if not os.access(target.parent, os.W_OK):
        return "permission denied"
    if not os.path.lexists(target):
        return None
    mode = target.stat().st_mode
    if not stat.S_ISREG(mode):
        return "it is a folder or a device, not a file"
    is_writable = mode & _ANYONE_WRITES and os.access(target, os.W_OK)  # the second is always true for root
    return None if is_writable else "permission denied, as it is read-only"


def _copy_permissions(old: Path, new: Path) -> None:
    """A mode says what the owner and the group may do, so they go with it, as far as the system lets them."""
    was = old.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, was.st_gid), (was.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    shutil.copymode(old, new)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A draft to write, in a private folder, which takes the path's place if the block ends without an error."""
    target = writable_target(path)
    with _as_input_error(path), tempfile.TemporaryDirectory(dir=target.parent, prefix=".pmlik-") as scratch:
        draft = Path(scratch, "draft")
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            _copy_permissions(target, draft)
        draft.replace(target)
