"""Rounding in plain Python, on exact fractions, to check the engines' conversions against."""

import math
from fractions import Fraction

INTEGER_RANGES = {
    "s64": (-(2**63), 2**63 - 1),
    "s32": (-(2**31), 2**31 - 1),
    "s8": (-128, 127),
    "u8": (0, 255),
}
# Bits of precision, the exponent of the least normal value, and the greatest value.
FLOAT_FORMATS = {
    "f64": (53, -1022, (2**53 - 1) * 2**971),
    "f32": (24, -126, (2**24 - 1) * 2**104),
    "f16": (11, -14, 65504),
    "bf16": (8, -126, 255 * 2**120),
    "f8_e4m3": (4, -6, 448),
    "f8_e5m2": (3, -14, 57344),
}


def rounded(value, data_type):
    """What storing an int, float or Fraction in `data_type` must give."""
    if data_type in INTEGER_RANGES:
        low, high = INTEGER_RANGES[data_type]
        return 0 if value != value else round(min(max(value, low), high))
    if value != value or value == 0:
        return float(value)
    precision, least_exponent, greatest = FLOAT_FORMATS[data_type]
    sign, magnitude = (1.0, value) if value > 0 else (-1.0, -value)
    if magnitude != math.inf:
        step = Fraction(2) ** (max(_exponent(Fraction(magnitude)), least_exponent) - precision + 1)
        magnitude = round(Fraction(magnitude) / step) * step
    if magnitude > greatest:
        return math.nan if data_type == "f8_e4m3" else sign * math.inf  # it has no infinity
    return sign * float(magnitude)


def _exponent(magnitude):
    estimate = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    return estimate - (magnitude < Fraction(2) ** estimate)


def telling_values():
    """Every format's limits and ties, with the values just beside them, in both signs."""
    ties = [Fraction(n, 2) for n in (0, 1, 3, 5)]
    for low, high in INTEGER_RANGES.values():
        ties += [edge + Fraction(n, 2) for edge in (-low, high) for n in (-1, 0, 1)]
    for precision, least_exponent, greatest in FLOAT_FORMATS.values():
        half = Fraction(1, 2**precision)
        ties += [scale * (1 + n * half) for scale in (1, 2**30, 2**60) for n in (1, 3)]
        ties += [Fraction(2) ** least_exponent * half * n for n in (1, 2, 3)]
        ties += [greatest, greatest + 2 ** _exponent(Fraction(greatest)) * half]
    nudges = [0, *(Fraction(sign, 2**bits) for sign in (1, -1) for bits in (20, 29, 50, 60))]
    finite = [sign * tie * (1 + nudge) for tie in ties for nudge in nudges for sign in (1, -1)]
    return [*finite, -0.0, math.inf, -math.inf, math.nan]
