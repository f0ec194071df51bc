"""Writes a summary as one self-contained HTML page. Observable Plot draws its charts in the browser."""

from os import PathLike

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.wording.words import capitalised
from plainfeat.inference.findings import ColumnFinding
from plainfeat.models.metrics import METRICS
from plainfeat.models.scorecard import Scaling
from plainfeat.report.backtest import Backtest
from plainfeat.report.page.clusters import tree_of
from plainfeat.report.page.effect_charts import effect_chart, least_span
from plainfeat.report.page.forecast_charts import ForecastCharts
from plainfeat.report.page.joins import join_tree
from plainfeat.report.page.timeline import timeline
from plainfeat.report.page.what_if import what_if
from plainfeat.report.question_words import odds_subject
from plainfeat.report.rendering import write_page
from plainfeat.report.scorecards.score_sheet import banded_sheet, score_sheet
from plainfeat.report.summary import Background, FoundSummary, StructureSummary, Summary
from plainfeat.report.validation import validation_exhibits
from plainfeat.report.why_not import passed_over

# A scorecard with more numbers than this is left out of the HTML page, because it would make the page larger than 3 MB.
_MOST_SCORECARD_NUMBERS = 15_000
_MOST_PASSED_OVER = 100


def write_model_page(
    path: str | PathLike[str],
    summary: Summary,
    note: str | None,
    forecast: ForecastCharts | None,
    backtest: Backtest | None = None,
) -> None:
    model, findings = summary.model, summary.findings
    numbers = sum(term.effect_table.size for term in model.terms)
    _write(
        path,
        "model.html",
        summary,
        note,
        title=summary.title,
        outcome=capitalised(summary.outcome),
        odds=odds_subject(summary.question, model.task),
        metric=METRICS[findings.metric],
        effect_charts=[effect_chart(model, card) for card in summary.features],
        least_span=least_span(model),
        banded=banded_sheet(summary, Scaling(model.scale)) if findings.descriptives.banding else None,
        forecast=forecast,
        exhibits=validation_exhibits(summary, backtest),
        what_if=what_if(summary),
        timeline=timeline(summary),
        passed_over=passed_over(summary)[:_MOST_PASSED_OVER],
        joins=join_tree(findings.joins),
        tree=tree_of(findings.grouping),
        sheet=score_sheet(summary, Scaling(model.scale)) if numbers <= _MOST_SCORECARD_NUMBERS else None,
    )


def write_structure_page(path: str | PathLike[str], summary: StructureSummary, note: str | None) -> None:
    tree = tree_of(summary.findings.grouping)
    _write(path, "structure.html", summary, note, title="What structure the data has", tree=tree)


def write_found_page(
    path: str | PathLike[str], summary: FoundSummary, note: str | None, backtest: Backtest | None
) -> None:
    _write(
        path,
        "found.html",
        summary,
        note,
        title=summary.title,
        metric=METRICS[summary.findings.metric],
        joins=join_tree(summary.findings.joins),
        exhibits=validation_exhibits(summary, backtest),
    )


def _write(
    path: str | PathLike[str], template: str, summary: Background | StructureSummary, note: str | None, **values: object
) -> None:
    kinds_by_table: dict[str | None, dict[str, list[ColumnFinding]]] = {}
    for column in summary.findings.columns:
        # An excluded column is never inspected, so its kind, "text", is only a placeholder. Show "not read" instead.
        kind = "not read" if column.left_out and column.kind == Kind.TEXT else column.kind
        kinds_by_table.setdefault(column.table, {}).setdefault(kind, []).append(column)
    write_page(path, template, note=note, summary=summary, findings=summary.findings, kinds=kinds_by_table, **values)
