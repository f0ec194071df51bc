"""The pages about features show examples that run, and leave out no part of the language."""

import doctest
from pathlib import Path

import pytest

from plainfeat.definitions.rules import AGGREGATES, OPERATIONS

DOCS = Path(__file__).parents[2] / "docs"
LINE_METHODS = {"line_direction": "direction", "line_length": "length", "angle_between": "angle_to"}


@pytest.mark.parametrize("page", ["encodings.md", "features.md", "values.md"])
def test_the_examples_give_what_the_page_shows(page):
    result = doctest.testfile(str(DOCS / page), module_relative=False, optionflags=doctest.ELLIPSIS, encoding="utf-8")
    assert result.attempted and not result.failed


def test_every_aggregate_and_operation_is_documented():
    page = (DOCS / "features.md").read_text(encoding="utf-8").replace("\\|", "|")
    spellings = [f"`{name}(" for name in AGGREGATES]
    spellings += [f"`{r.symbol}`" if r.symbol else f"{LINE_METHODS.get(r.name, r.name)}(" for r in OPERATIONS.values()]
    assert [spelling for spelling in spellings if spelling not in page] == []
