"""A document in a zip file. Its arrays and tables are members of their own, and the JSON refers to them."""

import hashlib
import io
import json
import os
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from forestry.errors import ForestryError
from forestry.runtime.files import replacing
from forestry.saving import format_1, format_2, format_3

Document = dict[str, Any]  # JSON's values, NumPy arrays and polars frames

FORMAT = 4
_UPGRADES = {1: format_1.upgrade, 2: format_2.upgrade, 3: format_3.upgrade}  # each from its format to the next
_INDEX = "model.json"


def write_archive(path: str | os.PathLike, document: Document) -> None:
    """Write the document to a file. A failure leaves whatever was at `path` whole."""
    with replacing(path) as file:
        write_zip(file, document)


def write_zip(file: IO[bytes], document: Document) -> None:
    members: dict[str, bytes] = {}
    index = json.dumps({"forestry_format": FORMAT, "model": document}, default=partial(_set_aside, members))
    members[_INDEX] = index.encode()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        archive.comment = _digest(members)


def read_archive(path: Path | IO[bytes]) -> Document:
    """A file's document, upgraded to today's format."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
        digest = archive.comment
    if digest != _digest(members):
        raise ValueError("its checksum does not match")
    index = json.loads(members[_INDEX], object_hook=partial(_fetch, members))
    if index["forestry_format"] > FORMAT:
        raise ForestryError(f"{path} has format {index['forestry_format']}, from a newer forestry. Upgrade to load it.")
    document = index["model"]
    for older in range(index["forestry_format"], FORMAT):
        document = _UPGRADES[older](document)
    return document


def _set_aside(members: dict[str, bytes], value: np.generic | np.ndarray | pl.DataFrame) -> Any:
    """What stands in the JSON for a value that it cannot hold."""
    import pyarrow

    if isinstance(value, np.generic):
        return value.item()
    buffer = io.BytesIO()
    if isinstance(value, np.ndarray):
        kind = "npy"
        np.save(buffer, value, allow_pickle=False)
    else:
        kind = "arrow"
        # The newest layout of text keeps the bytes of rows that were filtered out.
        value.write_ipc(buffer, compat_level=pl.CompatLevel.oldest())
    name = f"{len(members)}.{kind}.zst"
    members[name] = pyarrow.compress(buffer.getvalue(), "zstd", asbytes=True)  # several times as fast as zip's own
    return {kind: name}


def _fetch(members: dict[str, bytes], entry: dict) -> Any:
    match entry:
        case {"npy": str(name)}:
            return np.asarray(np.load(expanded(members[name]), allow_pickle=False), order="C")
        case {"arrow": str(name)}:
            return pl.read_ipc(expanded(members[name]))
    return entry


def expanded(member: bytes) -> io.BytesIO:
    import pyarrow

    return io.BytesIO(pyarrow.input_stream(pyarrow.py_buffer(member), compression="zstd").read())


def _digest(members: dict[str, bytes]) -> bytes:
    digests = b"".join(hashlib.sha256(members[name]).digest() for name in sorted(members))
    return hashlib.sha256(digests).hexdigest().encode()
