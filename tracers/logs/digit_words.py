"""Reading a number of up to 16 digits from every line at once, eight digits to a machine word."""

import numpy as np

from captures.arrays import Numbers

__all__ = ["read_digits"]

_EACH_BYTE = 0x0101010101010101
# By count: all ones in the last bytes of a little-endian word.
_LAST_BYTES = np.array([2**64 - 2 ** (64 - 8 * count) for count in range(9)], np.uint64)


def read_digits(
    padded: Numbers, starts: Numbers, ends: Numbers, counts: Numbers, group_of: Numbers, base: int
) -> Numbers:
    """Each line's number, from where its group's digits end in the line and how many they are.

    `padded` is the text behind 16 spare bytes, and `starts` is where each line starts in the text.
    """
    words = np.ndarray((len(padded) - 7,), "<u8", padded.data, strides=(1,))
    last = ends.take(group_of)
    last += starts
    if counts.max() == 1:
        digit: Numbers = padded[15:].take(last)
        digit = (digit & 15) + (digit >> 6) * 9
        if not counts.min():
            digit *= (counts > 0).take(group_of)
        return np.asarray(digit, np.uint64)
    value: Numbers = _eight_digits(words[8:][last], np.minimum(counts, 8), group_of, base)
    if counts.max() > 8:
        high = _eight_digits(words[last], np.maximum(counts - 8, 0), group_of, base)
        high *= base**8
        value += high
    return value


def _eight_digits(word: Numbers, counts: Numbers, group_of: Numbers, base: int) -> Numbers:
    if counts.min() < 8:
        word &= _LAST_BYTES[counts].take(group_of)
    if base == 16:
        letters = word >> 6
        letters &= _EACH_BYTE
        letters *= 9
        word += letters
    # Each step joins neighbours: digits into pairs, pairs into fours, fours into eight.
    for mask, bits in ((15 * _EACH_BYTE, 8), (0x00FF00FF00FF00FF, 16), (0x0000FFFF0000FFFF, 32)):
        word &= mask
        word *= (base ** (bits // 8) << bits) + 1
        word >>= bits
    return word
