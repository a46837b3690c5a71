"""What labels say of themselves: which is the one to compare with, and which name an event or its absence."""

import re
from collections.abc import Callable, Sequence

import polars as pl

from forestry.data.dtypes import as_labels

_REFERENCES = {
    *("-", "absent", "alive", "benign", "censor", "censored", "censoring", "control", "controls", "ctrl", "false"),
    *("healthy", "living", "neg", "negative", "never", "no", "none", "normal", "placebo", "sham", "survived"),
    *("survivor", "unaffected", "untreated", "vehicle", "well", "wild type", "wild-type", "wildtype", "wt"),
    *("conventional", "obs", "observation", "soc", "standard", "standard care", "standard of care", "usual care"),
}
_NEGATED = re.compile(r"(no|not|non|never|without)[ _-].*|.*[ _-]free")
_NEGATIONS = ("un{}", "non{}", "in{}", "im{}", "ir{}", "dis{}", "{}free", "{}less")
_EVENT = re.compile(
    r"(cases?|dead|deaths?|deceased|died|event|expired|fatal|progress(ed|ion)|recurre(d|nce)|relapsed?)\b.*"
)
_NO_EVENT = re.compile(r"0|false|none|no[ _-]event|alive|living|surviv(ed|or)|censor(ed|ing)?|.*[ _-]free")


def reference_first(labels: Sequence[str]) -> list[str]:
    """Labels that have no order of their own: references, negations, the rest and then events, each by the alphabet."""
    by_alphabet = sorted(labels, key=lambda label: (_folded(label), label))
    return sorted(by_alphabet, key=reference_rank(labels))


def compared_levels(column: pl.Series) -> list[str]:
    """The labels that have several rows, with the reference first.

    That is an Enum's first level; a label such as placebo; or else the first of two, or the commonest.
    """
    sizes = dict(
        as_labels(column.sort()).drop_nulls().to_frame("label").group_by("label", maintain_order=True).len().rows()
    )
    labels = [label for label, size in sizes.items() if size > 1]
    if isinstance(column.dtype, pl.Enum) or not labels:
        return labels
    if len(labels) == 2 and column.dtype in (pl.String, pl.Categorical):  # as its tests are
        return reference_first(labels)
    commonest_first = sorted(labels, key=lambda label: -sizes[label])
    reference = min(commonest_first, key=reference_rank(labels))
    return sorted(labels, key=lambda label: label != reference)


def reference_rank(labels: Sequence[str]) -> Callable[[str], tuple[bool, ...]]:
    """A sort key for these labels, which ties those that say nothing."""
    words = [_folded(label) for label in labels]
    negations = {form.format(word) for word in words for form in _NEGATIONS}
    negations |= {word.removesuffix("+") + "-" for word in words}  # HER2- beside HER2+

    def rank(label: str) -> tuple[bool, ...]:
        word = _folded(label)
        is_negation = word in negations or _NEGATED.fullmatch(word)
        return word not in _REFERENCES, not is_negation, names_event(label)

    return rank


def names_event(label: str) -> bool:
    return bool(_EVENT.fullmatch(_folded(label))) and not names_censoring(label)


def names_censoring(label: str) -> bool:
    """Narrower than being a reference: "non-cardiac death" and "benign" may well be causes."""
    return bool(_NO_EVENT.fullmatch(_folded(label)))


def _folded(label: str) -> str:
    return label.strip().casefold()
