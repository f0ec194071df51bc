"""A test that takes `seed` runs once for each seed. `pytest --seeds 50` searches harder than the default."""

import pytest
from reference import letters

from plainfeat.engine.formulas import embedding

SLOW_TO_START = {"browser", "firefox", "mariadb", "postgres", "spark", "spark_frames", "spark_sql"}


@pytest.fixture(autouse=True, scope="session")
def _text_model_that_counts_letters():
    load = embedding.load_network
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            embedding, "load_network", lambda model: letters.embed if str(model) == letters.MODEL else load(model)
        )
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        parameters = getattr(item, "callspec", None)
        chosen = {value for value in parameters.params.values() if isinstance(value, str)} if parameters else set()
        if SLOW_TO_START & {*item.fixturenames, *chosen}:
            item.add_marker(pytest.mark.slow)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seeds", type=int, default=1, help="how many seeds each property test runs with")
    parser.addoption("--first-seed", type=int, default=0, help="the first of those seeds")
    parser.addoption("--worlds", type=int, help="how many new random worlds each law is tested on")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    has_own_seeds = any("seed" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if "seed" in metafunc.fixturenames and not has_own_seeds:
        first = metafunc.config.getoption("--first-seed")
        metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("--seeds")))
