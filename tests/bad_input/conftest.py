import numpy as np
import polars as pl
import pytest

ROWS = 200


@pytest.fixture(scope="package")
def rows():
    """`y` rises with `x` and with `grade`, which is 0 to 3."""
    rng = np.random.default_rng(0)
    x, grade = rng.normal(size=ROWS), np.arange(ROWS) % 4
    return pl.DataFrame({"x": x, "grade": grade, "y": 2 * x + 3 * grade + rng.normal(0, 0.3, ROWS)})


@pytest.fixture(scope="package")
def log():
    """Visits of 40 customers, from January to July 2024."""
    rng = np.random.default_rng(0)
    seconds = 1_704_067_200 + rng.integers(0, 200 * 86_400, 2 * ROWS)
    times = pl.Series(seconds * 10**6).cast(pl.Datetime("us"))
    return pl.DataFrame({"customer": rng.integers(0, 40, 2 * ROWS), "t": times})
