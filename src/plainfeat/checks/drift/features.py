"""How one feature's new values differ from those it was fitted on."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from plainfeat.checks.chance import UsualShare, inverse_size, rounded, shown_shares
from plainfeat.checks.changes import Change, ChangeKind, Shares
from plainfeat.checks.drift.impact import Impact
from plainfeat.checks.drift.spreads import Bands, Mix, Size, present
from plainfeat.checks.statistics import FeatureStatistics, Observed
from plainfeat.definitions.wording.words import listed, value_words
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices, Levels, common_levels
from plainfeat.models.metrics import number_words

# The smallest changes worth a flag. A shift of half a standard deviation moves 14 to 20% of the rows.
_LEAST_MOVED, _LEAST_MISSING, _LEAST_UNSEEN = 0.1, 0.05, 0.04
# Fewer rows are enough where they move the average score by this many of its standard deviations.
_LEAST_IMPACT = 0.05
_LEAST_FACTOR = 1.5
# What grows by design may double and double again, but only a new unit multiplies it by this.
_LEAST_FACTOR_IF_GROWING = 30.0
_MOST_NAMED, _MOST_BARS = 3, 12


@dataclass(frozen=True)
class FeatureDrift:
    """`fitted_rows` and `rows` are what the two samples are worth as independent rows."""

    name: str
    reference: FeatureStatistics
    seen: Observed
    fitted_rows: float
    rows: float
    impact: Impact

    def changes(self) -> Iterator[Change]:
        reference, seen = self.reference, self.seen
        is_fewer_by_design = reference.grows and seen.is_missing.mean() < reference.missing.share
        if not is_fewer_by_design and self._has_moved(reference.missing, seen.is_missing, _LEAST_MISSING):
            words = (
                f"Missing in {_rows_words(seen.is_missing)}, against {_usual_words(reference.missing.share)} at fit."
            )
            yield self._change("missing", words, _either(("missing", "present"), reference.missing, seen.is_missing))
        if reference.unseen and seen.is_unseen is not None and seen.labels is not None and not reference.grows:
            yield from self._unseen(reference.unseen, seen.is_unseen, seen.labels)
        if reference.bands and seen.numbers is not None and len(numbers := present(seen.numbers)) >= FEWEST_ROWS:
            yield from self._of_numbers(reference.bands, numbers)
        if reference.mix and seen.levels and seen.slots is not None and not reference.grows:
            yield from self._of_levels(reference.mix, seen.levels, reference.mix.counts(seen.slots))

    def spread(self) -> Shares | None:
        """Its values beside the fitted ones, whether or not they have moved."""
        reference, seen = self.reference, self.seen
        if reference.bands and seen.numbers is not None:
            return self._of_all_rows(_band_shares(reference.bands, present(seen.numbers)))
        if reference.mix and seen.levels and seen.slots is not None:
            return self._of_all_rows(_level_shares(reference.mix, seen.levels, reference.mix.counts(seen.slots)))
        return None

    def _unseen(self, usual: UsualShare, is_unseen: Flags, labels: pl.Series) -> Iterator[Change]:
        if is_unseen.mean() > usual.share and self._has_moved(usual, is_unseen, _LEAST_UNSEEN):
            named = [value_words(level) for level in common_levels(labels.filter(is_unseen), _MOST_NAMED).levels]
            words = (
                f"A category that the model doesn't know{f', such as {listed(named)},' if named else ''} is in "
                f"{_rows_words(is_unseen)}, against {_usual_words(usual.share)} at fit."
            )
            yield self._change("unseen", words, _either(("unknown to the model", "any other"), usual, is_unseen))

    def _of_numbers(self, bands: Bands, numbers: Floats) -> Iterator[Change]:
        fitted_rows, rows = self._present_rows(len(numbers))
        gap = bands.gap(numbers, inverse := inverse_size(fitted_rows, rows))
        if bands.size and (size := Size.of(numbers)):
            least = math.log(_LEAST_FACTOR_IF_GROWING if self.reference.grows else _LEAST_FACTOR)
            if bands.size.gap(size, fitted_rows, rows).is_plain(least, bands.size.wobble):
                factor = math.exp(min(max(size.log_mean - bands.size.log_mean, -300), 300))
                # It is a matter of scale if undoing it puts most of the rows back. Rounding restores whole numbers.
                undone = (numbers / factor).round() if bands.is_whole else numbers / factor
                if self.reference.grows or not bands.gap(undone, inverse).is_plain(gap.size / 8, bands.wobble):
                    times = f"{number_words(factor, 2)} times as large as"
                    words = times if factor > 1 else f"{number_words(1 / factor, 2)} times smaller than"
                    yield self._change("scale", f"Values are about {words} at fit.", self.spread())
                    return
        if not self.reference.grows and gap.is_plain(self._least(_LEAST_MOVED), bands.wobble):
            above, usual = (
                1 - np.cumsum(shares)[:-1] for shares in (bands.counts(numbers) / len(numbers), bands.shares)
            )
            at = int(np.abs(above - usual).argmax())
            is_whole = bands.is_whole and (numbers == numbers.round()).all()
            edge = math.floor(bands.edges[at]) if is_whole else bands.edges[at] - bands.step / 2
            assert self.seen.numbers is not None
            words = (
                f"Values have shifted: {_rows_words(self.seen.numbers > bands.edges[at])} are above "
                f"{_number_words(edge)}, against {max(usual[at], 0) * (1 - self.reference.missing.share):.0%} at fit."
            )
            yield self._change("shift", words, self.spread())

    def _of_levels(self, mix: Mix, levels: Levels, counts: Indices) -> Iterator[Change]:
        if counts.sum() < FEWEST_ROWS:
            return
        if mix.gap(counts, inverse_size(*self._present_rows(counts.sum()))).is_plain(
            self._least(_LEAST_MOVED), mix.wobble
        ):
            most = int(np.abs(counts / counts.sum() - mix.shares).argmax())
            known = 1 - self.reference.missing.share - (self.reference.unseen.share if self.reference.unseen else 0)
            level, usual = value_words(levels.levels[most]), _usual_words(mix.shares[most] * known)
            now = _rows_words(np.arange(len(self.seen.is_missing)) < counts[most])
            words = f"The mix has shifted: {level} is in {now}, against {usual} at fit."
            yield self._change("shift", words, self.spread())

    def _present_rows(self, count: int) -> tuple[float, float]:
        return self.fitted_rows * (1 - self.reference.missing.share), self.rows * count / len(self.seen.is_missing)

    def _has_moved(self, usual: UsualShare, flags: Flags, least: float) -> bool:
        return usual.has_moved(float(flags.mean()), self._least(least), self.fitted_rows, self.rows)

    def _change(self, kind: ChangeKind, sentence: str, chart: Shares | None) -> Change:
        sentence += f" {self.impact.sentence}" * (self.impact.size >= _LEAST_IMPACT)
        return Change(kind, self.name, (self.name,), sentence, chart)

    def _least(self, usually: float) -> float:
        return 0.0 if self.impact.size >= _LEAST_IMPACT else usually

    def _of_all_rows(self, shares: Shares) -> Shares:
        """From shares of the rows that have a known value, with a bar for the other rows."""
        reference, seen = self.reference, self.seen
        others = {"missing": (reference.missing.share, seen.is_missing)}
        if reference.unseen and seen.is_unseen is not None and not reference.bands:
            others["unknown to the model"] = (reference.unseen.share, seen.is_unseen)
        usual, flags = zip(*others.values(), strict=True)
        now = [float(shown_shares(np.bincount(each, minlength=2))[1]) for each in flags]
        left = 1 - sum(usual), 1 - sum(float(each.mean()) for each in flags)
        bars = [(label, a * left[0], b * left[1]) for label, a, b in zip(*astuple(shares), strict=True)]
        bars += [bar for bar in zip(others, usual, now, strict=True) if any(bar[1:])]
        return Shares(*zip(*bars, strict=True)) if bars else shares


def _rows_words(flags: Flags) -> str:
    count = np.count_nonzero(flags)
    return f"fewer than {FEWEST_ROWS} rows" if 0 < count < FEWEST_ROWS else f"{count / len(flags):.0%} of rows"


def _usual_words(share: float) -> str:
    return f"{share:.0%}" if share >= 0.005 else "hardly any"


def _number_words(value: float) -> str:
    return value_words(rounded(value, 12) + 0)


def _either(labels: tuple[str, str], usual: UsualShare, flags: Flags) -> Shares:
    now = shown_shares(np.bincount(~flags, minlength=2))
    return Shares(labels, (usual.share, 1 - usual.share), tuple(now.tolist()))


def _level_shares(mix: Mix, levels: Levels, counts: Indices) -> Shares:
    """Of many levels, those that have moved most."""
    now = shown_shares(counts)
    shown = np.sort(np.argsort(-np.abs(now - mix.shares), kind="stable")[:_MOST_BARS])
    labels = tuple(value_words(levels.levels[slot]) for slot in shown)
    return Shares(labels, tuple(mix.shares[slot] for slot in shown), tuple(now[shown].tolist()))


def _band_shares(bands: Bands, numbers: Floats) -> Shares:
    step = max(bands.step, 1.0) if bands.is_whole and (numbers == numbers.round()).all() else bands.step

    def label(low: float | None, high: float | None) -> str:
        first = None if low is None else _number_words(np.ceil(low / step) * step)
        last = None if high is None else _number_words(np.floor(high / step) * step)
        if first is None or last is None:
            return f"{first} or more" if first else f"up to {last}" if last else "any value"
        return first if first == last else f"{first} to {last}"

    every = zip(pairwise([None, *bands.edges, None]), bands.shares, shown_shares(bands.counts(numbers)), strict=True)
    shown = [(label(*ends), usual, float(now)) for ends, usual, now in every if usual or now]
    return Shares(*(tuple(each[part] for each in shown) for part in range(3)))  # type: ignore[arg-type]
