"""A summary as one HTML page that needs nothing else. Its charts are drawn in the browser, by Observable Plot."""

from plainfeat.definitions.wording.words import capitalised
from plainfeat.inference.findings import ColumnFinding
from plainfeat.models.metrics import METRICS
from plainfeat.models.scorecard import Scaling
from plainfeat.report.backtest import Backtest
from plainfeat.report.found import FoundSummary
from plainfeat.report.page.clusters import tree_of
from plainfeat.report.page.effect_charts import effect_chart, least_span
from plainfeat.report.page.forecast_charts import ForecastCharts
from plainfeat.report.page.joins import join_tree
from plainfeat.report.page.timeline import timeline
from plainfeat.report.page.what_if import what_if
from plainfeat.report.question_words import odds_subject
from plainfeat.report.rendering import render
from plainfeat.report.scorecards.banded_sheet import banded_sheet
from plainfeat.report.scorecards.score_sheet import score_sheet
from plainfeat.report.structure import StructureSummary
from plainfeat.report.summary import Background, Summary
from plainfeat.report.validation import proxy_exhibits, record_exhibits, validation_exhibits
from plainfeat.report.why_not import passed_over

# A scorecard with more numbers than this would take the page past 3 MB.
_MOST_SCORECARD_NUMBERS = 15_000
_MOST_PASSED_OVER = 100


def as_page(
    summary: Summary, note: str | None = None, forecast: ForecastCharts | None = None, backtest: Backtest | None = None
) -> str:
    model, findings = summary.model, summary.findings
    numbers = sum(term.effect_table.size for term in model.terms)
    return _page(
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


def as_structure_page(summary: StructureSummary, note: str | None = None) -> str:
    tree = tree_of(summary.findings.grouping)
    return _page("structure.html", summary, note, title="What structure the data has", tree=tree)


def as_found_page(summary: FoundSummary, note: str | None = None) -> str:
    findings = summary.findings
    exhibits = [*record_exhibits(summary), *proxy_exhibits(summary)]
    return _page("found.html", summary, note, title=summary.title, joins=join_tree(findings.joins), exhibits=exhibits)


def _page(template: str, summary: Background | StructureSummary, note: str | None, **values: object) -> str:
    kinds_by_table: dict[str | None, dict[str, list[ColumnFinding]]] = {}
    for column in summary.findings.columns:
        kinds_by_table.setdefault(column.table, {}).setdefault(column.kind, []).append(column)
    return render(template, note=note, summary=summary, findings=summary.findings, kinds=kinds_by_table, **values)
