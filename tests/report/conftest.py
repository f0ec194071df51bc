import json
import os
import shutil
import warnings
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from report.pages import LAYOUT_FAULTS, WIDE

import plainfeat as pf
from plainfeat.models.scales import Scale

GRADES = ["poor", "fair", "good", "excellent"]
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


def _programs(browser_names: tuple[str, ...], driver_name: str) -> tuple[str, str]:
    found, driver = next(filter(None, map(shutil.which, browser_names)), None), shutil.which(driver_name)
    if not (found and driver):
        give_up = pytest.fail if os.environ.get("PLAINFEAT_TESTS_SKIP_NOTHING") == "1" else pytest.skip
        give_up(f"The report's browser tests need {browser_names[0]} and {driver_name} on PATH.")
    return found, driver


@pytest.fixture(scope="session")
def firefox():
    """It asks for dark pages, so that between them the two browsers draw both themes."""
    found, driver = _programs(("firefox", "firefox-esr"), "geckodriver")
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    # conda-forge's `firefox` is a script, and geckodriver wants the program itself.
    options.binary_location = shutil.which("firefox", path=Path(found).with_name("FirefoxApp")) or found
    options.enable_bidi = True
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("layout.css.prefers-color-scheme.content-override", 0)
    with webdriver.Firefox(options=options, service=webdriver.FirefoxService(driver)) as running:
        yield running


@pytest.fixture(params=["browser", "firefox"], ids=["chromium", "firefox"])
def show(request, tmp_path):
    """Opens a model's report. Its layout must be sound, and in Chromium there must be no error and no request."""
    running, path = request.getfixturevalue(request.param), tmp_path / "report.html"
    keeps_logs = request.param == "browser"

    def opened(model, width=WIDE, note=None, **forecast):
        model.report(path, note, **forecast)
        assert path.stat().st_size < 3_000_000
        if keeps_logs:
            screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
            running.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        else:
            viewport = {"width": width, "height": 900}
            running.browsing_context.set_viewport(context=running.current_window_handle, viewport=viewport)
        running.get(path.as_uri())
        assert running.execute_script("return innerWidth") == width
        assert running.execute_script(LAYOUT_FAULTS) == []
        return running

    for log in ("browser", "performance") * keeps_logs:
        running.get_log(log)
    yield opened
    if keeps_logs:
        assert running.get_log("browser") == []
        events = [json.loads(entry["message"])["message"] for entry in running.get_log("performance")]
        sent = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
        assert {url for url in sent if not url.startswith(("data:", "about:"))} == {path.as_uri()}


@pytest.fixture(scope="session")
def loans() -> Fitted:
    """Simulated applicants, under features that share columns and use many kinds of formula."""
    random, count = np.random.default_rng(0), 1_500
    start = datetime(2023, 1, 1)
    rows = pl.DataFrame(
        {
            "debt": random.gamma(2, 4_000, count).round(),
            "income": random.lognormal(10, 0.4, count).round(2),
            "late": random.poisson(1.2, count),
            "months": np.where(random.random(count) < 0.1, -1, random.integers(0, 120, count)),
            "grade": random.choice(GRADES, count),
            "branch": random.integers(100, 170, count),
            "owner": random.random(count) < 0.4,
            "lat": random.uniform(50, 54, count),
            "lon": random.uniform(-3, 1, count),
            "opened": [start - timedelta(minutes=int(n)) for n in random.integers(0, 10**6, count)],
            "applied": [start + timedelta(minutes=int(n)) for n in random.integers(0, 10**6, count)],
            "stands_for": random.choice([0.5, 4.5], count),
        }
    )
    risk = rows.select(
        2 * pl.col("debt") / pl.col("income")
        + 0.5 * pl.col("late")
        + 1.2 * (pl.col("lat") > 52)
        - 3
        + pl.col("grade").replace_strict(GRADES, [0.8, -0.6, 0.3, -0.2])
        + (pl.col("months") == -1)
    ).to_series()
    blanked = [
        pl.when(pl.Series(random.random(count) > 0.05)).then(name).name.keep() for name in ("income", "grade", "owner")
    ]
    rows = rows.with_columns(*blanked, outcome=np.where(random.logistic(size=count) < risk.to_numpy(), "bad", "good"))
    col = pf.col
    area = col("lat").floor().together_with(col("lon").floor())
    features = {
        "debt": col("debt"),
        "burden": col("debt").per(col("income")),
        "late": col("late"),
        "months": col("months"),
        "no_job": col("months", codes=[-9]) == -1,
        "grade": col("grade"),
        "is_fine": (col("grade") >= "good") | ~col("owner"),
        "late_by_grade": col("late").for_each(col("grade")),
        "owners_income": pf.when(col("owner") & (col("late") < 2), col("income").log(), None),
        "branch": col("branch").look_up({str(number): number % 7 for number in range(100, 150)}, 3),
        "area": area.look_up({f"{lat} & {lon}": lat for lat in range(50, 54) for lon in range(-3, 1)}),
        "weekday": col("applied").weekday_name(),
        "tenure": col("applied").time_since(col("opened"), "months").bands([12, 24]),
    }
    columns = {"months": pf.Column(codes=[-1]), "grade": pf.Column(levels=GRADES)}
    model = pf.fit(features, rows, target="outcome", columns=columns, weight="stands_for", split="random")
    return Fitted(model, rows)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    chromium, driver = _programs(("chromium", "chromium-browser"), "chromedriver")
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
