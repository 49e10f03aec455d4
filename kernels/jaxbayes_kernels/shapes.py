"""Sizes that many tables share, so that one compiled program serves them all."""


def bucket(size: int, steps: int = 1, least: int = 1) -> int:
    """Round a size up to one of so many `steps` in each doubling: by default, a power of two."""
    unit = max((1 << (size - 1).bit_length()) // (2 * steps), 1)
    return max(-(-size // unit) * unit, least)
