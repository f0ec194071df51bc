"""The manual as a site: it builds with no warning, and works in a browser with nothing from other sites."""

import json
import os
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    page.relative_to(ROOT / "docs").as_posix().removesuffix(".md").removesuffix("index")
    for page in sorted(ROOT.glob("docs/**/*.md"))
]
LAPTOP = {"width": 1280, "height": 900, "deviceScaleFactor": 1, "mobile": False}
CUT_OFF_TABLES = """
const edge = document.querySelector("article").getBoundingClientRect().right;
return [...document.querySelectorAll("article table")]
  .filter((table) => table.scrollWidth > table.clientWidth + 1 || table.getBoundingClientRect().right > edge + 1)
  .map((table) => table.rows[0].innerText);
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The address of the built site. Its search needs a server."""
    if os.environ.get("PLAINFEAT_TESTS_SKIP_NOTHING") != "1":
        pytest.importorskip("material")
    folder = tmp_path_factory.mktemp("site")
    # mkdocstrings formats signatures with the ruff that it finds on PATH.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", folder]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": path}, check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def visit(browser, site):
    """Opens a page on a laptop's screen. Afterwards, every request must have gone to the site itself."""

    def opened(page):
        browser.get(site + page)
        assert browser.execute_script("return innerWidth") == LAPTOP["width"]
        return browser

    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", LAPTOP)
    browser.get_log("performance")
    yield opened
    browser.get("about:blank")
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert [url for url in sent if not url.startswith((site, "data:", "about:"))] == []


@pytest.mark.parametrize("page", PAGES)
def test_no_table_is_cut_off(visit, page):
    assert visit(page).execute_script(CUT_OFF_TABLES) == []


def test_a_table_that_is_too_wide_would_be_noticed(visit):
    page = visit("glossary")
    page.execute_script("document.querySelector('article td').textContent = 'w'.repeat(200)")
    assert page.execute_script(CUT_OFF_TABLES) != []


def test_code_has_colours(visit):
    colours = "return [...document.querySelectorAll('pre code span')].map((word) => getComputedStyle(word).color)"
    assert len(set(visit("tutorial").execute_script(colours))) > 2


def test_a_search_for_a_call_finds_its_reference(visit, site):
    from selenium.webdriver.support.wait import WebDriverWait

    page = visit("?q=pf.discover")
    links = "return [...document.querySelectorAll('.md-search-result__link')].map((link) => link.href)"
    best = WebDriverWait(page, 60).until(lambda _: page.execute_script(links))[:3]
    assert any(link.startswith(f"{site}reference/api/") and link.endswith("#plainfeat.discover") for link in best), best
