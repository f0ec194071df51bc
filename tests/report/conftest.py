import os
import shutil
import warnings
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.models.scales import Scale

_BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)


class Fitted(NamedTuple):
    model: pf.Model
    rows: pl.DataFrame
    tables: dict | None = None


@pytest.fixture(params=list(Scale))
def scale(request) -> Scale:
    return request.param


@pytest.fixture(scope="session")
def shop() -> Fitted:
    """Simulated customers, a choice among windows of their visits, and an id to leave out."""
    random, start = np.random.default_rng(0), datetime(2024, 1, 1)
    who = np.repeat(np.arange(150), random.integers(5, 60, 150))
    log = pl.DataFrame(
        {
            "customer": [f"secret-{number}" for number in who],
            "visited_at": [start + timedelta(hours=hours) for hours in random.uniform(0, 24 * 300, len(who))],
            "amount": random.gamma(4, 5, len(who)),
        }
    )
    visits = pf.Events("visits", key="customer", time="visited_at", columns={"amount": pf.Column(unit="USD")})
    tables = {"visits": log}
    rows = pf.snapshots(visits, tables, every="month")
    candidates = {f"visits_{days}": visits.last(f"{days}d").count() for days in (20, 60, 90)}
    included = {
        "growth": visits.last("30d").count().ratio_to_earlier(),
        "last_month": visits.previous_calendar("month").sum("amount"),
        "recent": visits.last_events(3).mean("amount"),
    }
    target = visits.next("1mo").sum("amount")
    model = pf.discover(rows, tables, target, time="at", schema=[visits], include=included, candidates=candidates)
    return Fitted(model, rows, tables)


@pytest.fixture(scope="session", params=["diabetes", "breast_cancer", "wine"])
def real(request) -> Fitted:
    """Real measurements that ship with scikit-learn, one for each task, with a tenth of the values blanked."""
    from sklearn import datasets

    data, random = getattr(datasets, f"load_{request.param}")(), np.random.default_rng(0)
    blanked = np.where(random.random(data.data.shape) < 0.1, np.nan, data.data)
    rows = pl.DataFrame(blanked, schema=[str(name) for name in data.feature_names], orient="row").fill_nan(None)
    task = "regression" if request.param == "diabetes" else "classification"
    return Fitted(pf.fit(rows.columns[2:7], rows.with_columns(y=data.target), target="y", task=task), rows)


@pytest.fixture(scope="session")
def hostile() -> Fitted:
    """Every name and value is something that some program would run."""
    random = np.random.default_rng(0)
    values = ["</script><script>window.ran=1</script>", '=HYPERLINK("x")', "\x1b[2J[red]a|b\n# c", "<!--<script>"]
    level, number = random.integers(0, 4, 400), random.normal(size=400)
    name, amount, target = "<img src=x onerror=window.ran=1>", "=1+1 \x1b]0;x\x07", "@SUM(A1)</title><script>ran=1"
    noisy = level + number + random.normal(size=400)
    rows = pl.DataFrame({name: np.take(values, level), amount: number, target: np.take(values, noisy.astype(int) % 3)})
    columns = {amount: pf.Column(unit='"><b id="injected">'), name: pf.Column(kind="category")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pf.PlainfeatWarning)
        return Fitted(pf.fit([name, amount], rows, target=target, columns=columns), rows)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (chromium and driver):
        give_up = pytest.fail if os.environ.get("PLAINFEAT_TESTS_SKIP_NOTHING") == "1" else pytest.skip
        give_up("The report's browser tests need chromium and chromedriver on PATH.")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in (*_BROWSER_FLAGS.split(), *as_root, f"--user-data-dir={tmp_path_factory.mktemp('profile')}"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # Given both paths, selenium looks for nothing and downloads nothing.
    with webdriver.Chrome(options=options, service=webdriver.ChromeService(driver)) as running:
        running.get("about:blank")
        yield running
