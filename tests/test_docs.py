import difflib
import math
import re
from decimal import Decimal

import pytest
from build import BLOCK, PAGES, run_page

DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")
PADDING = re.compile(r"([ ─═])\1+")  # which follows the numbers' lengths


def agree(stored, fresh):
    """Words and counts are equal. Another processor may move a decimal by 0.1%, or by one in its last place."""
    stored_parts, fresh_parts = (DECIMAL.split(PADDING.sub(r"\1", line)) for line in (stored, fresh))
    if stored_parts[::2] != fresh_parts[::2]:
        return False
    for pair in zip(stored_parts[1::2], fresh_parts[1::2], strict=True):
        last_place = min(10.0 ** Decimal(number).as_tuple().exponent for number in pair)
        if not math.isclose(*map(float, pair), rel_tol=1e-3, abs_tol=1.01 * last_place):
            return False
    return True


@pytest.mark.parametrize(
    ("stored", "fresh", "expected"),
    [
        ("AUC  0.901", "AUC  0.902", True),
        ("│ 0.03   ┆ 9.3e-06", "│ 0.030001 ┆ 9.4e-06", True),
        ("AUC  0.901", "AUC  0.904", False),
        ("0.1", "0.19", False),
        ("p 9.3e-06", "p 9.3e-05", False),
        ("0.25", "-0.25", False),
        ("303 rows", "304 rows", False),
        ("thal 0.5 ***", "thal 0.5 **", False),
        ("0.5", "0.5 0.5", False),
    ],
)
def test_only_rounding_may_differ(stored, fresh, expected):
    assert agree(stored, fresh) == expected


@pytest.mark.docs
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_print_what_the_page_shows(tmp_path, page):
    stored = page.read_text("utf-8").splitlines()
    fresh = run_page(page, tmp_path).splitlines()
    if len(stored) != len(fresh) or not all(map(agree, stored, fresh)):
        changes = "\n".join(difflib.unified_diff(stored, fresh, "stored", "fresh", lineterm="", n=0))
        pytest.fail(f"{page.name} is stale. If the change is meant, run vignettes/build.py.\n{changes}", pytrace=False)
