"""Prefix-free fields in a string of 0s and 1s."""

from collections.abc import Collection
from decimal import Decimal

Bits = str


class MessageError(ValueError):
    """The bits are not a message for this architecture."""


def fixed(value: int, width: int) -> Bits:
    if not 0 <= value < 2**width:
        raise ValueError(f"{value} does not fit in {width} bits")
    return format(value, f"0{width}b") if width else ""


def natural(value: int, order: int = 0) -> Bits:
    """The exponential Golomb code of a number from 0 up."""
    if value < 0:
        raise ValueError(f"{value} is negative")
    digits = format(value + 2**order, "b")
    return "0" * (len(digits) - 1 - order) + digits


def integer(value: int, order: int = 0) -> Bits:
    """0, 1, −1, 2, −2, … are written as the naturals 0, 1, 2, 3, 4, …"""
    return natural(2 * value - 1 if value > 0 else -2 * value, order)


def decimal(value: float) -> Bits:
    """A number from 0 up, by the digits of its shortest decimal and the place of the point."""
    _, digits, exponent = Decimal(repr(float(value))).as_tuple()
    mantissa, places = int("".join(map(str, digits))), -int(exponent)
    while mantissa and not mantissa % 10:
        mantissa, places = mantissa // 10, places - 1
    return natural(mantissa, 2) + integer(places - 2 if mantissa else 0, 1)


class Reader:
    def __init__(self, bits: Bits) -> None:
        self._bits = bits
        self._position = 0

    def fixed(self, width: int) -> int:
        start, self._position = self._position, self._position + width
        if self._position > len(self._bits):
            raise MessageError("the message ends too early")
        return int(self._bits[start : self._position] or "0", 2)

    def natural(self, most: int, order: int = 0) -> int:
        zeros = 0
        while not self.fixed(1):
            zeros += 1
            if zeros > most.bit_length():
                raise MessageError("the message holds a number outside its range")
        value = (1 << zeros + order) + self.fixed(zeros + order) - 2**order
        if value > most:
            raise MessageError("the message holds a number outside its range")
        return value

    def integer(self, most: int, order: int = 0) -> int:
        value = self.natural(2 * most, order)
        return (value + 1) // 2 if value % 2 else -value // 2

    def decimal(self) -> float:
        return float(f"{self.natural(10**17, 2)}e{-2 - self.integer(400, 1)}")

    def one_of(self, codes: Collection[Bits]) -> Bits:
        for code in codes:
            if self._bits.startswith(code, self._position):
                self._position += len(code)
                return code
        raise MessageError("the message holds a code that means nothing here")

    def rest(self) -> Bits:
        return self._bits[self._position :]

    def finish(self) -> None:
        """The code is prefix-free only because a message that goes on is no message."""
        if self._position != len(self._bits):
            raise MessageError("the message goes on after its end")


def to_hex(bits: Bits) -> str:
    """Most significant bit first, padded with zeros to whole bytes."""
    size = -(-len(bits) // 8)
    return int(bits.ljust(8 * size, "0") or "0", 2).to_bytes(size).hex()


def from_hex(text: str, length: int) -> Bits:
    bits = format(int(text or "0", 16), f"0{4 * len(text)}b")[:length]
    if len(bits) != length or to_hex(bits) != text:
        raise MessageError(f"the message is not {length} bits long")
    return bits
