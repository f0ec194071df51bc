"""Times at a fixed offset from UTC. Polars knows only named zones, so each offset needs a name with its clock."""

from datetime import time, timedelta

import polars as pl

from plainfeat.errors import PlainfeatError

# For the offsets that aren't whole hours, in minutes, a place that keeps that time.
_PLACES = {
    -570: "Pacific/Marquesas",
    -270: "America/Caracas",
    -210: "America/St_Johns",
    -150: "America/St_Johns",
    210: "Asia/Tehran",
    270: "Asia/Kabul",
    330: "Asia/Kolkata",
    345: "Asia/Kathmandu",
    390: "Asia/Yangon",
    525: "Australia/Eucla",
    570: "Australia/Darwin",
    630: "Australia/Adelaide",
    765: "Pacific/Chatham",
    825: "Pacific/Chatham",
}
_WHOLE_HOURS = range(-12, 15)


def at_offset(instants: pl.Series, offset: timedelta, where: str) -> pl.Series:
    """The same instants, in a zone whose clock reads as the offset's does.

    >>> noon = pl.Series([43_200_000]).cast(pl.Datetime("ms", "UTC"))
    >>> at_offset(noon, timedelta(hours=5, minutes=30), "It").dt.hour()[0]
    17
    """
    minutes = offset // timedelta(minutes=1)
    hours, rest = divmod(minutes, 60)
    if not rest and hours in _WHOLE_HOURS:
        return instants.dt.convert_time_zone(f"Etc/GMT{-hours:+d}" if hours else "UTC")
    if minutes in _PLACES:
        zoned = instants.dt.convert_time_zone(_PLACES[minutes])
        if (zoned.dt.base_utc_offset() + zoned.dt.dst_offset() == offset).all():
            return zoned
    raise PlainfeatError(
        f"{where} is {minutes / 60:+g} hours from UTC, and no time zone keeps that offset for all of its times. "
        f'Convert it to a named zone, such as "{_PLACES.get(minutes, "UTC")}", or remove the offset.'
    )


def stands_for_offset(zone: str) -> bool:
    return zone.startswith("Etc/GMT") or zone in _PLACES.values()


def parse_offset(text: str) -> timedelta:
    """
    >>> parse_offset("-03:30").total_seconds(), parse_offset("+02").total_seconds()
    (-12600.0, 7200.0)
    """
    return time.fromisoformat(f"00:00{text}").utcoffset() or timedelta()
