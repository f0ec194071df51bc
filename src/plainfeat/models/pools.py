"""Groups the levels of a category that share one effect, so that every output can show them on one line."""

from dataclasses import dataclass

from plainfeat.models.bases import Floats, Level, Levels
from plainfeat.thresholds import MOST_NAMED


@dataclass(frozen=True)
class Pool:
    """The `slots` of a category that share an effect. `levels` are the values to name when the pool is shown."""

    slots: tuple[int, ...]
    levels: tuple[Level, ...] = ()
    has_other: bool = False
    has_missing: bool = False


MISSING = Pool((-1,), has_missing=True)


def pools_of(basis: Levels, effects: Floats) -> list[Pool]:
    """Group the slots whose `effects` are equal, in the order of the slots, with other and missing values last."""
    is_flag = len(basis.levels) == 2 and isinstance(basis.levels[0], bool)
    alike: dict[bytes, list[int]] = {}
    for slot in range(basis.size):
        if slot != basis.other or not is_flag:
            alike.setdefault((effects[slot] + 0.0).tobytes(), []).append(slot)
    pools = [_pool(basis, slots) for slots in alike.values()]
    return sorted(pools, key=lambda pool: basis.other if pool.has_other else pool.slots[0])


def _pool(basis: Levels, slots: list[int]) -> Pool:
    levels, has_other = tuple(basis.levels[slot] for slot in slots if slot < basis.other), basis.other in slots
    # A long list of levels tells a reader nothing if "any other value" has the same effect.
    named = () if has_other and len(levels) > MOST_NAMED else levels
    return Pool(tuple(slots), named, has_other, basis.other + 1 in slots)
