"""`load`."""

import io
import os
import zipfile
import zlib
from pathlib import Path

import polars as pl

from forestry import options
from forestry.api.forest import Forest
from forestry.api.predictor import Savable
from forestry.api.rowless import RowlessModel
from forestry.api.rulefit import RuleFit
from forestry.api.selection import Selection
from forestry.api.tree import Tree
from forestry.errors import ForestryError
from forestry.runtime.forks import is_forked
from forestry.saving import schema
from forestry.saving.archive import Document, read_archive

_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile)


@options.known_options
def load(path: str | os.PathLike, *, threads: int | None = None) -> Forest | RuleFit | Tree | Selection | RowlessModel:
    """A model that `save` wrote. No code from the file is run.

    Args:
        path: The file's name.
        threads: By default, the cores that the process may use.

    Returns:
        The model, of the kind that was saved.

    Example:
        >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
        >>> forest.save("heart.forestry")
        >>> again = forestry.load("heart.forestry")
    """
    threads = options.threads_option(threads)
    try:
        return _restore(read_archive(Path(path)), threads)
    except ForestryError:
        raise
    except OSError as error:
        raise ForestryError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (*_DAMAGE, pl.exceptions.PolarsError) as error:
        raise ForestryError(f"{path} is not a forestry model, or is damaged: {error}. Save the model again.") from None


def unpickle(kind: type[Savable], content: bytes, threads: int) -> Savable:
    """Pickles name this function, so it must keep its name and its module."""
    if is_forked():  # an error here would hang a pool, so each call is left to refuse
        return kind.__new__(kind)
    return _restore(read_archive(io.BytesIO(content)), threads)


def _restore(document: Document, threads: int) -> Forest | RuleFit | Tree | Selection | RowlessModel:
    match document["kind"]:
        case "forest":
            return Forest(schema.read_forest(document, threads))
        case "rules":
            return RuleFit(schema.read_rulefit(document, threads))
        case "tree":
            return Tree(schema.read_tree(document, threads))
        case "selection":
            return Selection(schema.read_selection(document, threads))
    return RowlessModel(schema.read_predictor(document), document["table"], threads)
