"""Numbers as a reader wants to see them."""

import math

_SMALLEST_PLAIN = 1e-4  # smaller and larger numbers take an exponent
_LARGEST_PLAIN = 1e12
_LARGEST_LOG = 700  # exp overflows soon after
_STAR_LEVELS = (0.05, 0.01, 0.001)  # as in R


def significant(value: float, figures: int = 3) -> str:
    if not _SMALLEST_PLAIN <= abs(value) < _LARGEST_PLAIN:
        return f"{value:.{figures}g}"
    return f"{value:,.{_decimals(value, figures)}f}"


def aligned(values: list[float]) -> list[str]:
    """Numbers with the same decimals, enough to give the largest three figures."""
    largest = max(map(abs, values), default=0) or 1
    if not _SMALLEST_PLAIN <= largest < _LARGEST_PLAIN:
        return [f"{value:z.2e}" for value in values]
    return [f"{value:z,.{_decimals(largest, 3)}f}" for value in values]


def rounded_limits(lower: float, upper: float) -> list[float]:
    """Two limits, with figures enough to tell how far apart they are."""
    shared_figures = _exponent(max(abs(lower), abs(upper))) - _exponent(upper - lower)
    return [float(f"{value:.{3 + max(0, shared_figures)}g}") for value in (lower, upper)]


def limits(lower: float, upper: float) -> list[str]:
    """A year takes no separator."""
    return [f"{value:z{',' * (abs(value) >= 10_000)}.15g}" for value in rounded_limits(lower, upper)]


def with_interval(estimate: float | None, lower: float | None, upper: float | None, *, is_ratio: bool = False) -> str:
    """With the decimals that give the margin two figures. A ratio has at least two."""
    if estimate is None or lower is None or upper is None:
        return "no estimate"
    if not _SMALLEST_PLAIN <= upper - lower < _LARGEST_PLAIN or (is_ratio and (lower < 0.01 or upper > 1000)):
        return f"{significant(estimate, 2)} ({significant(lower, 2)} to {significant(upper, 2)})"
    decimals = _decimals(min(abs(estimate - lower), abs(upper - estimate)) or upper - lower, 2)
    decimals = max(2, decimals - 1) if is_ratio else decimals
    return f"{estimate:z,.{decimals}f} ({lower:z,.{decimals}f} to {upper:z,.{decimals}f})"


def metric(name: str, value: float | None) -> str:
    if value is None:
        return "undefined"
    return significant(value, 4) if name in ("rmse", "mae") else f"{value:z.3f}"


def ratio(log_ratio: float) -> str:
    """The ratio, with a further figure where three would hide the effect."""
    figures = 3 if abs(log_ratio) > 0.02 else 4
    return significant(math.exp(min(log_ratio, _LARGEST_LOG)), figures)


def percent(share: float) -> str:
    """A percentage that is never rounded to 0% or 100%."""
    decimals = _decimals(100 * min(share, 1 - share), 1) if 0 < share < 1 else 0
    return f"{share:.{decimals}%}"


def p_value(p: float, at_limit: bool) -> str:
    return f"<= {p_bound(p)}" if at_limit else _two_figures(p)


def p_bound(p: float) -> str:
    """An upper bound on a p-value, rounded up so that it stays true."""
    unit = 10.0 ** (_exponent(p) - 1)
    return _two_figures(math.ceil(p / unit - 1e-9) * unit)


def stars(p: float) -> str:
    return "*" * sum(p <= level for level in _STAR_LEVELS)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _two_figures(p: float) -> str:
    if p < _SMALLEST_PLAIN:
        return f"{p:.1e}"
    return significant(p, 2) if p < 0.995 else "1.00"


def _decimals(value: float, figures: int) -> int:
    return max(0, figures - 1 - _exponent(value))


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))
