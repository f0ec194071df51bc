"""The `Scorecard` class, which prints a model as a table of points and computes the points of new rows."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError, printable
from plainfeat.models.banding import lines_for
from plainfeat.models.bases import Floats
from plainfeat.models.explanations import explain
from plainfeat.models.scorecard import Scaling, average_points
from plainfeat.report.inert import markdown_text, without_formulas
from plainfeat.report.listing import Listing, markdown_table
from plainfeat.report.scorecards.score_sheet import ScoreSheet, SheetLine, banded_sheet, banding_in, score_sheet
from plainfeat.report.summary import Summary
from plainfeat.tables.table import Table

ValuesOf = Callable[[Any, Any, bool], tuple[pl.DataFrame, Floats | float, Table]]
_TEXTS = ("code", "name", "sentence", "class", "band")
_EXACT_NUMBERS = ("from", "below", "points", "per_unit", "counted_from", "average_points", "multiplier")
_BANDED_NUMBERS = ("from", "below", "points", "share_of_rows", "outcome_rate")


class Scorecard(Listing):
    """The model as a table of points, made by `Model.scorecard`.

    Each row of the table covers a range of one feature's values, or some of its categories. A number in that range
    earns `points + per_unit * (value - counted_from)`, where those names are columns of `to_frame()`.
    """

    def __init__(self, summary: Summary, scaling: Scaling, values_of: ValuesOf) -> None:
        self._summary, self._model, self._scaling, self._values_of = summary, summary.model, scaling, values_of
        self._sheet = self._printed()

    def banded(self) -> "BandedScorecard":
        """Return a simpler scorecard, in which each bin of a feature has a fixed whole number of points.

        It also shows each bin's fraction of the rows and its outcome rate. It is available only for binary models.
        """
        return BandedScorecard(self._summary, self._scaling, self._values_of)

    @property
    def rule(self) -> str:
        """The instructions for turning points into a prediction, in words."""
        return " ".join(self._sheet.rule)

    def score(self, rows: Any, tables: Mapping[str, Any] | None = None, top: int = 4, *, check: bool = True) -> Any:
        """Return each row's total `points`, and its `top` reason codes.

        A reason code, such as "R01", identifies a feature. A row's reasons are the features whose points are furthest
        below their average.
        """
        if self._sheet.classes:
            raise PlainfeatError("A model with several classes has no single total of points. Use explain or reasons.")
        if not isinstance(top, int | np.integer) or top < 0:
            raise PlainfeatError(f"top is a whole number from 0 up; got {top!r}.")
        values, shifts, opened = self._values_of(rows, tables, check)
        (totals, lost), sections = self._points(values.to_dict(), shifts, opened.height), self._sheet.sections
        order = np.argsort(-lost, axis=0, kind="stable")
        # A feature counts as a reason only if it gives the row fewer points than usual. Every other feature is replaced
        # with the index of the last item of `codes`, which is null.
        order[np.take_along_axis(lost, order, axis=0) <= 1e-9 * abs(self._scaling.per_score)] = len(sections)
        codes = pl.Series([*(section.code for section in sections), None], dtype=pl.String)
        columns = {"points": totals}
        for rank in range(top):
            chosen = order[rank] if rank < len(order) else np.full(opened.height, len(sections))
            columns[f"reason_code_{rank + 1}"] = codes.gather(chosen)
        return opened.give_back(pl.DataFrame(columns))

    def _printed(self) -> ScoreSheet:
        return score_sheet(self._summary, self._scaling)

    def _points(self, values: Mapping[str, pl.Series], shifts: Floats | float, rows: int) -> tuple[pl.Series, Floats]:
        """Return each row's total points, and for each feature its average points minus the row's points."""
        explanation, scaling, terms = explain(self._model, values, rows, None, shifts), self._scaling, self._model.terms
        points = scaling.per_score * np.reshape([*explanation.contributions.values()], (len(terms), rows))
        lost = np.array([average_points(term, scaling) for term in terms])[:, None] - points
        return pl.Series(scaling.offset + scaling.per_score * explanation.baseline + points.sum(axis=0)), lost

    def to_frame(self) -> pl.DataFrame:
        """Return the scorecard as a DataFrame.

        The starting points come first. Then there is a row for each range or category of each feature, repeated for
        each class if the model is multiclass. The last row explains how to turn the points into a prediction.
        """
        rows = [row for line in (self._sheet.start, *self._sheet.earlier) for row in self._frame_rows(line, {})]
        for section in self._sheet.sections:
            feature = section.feature
            about = {
                "code": section.code,
                "name": feature.name,
                "sentence": feature.sentence,
                "average_points": section.average,
            }
            rows += [row for line in section.lines for row in self._frame_rows(line, about)]
        frame = self._framed(rows)
        rule = {"band": "Rule", "sentence": " ".join([*_how_to_read(frame), self.rule])}
        return without_formulas(pl.concat([frame, pl.DataFrame([rule], schema=frame.schema)]))

    def _framed(self, rows: list[dict[str, object]]) -> pl.DataFrame:
        return _frame(rows, _EXACT_NUMBERS).drop("average_points" if self._sheet.classes else "class")

    def _frame_rows(self, line: SheetLine, about: Mapping[str, object]) -> Iterator[dict[str, object]]:
        limits = dict(zip(("from", "below", "counted_from"), line.stretch or (), strict=False))
        about = {**about, "multiplier": line.multiplier, "share_of_rows": line.share, "outcome_rate": line.rate}
        for name, points, per_unit in zip(self._sheet.classes or [None], line.points, line.per_unit, strict=True):
            yield {**about, **limits, "class": name, "band": line.words, "points": points, "per_unit": per_unit}

    def to_markdown(self) -> str:
        sheet = self._sheet

        def table(lines: tuple[SheetLine, ...]) -> str:
            return markdown_table(sheet.header, map(sheet.row, lines))

        blocks = ["# Scorecard", *map(markdown_text, sheet.rule), table((sheet.start, *sheet.earlier))]
        for section in sheet.sections:
            blocks += [f"## {markdown_text(section.heading)}", table(section.lines), markdown_text(section.remarks)]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def __repr__(self) -> str:
        sheet = self._sheet
        lines = [*sheet.rule, "", *self._aligned((sheet.start, *sheet.earlier))]
        for section in sheet.sections:
            lines += ["", section.heading, *self._aligned(section.lines)]
            if section.remarks:
                lines.append(f"  {section.remarks}")
        return "\n".join(map(printable, lines))

    def _aligned(self, lines: tuple[SheetLine, ...]) -> list[str]:
        rows = [self._sheet.row(line) for line in lines]
        if len(self._sheet.header) > 2:
            rows.insert(0, self._sheet.header)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [f"  {'   '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]

    def _repr_html_(self) -> str:
        from plainfeat.report.rendering import render

        return render("notebook/scorecard.html", sheet=self._sheet)


class BandedScorecard(Scorecard):
    """A simplified scorecard with whole points for each bin, made by `Scorecard.banded`.

    It only approximates the model. The text in `rule` says how large the difference is.
    """

    def _printed(self) -> ScoreSheet:
        return banded_sheet(self._summary, self._scaling)

    def _points(self, values: Mapping[str, pl.Series], shifts: Floats | float, rows: int) -> tuple[pl.Series, Floats]:
        points = np.zeros((len(self._model.terms), rows))
        for own, term in zip(points, self._model.terms, strict=True):
            bands = banding_in(self._summary).bands[term.feature]
            own[:] = bands.points(term, self._scaling)[lines_for(term, bands.edges, values[term.feature])]
        start = np.round(self._sheet.start.points[0] + self._scaling.per_score * np.ravel(shifts))
        return pl.Series(start + points.sum(axis=0)).cast(pl.Int64), -points

    def _framed(self, rows: list[dict[str, object]]) -> pl.DataFrame:
        return _frame(rows, _BANDED_NUMBERS).drop("class").cast({"points": pl.Int64})


def _frame(rows: list[dict[str, object]], numbers: tuple[str, ...]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema={**dict.fromkeys(_TEXTS, pl.String), **dict.fromkeys(numbers, pl.Float64)})


def _how_to_read(frame: pl.DataFrame) -> Iterator[str]:
    if "per_unit" in frame.columns:
        yield "A band gives points + per_unit × (value − counted_from)."
        if frame["multiplier"].count():
            yield "A group's line multiplies that by its multiplier, and adds its own points."
