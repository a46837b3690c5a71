"""Writing a file whole or not at all: to a draft beside it, which then takes its place."""

import errno
import os
import secrets
import shutil
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import psutil

from forestry.errors import ForestryError

_OWNER_ONLY = 0o600
_AS_UMASK_ALLOWS = 0o666


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """A file to write to. A file that is already at `path` stays whole until the end, and keeps its permissions."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ForestryError(f"path must be a file's name, not {path!r:.80}.")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
            with open(path, "wb") as file:
                yield file
        else:
            yield from _through_draft(Path(os.path.realpath(path)))
    except OSError as error:
        raise ForestryError(f"Cannot write {path}: {error.strerror or error}.") from None


def _through_draft(path: Path) -> Iterator[BinaryIO]:
    exists = path.exists()
    if exists and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "it is write-protected")
    prefix = f".forestry-draft-{zlib.crc32(os.fsencode(path.name)):08x}"  # short, however long the name is
    _remove_abandoned_drafts(path.parent, prefix)
    draft = path.with_name(f"{prefix}-{os.getpid()}-{secrets.token_hex(4)}")
    mode = _OWNER_ONLY if exists else _AS_UMASK_ALLOWS
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if exists:
                _copy_permissions(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(path: Path, draft: Path) -> None:
    wanted = path.stat()
    with suppress(PermissionError):  # only a member may give a file to a group, and only root to another user
        if draft.stat().st_gid != wanted.st_gid:
            shutil.chown(draft, group=wanted.st_gid)
        if draft.stat().st_uid != wanted.st_uid:
            shutil.chown(draft, user=wanted.st_uid)
    with suppress(PermissionError):  # some network drives have no modes
        if draft.stat().st_gid == wanted.st_gid:
            shutil.copystat(path, draft)  # with any access control list
        else:
            draft.chmod(stat.S_IMODE(wanted.st_mode) & ~stat.S_IRWXG)


def _remove_abandoned_drafts(folder: Path, prefix: str) -> None:
    """A killed process cannot remove its draft, so the next one to write that file does."""
    for draft in folder.glob(f"{prefix}-*-*"):
        with suppress(OSError, ValueError, psutil.AccessDenied):  # it has gone, or is not ours
            if _is_abandoned(draft):
                draft.unlink()


def _is_abandoned(draft: Path) -> bool:
    process_id = int(draft.name.split("-")[-2])
    try:
        return bool(psutil.Process(process_id).create_time() > draft.stat().st_ctime)  # its number was used again
    except psutil.NoSuchProcess:
        return True
