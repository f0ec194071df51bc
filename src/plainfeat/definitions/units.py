"""Represents a unit, such as kg/m^2, as names with powers. Units are never converted to each other."""

import re
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from plainfeat.errors import PlainfeatError

_POWER = re.compile(r"(.+?)\^(-?[0-9]{1,3}(?:\.[0-9]{1,6})?)")


@dataclass(frozen=True)
class Unit:
    """A unit such as USD per day.

    `declared` is False if the unit was generated automatically for a count, such as "visits" for a count of visits.
    """

    powers: tuple[tuple[str, Fraction], ...] = ()
    declared: bool = True

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a unit such as "USD", "kg/m^2" or "USD per day".

        >>> str(Unit.parse("kg") / Unit.parse("m") ** 2)
        'kg per m^2'
        """
        powers: defaultdict[str, Fraction] = defaultdict(Fraction)
        for position, part in enumerate(re.split(r"/|(?:^|\s)per\s", text)):
            for factor in (piece.strip() for piece in re.split(r"[*×]", part)):
                if factor not in ("", "1"):
                    match = _POWER.fullmatch(factor)
                    name, power = (match[1], Fraction(match[2])) if match else (factor, Fraction(1))
                    powers[name] += -power if position else power
        if not text.strip():
            raise PlainfeatError('A unit is a name such as "USD" or "km/h"; got empty text.')
        return cls(_tidy(powers))

    @classmethod
    def named(cls, name: str, *, declared: bool = True) -> Self:
        return cls(((name, Fraction(1)),), declared)

    def __mul__(self, other: "Unit") -> "Unit":
        powers: defaultdict[str, Fraction] = defaultdict(Fraction, self.powers)
        for name, power in other.powers:
            powers[name] += power
        return Unit(_tidy(powers), self.declared and other.declared)

    def __truediv__(self, other: "Unit") -> "Unit":
        return self * other**-1

    def __pow__(self, exponent: float) -> "Unit":
        factor = Fraction(exponent).limit_denominator(1000)
        return Unit(_tidy({name: power * factor for name, power in self.powers}), self.declared)

    def __str__(self) -> str:
        above = " × ".join(_raised(name, power) for name, power in self.powers if power > 0)
        below = "".join(f" per {_raised(name, -power)}" for name, power in self.powers if power < 0)
        return (above + below).strip()


PLAIN_NUMBER = Unit()


def _tidy(powers: dict[str, Fraction]) -> tuple[tuple[str, Fraction], ...]:
    return tuple(sorted((name, power) for name, power in powers.items() if power))


def _raised(name: str, power: Fraction) -> str:
    return name if power == 1 else f"{name}^{float(power):g}"
