"""Rounding of sizes."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def floor_power_of_two(a: int) -> int:
    return 1 << max(a, 1).bit_length() - 1


def ceil_power_of_two(a: int) -> int:
    return 1 << (max(a, 1) - 1).bit_length()


def log2(a: int) -> int:
    return a.bit_length() - 1
