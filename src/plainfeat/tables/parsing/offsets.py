"""Times at a fixed offset from UTC. Polars has only named time zones, so each offset is mapped to one."""

from datetime import time, timedelta

import polars as pl

from plainfeat.errors import PlainfeatError

# A time zone for each offset, in minutes, that is not a whole number of hours.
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
    """Convert the timestamps to a named time zone that has this UTC offset. `where` names the column for errors.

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
    """Return whether this time zone could be a substitute for a fixed UTC offset, as "Etc/GMT-2" is for +02:00.

    These are the zones that `at_offset` can choose, apart from UTC.
    """
    return zone.startswith("Etc/GMT") or zone in _PLACES.values()


def parse_offset(text: str) -> timedelta:
    """Parse an offset from UTC.

    >>> parse_offset("-03:30").total_seconds(), parse_offset("+02").total_seconds()
    (-12600.0, 7200.0)
    """
    return time.fromisoformat(f"00:00{text}").utcoffset() or timedelta()
