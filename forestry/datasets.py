"""The example data sets."""

from importlib.resources import files

import polars as pl

from forestry.errors import ForestryError, suggestion
from forestry.runtime.forks import refused_after_fork


def names() -> list[str]:
    """The names that `load` accepts.

    Returns:
        A list.

    Example:
        >>> "heart" in forestry.datasets.names()
        True
    """
    paths = files("forestry_data").iterdir()
    return sorted(path.name.removesuffix(".parquet") for path in paths if path.name.endswith(".parquet"))


@refused_after_fork
def load(name: str) -> pl.DataFrame:
    """An example data set, such as "heart".

    Args:
        name: One of `names()`.

    Returns:
        A polars frame.

    Example:
        >>> forestry.datasets.load("heart").shape
        (303, 14)
    """
    if name not in names():
        raise ForestryError(f"There is no data set {name!r}.{suggestion(str(name), names())} Choose from {names()}.")
    return pl.read_parquet(files("forestry_data").joinpath(f"{name}.parquet").read_bytes())
