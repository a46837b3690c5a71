"""Text that only looks like categories: misread numbers and dates, and one label typed two ways."""

import re
from collections.abc import Iterable
from string import ascii_lowercase

import polars as pl

from forestry.errors import ForestryError, listing

_DIGITS = r"[-+−(]?[$€£]?\s*[-+−]?(\d[\d.,'’_\s]*|[.,]\d+|inf|infinity)(e[-+]?\d+)?\s*[%$€£)]?"
_DATE = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d\d?[- ]?[a-z]{3,9}\.?[- ,]*\d{4}"
    r"|\d\d?-[a-z]{3}-\d\d"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4})([ t]\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?|(19|20)\d\d-(0\d|1[012])"
)
_BLANK = r"|na|n/a|n\.a\.|nan|null|<na>|#n/a|#[a-z/0]+[!?]|[-–—.?*]+|\\n"
_TRAITS = {
    "number": _DIGITS,
    "fraction": r"[-+]?\d*[.,]\d+",
    "bound": rf"[<>≤≥~]=?\s*{_DIGITS}",
    "measure": r"[-+]?[\d.,]+ ?(k?g|[mμn]g|[ckm]?m|[md]?l|lbs?|mmhg|°[cf]|years?|yrs?|months?|days?|[a-zμ]+/[a-z0-9]+)",
    "date": _DATE,
    "titre": r"[<>≤≥]?=? ?1 ?: ?[1-9]\d*",
    "blank": _BLANK,
    "excuse": r"none|missing|unknown|nd|n\.d\.|nil|<?lo[dq]|bdl",
}
_MOSTLY = 0.8
_FEW_DOSES = 8  # "10 mg" and "20 mg" are groups; more values than this are measurements

# In Mendel's notation a letter's case tells the alleles apart: AA, Aa and aa; A/a; AaBb.
_GENOTYPE = (
    "(" + "|".join(f"[{letter}{letter.upper()}][/|]?[{letter}{letter.upper()}]" for letter in ascii_lowercase) + ")+"
)

# Colour codes, HTML and Markdown emphasis, and characters that do not show.
_MARKUP = r"&nbsp;|\x1b\[[\d;]*m|</?(b|i|u|em|strong|span|p|br)( [^<>]*)?/?>|[\p{Cc}\p{Cf}&&\S]"
_EMPHASIS = r"^\*\*(.*\w.*)\*\*$"

# A few plain words need no closer look, which would take longer than a small fit.
_FEW_LABELS = 2_000
_PLAIN = re.compile(r"(?!.*(  |<[a-z/]))[a-z0-9<>(][a-z0-9 _./+()',:<>=%-]*(?<! )")
_SUSPECT_TRAITS = "number", "measure", "date", "blank"
_SUSPECT = re.compile("|".join(_TRAITS[trait] for trait in _SUSPECT_TRAITS))

_visible = pl.col("label").str.normalize("NFKC").str.replace_all(_MARKUP, "").str.replace(_EMPHASIS, "$1")
_folded = _visible.str.strip_chars().str.replace_all(r"\s+", " ").str.to_lowercase()
_has_twin = pl.col("twin_key").is_duplicated()


def check_labels(levels: pl.DataFrame, names: list[str], declared: list[bool]) -> list[str]:
    """Refuse misread columns, and return notes on doubtful ones.

    `levels` has a row per `variable` (an index into `names`) and `label`. A `declared` column was
    made categorical by the user, so its labels are taken as meant.
    """
    if _are_plain(levels["variable"], levels["label"], declared):
        return []
    notes: list[str] = []
    whole_numbers, blanks = [], []
    for column in _doubtful_columns(levels).iter_rows(named=True):
        name, labels, twins = names[column["variable"]], column["label"], listing(column["twins"], 4)
        if declared[column["variable"]]:
            if twins and not notes:
                notes.append(f"{name!r} has levels that differ only in case, spaces or punctuation: {twins}.")
        elif column["dates"]:
            fix = "Read the file with try_parse_dates=True, or use str.to_date with their format"
            raise _refusal(name, f"holds dates as text ({listing(labels, 2)})", fix)
        elif column["numbers"] and all(label.isdecimal() for label in labels):
            whole_numbers += [name] if len(labels) > 2 else []
        elif column["numbers"]:
            raise _refusal(name, f"holds numbers as text ({listing(labels, 3)})", _number_fix(labels, column["odd"]))
        elif twins:
            fix = "Unify them with replace(), or with str.strip_chars(' .,;') and str.to_lowercase()"
            raise _refusal(name, f"has labels that differ only in case, spaces or punctuation ({twins})", fix)
        else:
            blanks.append((name, column["blanks"]))
    if whole_numbers:
        notes.append(
            f"Whole numbers stored as text are taken as unordered categories in {listing(whole_numbers)}. "
            "Cast them to pl.Int64 if they are amounts, or to pl.Categorical if not."
        )
    if blanks:
        notes.append(
            f"{listing(blanks[0][1])} counts as a level, not as missing, in {listing([name for name, _ in blanks])}. "
            "Read the file with null_values if it means missing, or cast to pl.Categorical if not."
        )
    return notes


