"""Numbers as a reader wants to see them."""

import math


def significant(value: float, figures: int = 3) -> str:
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value:.{figures}g}"
    return f"{value:,.{max(0, figures - 1 - math.floor(math.log10(abs(value))))}f}"


def aligned(values: list[float]) -> list[str]:
    """With the same decimals, enough to give the largest three figures."""
    largest = max(map(abs, values), default=0) or 1
    if not 1e-4 <= largest < 1e12:
        return [f"{value:z.2e}" for value in values]
    return [f"{value:z,.{max(0, 2 - math.floor(math.log10(largest)))}f}" for value in values]


def limits(lower: float, upper: float) -> list[str]:
    """With figures enough to tell how far apart they are."""
    figures = 3 + max(0, math.floor(math.log10(max(abs(lower), abs(upper)))) - math.floor(math.log10(upper - lower)))
    return [f"{float(f'{value:.{figures}g}'):z{',' * (abs(value) >= 1e4)}.15g}" for value in (lower, upper)]


def metric(name: str, value: float | None) -> str:
    if value is None:
        return "undefined"
    return significant(value, 4) if name in ("rmse", "mae") else f"{value:z.3f}"


def ratio(log_ratio: float) -> str:
    """With a further figure where three would hide the effect."""
    return significant(math.exp(min(log_ratio, 700)), 3 if abs(log_ratio) > 0.02 else 4)


def percent(share: float) -> str:
    """Never rounded to none or all."""
    decimals = max(0, -math.floor(math.log10(100 * min(share, 1 - share)))) if 0 < share < 1 else 0
    return f"{share:.{decimals}%}"


def p_value(p: float, at_limit: bool) -> str:
    """A bound is rounded up, so that it stays true."""
    if at_limit:
        unit = 10.0 ** (math.floor(math.log10(p)) - 1)
        p = math.ceil(p / unit - 1e-9) * unit
    shown = f"{p:.1e}" if p < 1e-4 else significant(p, 2) if p < 0.995 else "1.00"
    return f"≤ {shown}" if at_limit else shown


def stars(p: float) -> str:
    return "*" * sum(p <= level for level in (0.05, 0.01, 0.001))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
