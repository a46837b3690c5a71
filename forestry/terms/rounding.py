"""Round numbers, for cuts that a reader can remember."""

import math

import numpy as np


def roundest(low: np.floating, high: np.floating) -> float:
    """The number with the fewest digits in [low, high), as compared at the precision of those two."""
    if low <= 0 < high:
        return 0.0
    largest = float(np.finfo(type(low)).max)
    start, end = max(float(low), -largest), min(float(high), largest)
    if math.isinf(low) or math.isinf(high):  # keep near the finite end
        start, end = (max(2 * end - 1, -largest), end) if math.isinf(low) else (start, min(2 * start, largest))
    top = math.floor(math.log10(max(abs(start), abs(end), 1e-300)))
    for exponent in range(top, max(top - 17, -305), -1):
        for multiple in (5, 1):
            middle = round((start / 2 + end / 2) / 10.0**exponent / multiple)
            for steps in (middle, middle - 1, middle + 1):
                number = float(f"{steps * multiple}e{exponent}")
                if abs(number) <= largest and low <= number < high:
                    return number
    return start