def check_classes(name: str, labels: pl.Series) -> None:
    """Refuse a response whose missing values were read as a class."""
    if _are_plain([0] * len(labels), labels, [False]):
        return
    blanks = labels.to_frame("label").filter(_folded.str.contains(f"^({_BLANK})$"))["label"].to_list()
    if blanks and set(labels) != {"+", "-"}:
        problem = f"has {listing(blanks)} among its values, which would count as a class"
        raise _refusal(name, problem, f"Read the file with null_values={blanks!r}")


def _are_plain(variables: Iterable[int], labels: pl.Series, declared: list[bool]) -> bool:
    if len(labels) > _FEW_LABELS:
        return False
    lowered = list(zip(variables, (label.lower() for label in labels.to_list()), strict=True))
    if len({(variable, label.rstrip(".,")) for variable, label in lowered}) < len(labels):
        return False
    return all(
        _PLAIN.fullmatch(label) and (declared[variable] or not _SUSPECT.fullmatch(label)) for variable, label in lowered
    )


def _doubtful_columns(levels: pl.DataFrame) -> pl.DataFrame:
    label, folded = pl.col("label"), pl.col("folded")
    traits = levels.select(label.unique()).with_columns(
        folded=_folded,
        twin_key=_folded.str.replace(r"(\p{L})[.,;]+$", "$1"),
        genotype=label.str.contains(f"^{_GENOTYPE}$"),
    )
    traits = traits.with_columns(**{trait: folded.str.contains(f"^({pattern})$") for trait, pattern in _TRAITS.items()})
    if not traits.select(pl.any_horizontal(*_SUSPECT_TRAITS, _has_twin).any()).item():
        return pl.DataFrame()
    count = {trait: pl.col(trait).sum() for trait in _TRAITS}
    filled = (pl.len() - count["blank"] - count["excuse"]).clip(lower_bound=1)
    # Only a heterozygote shows that case is meant: CC beside cc and CT is a slip.
    is_mixed = (label != folded) & (label != label.str.to_uppercase())
    is_genotype = pl.col("genotype") | pl.col("blank") | pl.col("excuse")
    are_genotypes = is_genotype.all() & (pl.col("genotype") & is_mixed).any()
    columns = (
        levels.join(traits, on="label").sort("variable", "folded", "label").group_by("variable", maintain_order=True)
    )
    return columns.agg(
        label,
        dates=(count["date"] >= _MOSTLY * filled) & (count["titre"] < count["date"]),
        numbers=((count["number"] > 0) & (count["number"] + count["bound"] >= _MOSTLY * filled))
        | ((count["fraction"] > 2) & (2 * count["number"] >= filled))
        | ((count["measure"] > _FEW_DOSES) & (count["measure"] + count["number"] >= _MOSTLY * filled)),
        odd=label.filter(~pl.col("number") & ~pl.col("measure")),
        twins=label.filter(_has_twin & ~are_genotypes),
        blanks=label.filter(pl.col("blank") & (label != "-")),
    ).filter(pl.col("dates") | pl.col("numbers") | (pl.col("twins").list.len() + pl.col("blanks").list.len() > 0))


def _number_fix(labels: list[str], odd: list[str]) -> str:
    if odd:
        return (
            f"Read the file with null_values={odd[:5]!r} if that means missing; or else replace it with a number, "
            "or drop its row if it is a heading, a unit or a total"
        )
    if any("," in label for label in labels):
        return "Read the file with decimal_comma=True or, if commas mark thousands, remove them and cast to pl.Float64"
    return "Remove any spaces, units and separators, and cast it to pl.Float64"


def _refusal(name: str, problem: str, fix: str) -> ForestryError:
    return ForestryError(
        f"Column {name!r} {problem}. {fix}. If the labels are meant as they are, cast it to pl.Categorical."
    )
