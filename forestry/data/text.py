"""Text that only looks like categories: misread numbers and dates, and one label typed two ways."""

import polars as pl

from forestry.errors import ForestryError, listing, warn

_NUMBER = r"^[<>≤≥~]?=?\s*[-+−(]?[$€£]?\s*[-+−]?(\d[\d.,'’_\s]*|[.,]\d+|inf|infinity)(e[-+]?\d+)?\s*[%$€£)]?$"
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d\d?[- ][a-z]{3,9}\.?[- ,]+\d{2,4}"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4})([ t]\d\d?:\d\d.*)?$|^\d\d?:\d\d(:\d\d(\.\d+)?)?$"
)
_BLANK = r"^(|na|n/a|n\.a\.|nan|null|<na>|#n/a|#[a-z/0]+[!?]|[-–—.?*]+|\\n)$"
_BLANK_AMONG_NUMBERS = r"^(none|missing|unknown|nd|n\.d\.|nil|<?lo[dq]|bdl)$"
_MOSTLY = 0.8

_folded = pl.col("label").str.strip_chars().str.replace_all(r"\s+", " ").str.to_lowercase()


def check_labels(levels: pl.DataFrame, names: list[str], declared: list[bool]) -> list[str]:
    """Refuse misread columns, and return notes on doubtful ones.

    `levels` has a row per `variable` (an index into `names`) and `label`. A `declared` column was
    made categorical by the user, so its labels are taken as meant.
    """
    traits = (
        levels.select("label")
        .unique()
        .with_columns(folded=_folded)
        .with_columns(
            number=pl.col("folded").str.contains(_NUMBER),
            date=pl.col("folded").str.contains(_DATE),
            blank=pl.col("folded").str.contains(f"{_BLANK}|{_BLANK_AMONG_NUMBERS}"),
        )
    )
    if not (traits["number"].any() or traits["date"].any() or traits["folded"].is_duplicated().any()):
        return []
    labelled = levels.join(traits, on="label", maintain_order="left")
    enough = (_MOSTLY * (~pl.col("blank")).sum()).clip(lower_bound=1)
    doubtful = (
        labelled.group_by("variable", maintain_order=True)
        .agg(
            "label",
            dates=pl.col("date").sum() >= enough,
            numbers=(pl.col("number").sum() >= enough)
            | (
                (pl.col("number").sum() > 2)
                & (pl.col("number").sum() == pl.len() - 1)
                & pl.col("folded").str.contains(r"[.,]\d").any()
            ),
            odd=pl.col("label").filter(~pl.col("number") | pl.col("folded").str.contains("^[<>≤≥~]")),
            twins=pl.col("label")
            .filter(pl.col("folded").is_duplicated())
            .sort_by(pl.col("folded").filter(pl.col("folded").is_duplicated())),
        )
        .filter(pl.col("dates") | pl.col("numbers") | (pl.col("twins").list.len() > 0))
    )

    whole_numbers, twinned = [], []
    for column in doubtful.iter_rows(named=True):
        name, labels, twins = names[column["variable"]], column["label"], column["twins"]
        if declared[column["variable"]]:
            twinned += [(name, twins)] if twins else []
        elif column["dates"]:
            raise _refusal(
                name,
                f"holds dates as text ({listing(labels, 2)})",
                "Read the file with try_parse_dates=True, or use str.to_date with their format",
            )
        elif column["numbers"] and all(label.isdecimal() for label in labels):
            whole_numbers += [name] if len(labels) > 2 else []
        elif column["numbers"]:
            raise _refusal(
                name, f"holds numbers as text ({listing(labels, 3)})", _number_fix(labels, column["odd"])
            )
        else:
            raise _refusal(
                name,
                f"has labels that differ only in case or spaces ({listing(twins, 4)})",
                "Unify them with str.strip_chars() and str.to_lowercase()",
            )

    notes = [
        f"{name!r} has separate levels that differ only in case or spaces: {listing(twins, 4)}."
        for name, twins in twinned[:1]
    ]
    if whole_numbers:
        notes.append(
            f"Whole numbers stored as text are taken as unordered categories in {listing(whole_numbers)}. Cast them to pl.Int64 if they are amounts, or to pl.Categorical if not."
        )
    for note in notes:
        warn(note)
    return notes


def check_classes(name: str, labels: pl.Series) -> None:
    """Refuse a response whose missing values were read as a class."""
    blanks = labels.to_frame("label").filter(_folded.str.contains(_BLANK))["label"].to_list()
    if blanks and len(labels) > 2:
        problem = f"has {listing(blanks)} among its values, which would count as a class"
        raise _refusal(name, problem, f"Read the file with null_values={blanks!r}")


def _number_fix(labels: list[str], odd: list[str]) -> str:
    if odd:
        return f"Read the file with null_values={odd[:5]!r} if that means missing, or else replace it with a number"
    if any("," in label for label in labels):
        return "Read the file with decimal_comma=True or, if the commas mark thousands, remove them and cast to pl.Float64"
    return "Remove any spaces, units and separators, and cast it to pl.Float64"


def _refusal(name: str, problem: str, fix: str) -> ForestryError:
    return ForestryError(
        f"Column {name!r} {problem}. {fix}. If the labels are meant as they are, cast it to pl.Categorical."
    )
