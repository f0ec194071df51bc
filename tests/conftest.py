"""A test that takes `seed` runs once for each seed. `pytest --seeds 50` searches harder than the default."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seeds", type=int, default=1, help="how many seeds each property test runs with")
    parser.addoption("--first-seed", type=int, default=0, help="the first of those seeds")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    has_own_seeds = any("seed" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if "seed" in metafunc.fixturenames and not has_own_seeds:
        first = metafunc.config.getoption("--first-seed")
        metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("--seeds")))
