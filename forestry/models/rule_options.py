"""Checks of RuleFit's options."""

from typing import Any

from forestry import options
from forestry.statistics.rules.problem import KINDS, Settings

MAX_TERMS = 500
MAX_CANDIDATES = 50_000
_TERMS_PER_CLASS = 4


def rule_settings(**given: Any) -> Settings:
    checks = {
        "max_terms": lambda value: options.whole_number("max_terms", value, 1, MAX_TERMS),
        "terms": lambda value: options.one_of("terms", value, KINDS),
        "candidates": lambda value: options.whole_number("candidates", value, 1, MAX_CANDIDATES),
        "mean_leaves": lambda value: float(options.numbers("mean_leaves", [value], 2, 64)[0]),
        "max_conditions": lambda value: options.whole_number("max_conditions", value, 1, 10),
        "sample_share": lambda value: options.share("sample_share", value, whole_allowed=True),
        "learning_rate": lambda value: float(options.numbers("learning_rate", [value], 0, 1)[0]),
    }
    return Settings(**{name: checks[name](value) for name, value in given.items() if value is not None})  # type: ignore[arg-type]


def with_room_for(outputs: int, settings: Settings, max_terms: int | None) -> Settings:
    """Many classes raise the default cap, since a term serves one class."""
    if max_terms is not None:
        return settings
    return settings._replace(max_terms=min(max(settings.max_terms, _TERMS_PER_CLASS * outputs), MAX_TERMS))
