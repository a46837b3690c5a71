"""Nested records in a zip file. Arrays and tables are members of their own, and the JSON refers to them."""

import dataclasses
import hashlib
import io
import json
import os
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forestry.errors import ForestryError

# The format is the names and fields of the records that are saved. To change those, raise this and migrate the JSON.
FORMAT = 1
_INDEX = "model.json"


def write_archive(path: Path, record: Any) -> None:
    """A failure leaves whatever was at `path` whole."""
    members: dict[str, bytes] = {}
    members[_INDEX] = json.dumps({"forestry_format": FORMAT, "model": _flatten(record, members)}).encode()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with open(draft := Path(folder, "draft"), "wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name, content in members.items():
                    archive.writestr(name, content)
                archive.comment = _digest(members)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def read_archive(path: Path, records: Mapping[str, type]) -> Any:
    """Only `records` are ever constructed."""
    with zipfile.ZipFile(path) as archive:
        members, digest = {name: archive.read(name) for name in archive.namelist()}, archive.comment
    index = json.loads(members[_INDEX])
    if index["forestry_format"] > FORMAT:
        raise ForestryError(f"{path} has format {index['forestry_format']}, from a newer forestry. Upgrade to load it.")
    if digest != _digest(members):
        raise ValueError("its checksum does not match")
    return _rebuild(index["model"], members, records)


def _compressed(content: bytes) -> bytes:
    """Several times as fast as the zip file's own compression."""
    import pyarrow

    return pyarrow.compress(content, "zstd", asbytes=True)


def expanded(member: bytes) -> io.BytesIO:
    import pyarrow

    return io.BytesIO(pyarrow.input_stream(pyarrow.py_buffer(member), compression="zstd").read())


def _digest(members: dict[str, bytes]) -> bytes:
    return (
        hashlib.sha256(b"".join(hashlib.sha256(members[name]).digest() for name in sorted(members)))
        .hexdigest()
        .encode()
    )


def _flatten(value: Any, members: dict[str, bytes]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | pl.DataFrame):
        buffer, kind = io.BytesIO(), "npy" if isinstance(value, np.ndarray) else "arrow"
        np.save(buffer, value, allow_pickle=False) if isinstance(value, np.ndarray) else value.write_ipc(buffer)
        members[name := f"{len(members)}.{kind}.zst"] = _compressed(buffer.getvalue())
        return {kind: name}
    if isinstance(value, pl.Series):
        return {"series": _flatten(value.to_frame(), members)}
    if isinstance(value, pl.DataType):
        return {"dtypes": _flatten([value], members)["dtypes"], "single": True}
    if isinstance(value, list) and value and isinstance(value[0], pl.DataType):
        distinct: dict[pl.DataType, int] = {}
        indexes = np.array([distinct.setdefault(dtype, len(distinct)) for dtype in value])
        samples = pl.DataFrame(schema={str(index): dtype for dtype, index in distinct.items()})
        return {"dtypes": _flatten((samples, indexes), members)}
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
        return {
            "record": type(value).__name__,
            "fields": {name: _flatten(getattr(value, name), members) for name in names},
        }
    if isinstance(value, dict):
        return {"dict": {key: _flatten(item, members) for key, item in value.items()}}
    if isinstance(value, list) and set(map(type, value)) == {str}:  # names, of which there may be very many
        return value
    items = [_flatten(item, members) for item in value]
    return items if isinstance(value, list) else {type(value).__name__: items}


def _rebuild(flat: Any, members: dict[str, bytes], records: Mapping[str, type]) -> Any:
    def rebuild(part: Any) -> Any:
        return _rebuild(part, members, records)

    match flat:
        case list():
            return [item if type(item) is str else rebuild(item) for item in flat]
        case {"npy": name}:
            return np.asarray(np.load(expanded(members[name]), allow_pickle=False), order="C")
        case {"arrow": name}:
            return pl.read_ipc(expanded(members[name]))
        case {"series": frame}:
            return rebuild(frame).to_series()
        case {"dtypes": parts}:
            samples, indexes = rebuild(parts)
            dtypes = list(map(samples.dtypes.__getitem__, indexes.tolist()))
            return dtypes[0] if "single" in flat else dtypes
        case {"record": name, "fields": fields}:
            return records[name](**{key: rebuild(item) for key, item in fields.items()})
        case {"dict": items}:
            return {key: rebuild(item) for key, item in items.items()}
        case {"tuple": items}:
            return tuple(rebuild(items))
        case {"frozenset": items}:
            return frozenset(rebuild(items))
    return flat
