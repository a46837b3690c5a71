"""The one error and the one warning that forestry raises."""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

SLIP = 0.7  # the likeness of a mistyped word; another package's word for something else is often 0.6 alike


class ForestryError(ValueError):
    """A refusal. The message names the column or option, the problem and the fix."""


class ForestryWarning(UserWarning):
    """Something in the input that the user should know of, although the result stands."""


def warn(message: str) -> None:
    """Warn, pointing at the user's own line."""
    package, frame, level = str(Path(__file__).parent), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ForestryWarning, stacklevel=level)


def suggestion(name: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    by_folded = {option.strip().casefold(): option for option in known}
    nearest = difflib.get_close_matches(name.strip().casefold(), by_folded, n=1, cutoff=likeness)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def listing(items: Sequence[object], most: int = 5) -> str:
    """The first few items, quoted, and a count of the rest."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
