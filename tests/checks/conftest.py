import pytest
from checks.planted import make_world
from report.conftest import browser  # noqa: F401


@pytest.fixture(scope="session")
def world():
    return make_world(seed=0)


@pytest.fixture(scope="session")
def model(world):
    return world.fit()
