"""A reviewer with the printed scorecard and a calculator. It shares no code with the library."""

import html
import re

NUMBER = r"-?[\d.]+"


def table_rows(markdown: str) -> list[list[str]]:
    lines = [line for line in markdown.splitlines() if line.startswith("|") and not line.startswith("| ---")]
    return [[plain(cell.strip()) for cell in re.split(r"(?<=\s)\|", line[1:])[:-1]] for line in lines]


def plain(markdown: str) -> str:
    return html.unescape(re.sub(r"\\(.)", r"\1", markdown))


def predict(markdown: str, values: list) -> list[float]:
    """`values` has one for each of the scorecard's features, in its order. A curve for each group takes a pair."""
    opening, *sections = markdown.replace("−", "-").split("\n## ")
    totals = [float(points) for points in table_rows(opening)[1][1:]]
    for section, value in zip(sections, values, strict=True):
        bands = table_rows(section)[1:]
        if isinstance(value, tuple):
            value, group = value
            groups = dict.fromkeys(words.split("; ")[0].removeprefix("group ") for words, *_ in bands)
            start = f"group {_band_for(group, list(groups))}; "
            bands = [[words.removeprefix(start), *points] for words, *points in bands if words.startswith(start)]
        points = {words: rest for words, *rest in bands}
        own = points[_band_for(value, list(points))]
        totals = [total + _worked_out(formula, value=value) for total, formula in zip(totals, own, strict=True)]
    formula = re.search(r" = (.+?)(?:, in .+?)?\.(?:\s|$)", plain(opening))[1]
    results = [_worked_out(formula, total=total) for total in totals]
    return [result / sum(results) for result in results] if "divided by the sum" in opening else results


def _band_for(value, bands: list[str]) -> str:
    if value is None:
        return "is missing"
    if isinstance(value, bool | str):
        spelled = f'"{value}"' if isinstance(value, str) else ("yes" if value else "no")
    else:
        spelled = f"{value:g}"
    named = [words for words in (f"is special code {spelled}", f"is {spelled}", "is anything else") if words in bands]
    if named:
        return named[0]
    (holding,) = [words for words in bands if not words.startswith("is ") and _holds(words, value)]
    return holding


def _holds(words: str, value: float) -> bool:
    low, high = re.search(f"from ({NUMBER})", words), re.search(f"below ({NUMBER})", words)
    return (not low or value >= float(low[1])) and (not high or value < float(high[1]))


def _worked_out(formula: str, **known: float) -> float:
    assert re.fullmatch(r"([-+×/^()\d. ]|value|total)+", formula), formula
    return eval(formula.replace("×", "*").replace("^", "**"), known)
