"""What a summary shows of a treatment's effect."""

import polars as pl

from forestry.errors import listing
from forestry.report import digits
from forestry.report.render import Section

_TOP_ROWS = 8
_LEVEL = 0.05
_BALANCED = 0.1  # the customary bound on a standardised difference
_DIRECTIONS = {
    "missing": "whether it is missing",
    "interaction": "with other variables",
    "+": "rises with it",
    "-": "falls with it",
    "U": "falls, then rises",
    "^": "rises, then falls",
}


def average(table: pl.DataFrame, outcome: str, labels: list[str], level: float) -> Section:
    words = {
        "difference": f"difference, {labels[1]} minus {labels[0]}",
        "ratio": f"ratio, {labels[1]} over {labels[0]}",
    }
    rows = [
        [
            words[scale],
            digits.with_interval(estimate, lower, upper, is_ratio=scale == "ratio"),
            digits.p_value(p, False),
        ]
        for scale, estimate, lower, upper, p, _ in table.drop_nulls().rows()
    ]
    notes = ["It compares giving everyone analysed one arm with giving everyone the other."]
    return Section(f"Average effect on the {outcome}", ["", f"estimate ({100 * level:g}% interval)", "p"], rows, notes)


def overlap(table: pl.DataFrame, outcome: str, is_adjusted: bool, scant_share: float) -> Section:
    headers = ["arm", "rows", "observed", "adjusted", "effective rows", f"chance of {table['arm'][1]}:\nmedian (range)"]
    rows = [
        [
            arm,
            f"{count:,}",
            *map(digits.significant, means),
            f"{effective:,.0f}",
            f"{median:.2f} ({least:.2f} to {most:.2f})",
        ]
        for arm, count, effective, *means, least, median, most in table.rows()
    ]
    if not is_adjusted:
        return Section(f"The {outcome} in each arm", headers[:3], [row[:3] for row in rows])
    notes = ["Effective rows: as many rows of equal weight would tell as much."]
    if scant_share:
        notes.append(f"{digits.percent(scant_share)} of the rows had hardly a chance of one arm.")
    return Section(f"The {outcome} in each arm, and their overlap", headers, rows, notes)


def balance(table: pl.DataFrame) -> Section:
    known = table.drop_nulls()
    rows = [[term, f"{before:z.2f}", f"{after:z.2f}"] for term, before, after in known.head(_TOP_ROWS).rows()]
    count = (known["after"].abs() > _BALANCED).sum()
    notes = [f"The least balanced come first. After weighting, {count:,} of {len(known):,} differ by over {_BALANCED}."]
    return Section(
        "Balance: standardised differences between the arms", ["variable", "as observed", "weighted"], rows, notes
    )


def modifiers(table: pl.DataFrame) -> Section:
    rows = [
        [
            term,
            digits.p_value(p, False),
            f"{digits.p_value(fdr, False)} {digits.stars(fdr):3}",
            _direction(direction) * (fdr <= _LEVEL),
        ]
        for term, p, fdr, direction in table["term", "p_value", "p_adjusted", "direction"].head(_TOP_ROWS).rows()
    ]
    notes = [f"{digits.count(len(table) - len(rows), 'more variable')} not shown."] * (len(rows) < len(table))
    notes.append(
        "Each variable is tested alone, and FDR is its false discovery rate. A difference can vary where the ratio "
        "does not: by() gives both."
    )
    headers = ["variable", "p", "FDR", "the difference"][: 3 + any(row[3] for row in rows)]
    return Section("Does the difference depend on a variable?", headers, [row[: len(headers)] for row in rows], notes)


def _direction(mark: str) -> str:
    return _DIRECTIONS.get(mark, mark.replace("+", "is higher", 1))


def subgroups(table: pl.DataFrame, level: float) -> Section:
    if table.is_empty():
        return Section("Subgroups", notes=["None stood out from chance."])
    rows = [
        [
            row["label"],
            digits.with_interval(row["estimate"], row["lower"], row["upper"]),
            digits.with_interval(row["outside"], row["outside_lower"], row["outside_upper"]),
            digits.p_value(row["p_adjusted"], False),
        ]
        for row in table.iter_rows(named=True)
    ]
    interval = f"\n({100 * level:g}% interval)"
    headers = ["subgroup", f"difference in it{interval}", f"in all others{interval}", "p that these\nare equal"]
    notes = [
        "Half of the rows chose the subgroups, and the other half gave these figures. The p-values allow for the "
        "number of subgroups (Holm). One above 0.05 means that the subgroup was not confirmed."
    ]
    return Section("Subgroups", headers, rows, notes)


def assumptions(exposure: str, confounders: list[str], incomplete: list[str], is_censored: bool, lost: int) -> Section:
    notes = [f"Nothing is adjusted for, so this is the effect of {exposure} only if it was randomised."]
    if confounders:
        notes = [
            f"This is the effect of {exposure} if it was randomised, or if nothing but the variables adjusted for "
            "affects both it and the outcome. The data cannot show that. Each of those variables must have been fixed "
            "before the exposure."
        ]
    if incomplete:
        notes.append(f"Where {listing(incomplete)} is missing, it is not adjusted for. The other rows suggest no bias.")
    if lost:
        notes.append(
            f"The effect is that in the rows analysed, and may differ in the {lost:,} left out. Being left out must "
            "not depend on the outcome itself."
        )
    if is_censored:
        notes.append("Censoring may follow the arm and those variables, but nothing else that bears on the outcome.")
    notes.append("No row's outcome may depend on the arm of another row, unless both are in one cluster.")
    return Section("What must be assumed", notes=notes)
