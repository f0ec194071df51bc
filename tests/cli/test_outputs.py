import shutil
from pathlib import Path

import pytest

import plainfeat as pf
from plainfeat.api.project import Project


@pytest.mark.parametrize("command", ["predict", "explain", "compute"])
def test_an_output_that_is_an_input_is_refused(files, size_model, refusal, command):
    shutil.copy(files / "loans.csv", "loans.csv")
    assert "is also an input" in refusal(command, size_model, "loans.csv", "-o", Path("loans.csv").absolute())
    assert Path("loans.csv").read_bytes() == (files / "loans.csv").read_bytes()


def test_a_file_that_only_the_project_names_is_an_input_too(demo, refusal):
    shutil.copytree(demo[0], "demo")
    assert "is also an input" in refusal("compute", "demo/plainfeat.toml", "-o", "demo/visits.csv")
    assert "is also an input" in refusal("predict", "demo/model.json", "demo/plainfeat.toml", "-o", "demo/spend.csv")


@pytest.mark.parametrize("folder", ["a_file", "a_file/below", "taken"])
def test_an_unwritable_output_is_noticed_before_the_search(files, refusal, monkeypatch, folder):
    monkeypatch.setattr(Project, "discover", lambda *_: pytest.fail("the search began"))
    Path("a_file").touch()
    Path("taken/report.html").mkdir(parents=True)
    assert "Can't write" in refusal("discover", files / "loans.csv", "--target", "size", "-o", folder)


def test_an_unknown_format_is_refused(files, size_model, refusal):
    assert "End it in .csv" in refusal("predict", size_model, files / "loans.csv", "-o", "scores.txt")


def test_a_failed_report_leaves_the_old_model_and_report_whole(files, size_model, refusal, monkeypatch):
    def fail(*_):
        raise pf.PlainfeatError("The disk is full.")

    def contents():
        return {path.name: path.read_bytes() for path in Path("out").iterdir()}

    shutil.copytree(size_model.parent, "out")
    before = contents()
    monkeypatch.setattr(pf.Model, "report", fail)
    refusal("discover", files / "loans.csv", "--target", "age", "--max-features", 1)
    assert contents() == before


def test_a_failed_prediction_leaves_the_old_scores_whole(files, size_model, refusal):
    Path("scores.csv").write_text("old")
    assert "has no column" in refusal("predict", size_model, files / "orders.csv", "-o", "scores.csv")
    assert Path("scores.csv").read_text() == "old"
