"""Distances on the Earth, and line segments in a plane. Swapping the ends of a segment changes nothing."""

from dataclasses import dataclass

from plainfeat.definitions.builders.expressions import Feature, as_formula
from plainfeat.definitions.rules import UnitRule, operation
from plainfeat.errors import PlainfeatError

EARTH_RADIUS_KM = 6371.0088
_FIRST, _SECOND = "the line from ({0}, {1}) to ({2}, {3})", "the line from ({4}, {5}) to ({6}, {7})"


@dataclass(frozen=True, eq=False)
class Line:
    """A line segment, made by `line`. `coordinates` are the x and y of one end, and then of the other."""

    coordinates: tuple[object, ...]

    @operation(f"direction of {_FIRST}", "radians", name="line_direction", missing="the line has no length")
    def direction(self) -> Feature:
        """Return the angle to the x axis, in radians in (-pi/2, pi/2]. A vertical line gives pi/2."""
        return Feature._of("line_direction", *self.coordinates)

    @operation(f"length of {_FIRST}", UnitRule.SAME, name="line_length")
    def length(self) -> Feature:
        """Return the Euclidean distance between the two ends."""
        return Feature._of("line_length", *self.coordinates)

    @operation(f"angle between {_FIRST} and {_SECOND}", "radians", name="angle_between", missing="a line has no length")
    def angle_to(self, other: "Line") -> Feature:
        """Return the angle to another line, in radians from 0 (parallel) to pi/2."""
        if not isinstance(other, Line):
            raise PlainfeatError(f"angle_to takes another pf.line(...); got {type(other).__name__}.")
        return Feature._of("angle_between", *self.coordinates, *other.coordinates)


@operation("great-circle distance from ({0}, {1}) to ({2}, {3})", "km", free=True)
def great_circle(lat1: object, lon1: object, lat2: object, lon2: object) -> Feature:
    """Return the great-circle distance between two places in km, on a sphere of the Earth's mean radius.

    Parameters
    ----------
    lat1, lon1, lat2, lon2 : str, Feature or float
        The latitude and longitude of each place in degrees: a column's name, a formula or a number.

    Examples
    --------
    >>> great_circle("lat", "lon", 51.5, -0.1).unit
    'km'
    """
    return Feature._of("great_circle", *(as_formula(p) if isinstance(p, str) else p for p in (lat1, lon1, lat2, lon2)))


def line(start: tuple[object, object], end: tuple[object, object]) -> Line:
    """Return the line segment between two points, which has the methods `length`, `direction` and `angle_to`.

    Parameters
    ----------
    start, end : (x, y)
        Each coordinate is a column's name, a formula or a number.

    Examples
    --------
    >>> line(("x1", "y1"), ("x2", "y2")).length().describe()
    'Length of the line from (x1, y1) to (x2, y2)'
    """
    if not all(isinstance(point, tuple | list) and len(point) == 2 for point in (start, end)):
        raise PlainfeatError('A line takes two points, such as pf.line(("x1", "y1"), ("x2", "y2")).')
    return Line(tuple(as_formula(part) if isinstance(part, str) else part for part in (*start, *end)))
