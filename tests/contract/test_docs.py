"""Every example in the manual runs, every link leads somewhere, and nothing public is left out.

A page's blocks run in order, in one folder and with one set of names, after the set-up that ends index.md. A block
marked `title="NAME"` is a file to write. Output and synopses are marked `text`.
"""

import doctest
import inspect
import os
import re
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from pydantic import BaseModel

import plainfeat as pf
from plainfeat.definitions.rules import AGGREGATES, OPERATIONS
from plainfeat.storage import project_file

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "CHANGELOG.md",
    "examples/README.md",
]
PAGES += [page.relative_to(ROOT).as_posix() for page in sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+)")?\n((?s:.*?))^```$', re.MULTILINE)
# The scripts in .ci install, and benchmarks take minutes.
RUN_ELSEWHERE = ("python3 -m venv", "pip install", "python benchmarks/")
LINE_METHODS = {"line_direction": "direction", "line_length": "length", "angle_between": "angle_to"}


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def run_shell(script, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"


@pytest.fixture(scope="module")
def set_up():
    """The shell block and the Python block that the manual tells a reader to run first."""
    return [code for _, _, code in BLOCK.findall(text_of("docs/index.md")) if not code.startswith(RUN_ELSEWHERE)]


@pytest.fixture(scope="module")
def files(set_up, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", folder / "examples")
    run_shell(set_up[0], folder)
    return folder


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::plainfeat.PlainfeatWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(text_of(page))])
def test_a_pages_examples_run_and_give_what_it_shows(page, set_up, files, tmp_path, monkeypatch):
    if "from pyspark" in text_of(page) and os.environ.get("PLAINFEAT_TESTS_SKIP_NOTHING") != "1":
        pytest.importorskip("pyspark")
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "reader"))
    names = {}
    exec("" if page == "README.md" else set_up[1], names)
    for language, title, code in BLOCK.findall(text_of(page)):
        if title:
            Path(title).write_text(code, encoding="utf-8")
        elif code in set_up or code.startswith(RUN_ELSEWHERE):
            continue
        elif language == "sh":
            run_shell(code, Path.cwd())
        elif language == "python":
            exec(compile(code, f"an example in {page}", "exec"), names)
        elif language == "pycon":
            example = doctest.DocTestParser().get_doctest(code, names, page, page, 0)
            assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example, clear_globs=False).failed
            names = example.globs
        else:
            assert language in ("", "text", "sql"), f"Nothing runs this {language} block:\n{code}"


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text_of(page))):
        target = (ROOT / page).parent / file if file else ROOT / page
        headings = re.findall(r"^#+ (.+)", text_of(target), re.MULTILINE) if anchor and target.exists() else []
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in text_of("README.md")] == []


def unmentioned(words, *pages):
    """Those that are not a whole word within some code span."""
    spans = " ".join(re.findall(r"`([^`\n]+)`", BLOCK.sub("", "".join(map(text_of, pages)))))
    return sorted(set(words) - set(re.findall(r"\w+", spans)))


def members(kind):
    own = (base for base in kind.__mro__ if base.__module__.startswith("plainfeat."))
    return {name for base in own for name in vars(base) if not name.startswith("_") and name != "node"}


def test_every_option_is_in_the_docstring_of_discover_or_on_the_page_on_the_search():
    options = set(inspect.signature(pf.discover).parameters)
    assert len(options) > 20
    assert unmentioned(options - set(re.findall(r"\w+", pf.discover.__doc__)), "docs/reference/search.md") == []


def test_every_public_name_has_a_docstring_for_the_reference():
    assert [name for name in pf.__all__ if not inspect.getdoc(getattr(pf, name))] == []


def test_the_page_on_features_has_the_whole_language():
    page = text_of("docs/reference/features.md").replace("\\|", "|")
    spellings = [f"`{name}(" for name in AGGREGATES]
    spellings += [f"`{r.symbol}`" if r.symbol else f"{LINE_METHODS.get(r.name, r.name)}(" for r in OPERATIONS.values()]
    assert [spelling for spelling in spellings if spelling not in page] == []
    words = {fact.name for fact in fields(pf.Column)}.union(*map(members, (pf.Events, pf.Lookup, pf.Feature)))
    assert unmentioned(words, "docs/reference/features.md") == []


def test_the_page_on_the_project_file_has_every_key():
    sections = [kind for kind in vars(project_file).values() if inspect.isclass(kind) and issubclass(kind, BaseModel)]
    keys = {key for section in sections if section is not BaseModel for key in section.model_fields}
    assert len(keys) > 30
    assert unmentioned(keys, "docs/reference/project-file.md") == []


def test_every_file_that_the_page_on_contributing_names_exists():
    folders = ("src", "tests", "benchmarks", "scripts")
    files = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.py")]
    named = re.findall(r"[\w/]+\.py", text_of("docs/contributing.md"))
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
