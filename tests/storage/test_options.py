"""The signatures, the docstrings, the project file and the command line all follow the one declaration of options."""

import inspect
import re
from dataclasses import fields
from pathlib import Path
from typing import get_overloads

import jedi
import pytest
from typer.main import get_command

import plainfeat as pf
from plainfeat.cli import app
from plainfeat.storage.options import OPTION_NAMES, OPTION_SYNTAX, Options
from plainfeat.storage.project_file import ProjectFile, ProjectOptions

NOT_TAKEN = {
    "discover": set(),
    "fit": {"include", "candidates", "max_features", "exclude", "meaning", "text_model", "holidays"},
    "find_features": {"monotone"},
}


def options_of(name):
    return [option for option in fields(Options) if option.name not in NOT_TAKEN[name]]


def keywords_of(function):
    return [each for each in inspect.signature(function).parameters.values() if each.kind >= each.KEYWORD_ONLY]


@pytest.mark.parametrize("name", NOT_TAKEN)
def test_each_signature_has_the_declared_options_with_their_types_and_defaults(name):
    function = getattr(pf, name)
    declared = {option.name: (option.type, option.default) for option in options_of(name)}
    # Only the package itself passes a `Task`.
    declared["task"] = (str | None, None)
    if name == "find_features":
        declared["max_features"] = (int, 50)
    assert len(get_overloads(function)) == (2 if name == "discover" else 0)
    for each in (function, *get_overloads(function)):
        *keywords, last = keywords_of(each)
        assert {keyword.name: (keyword.annotation, keyword.default) for keyword in keywords} == declared
        assert last.name == "progress"


@pytest.mark.parametrize("name", NOT_TAKEN)
def test_each_docstring_has_exactly_the_parameters_of_its_signature(name):
    function = getattr(pf, name)
    sections = inspect.getdoc(function).partition("Parameters\n---")[2].partition("Returns\n---")[0]
    entries = re.findall(r"^([a-z_, ]+?)(?: : .*)?$", sections, re.MULTILINE)
    assert sorted(", ".join(entries).split(", ")) == sorted(inspect.signature(function).parameters)


def test_the_docstring_of_discover_has_each_default():
    stated = dict(re.findall(r"^(\w+) : .*, default=(.*)$", inspect.getdoc(pf.discover), re.MULTILINE))
    _, *optional = inspect.signature(pf.discover).parameters.values()
    assert stated == {parameter.name: repr(parameter.default) for parameter in optional}


def test_the_project_file_has_a_key_for_each_option():
    assert set(OPTION_NAMES) - set(OPTION_SYNTAX) == {"schema", "columns"}
    assert set(ProjectOptions.model_fields) == {"target", *OPTION_SYNTAX}
    assert {"tables", "columns"} <= set(ProjectFile.model_fields)


@pytest.mark.parametrize("command", ["discover", "features"])
def test_the_command_line_has_a_flag_for_each_option(command):
    flags = {parameter.name: parameter.opts for parameter in get_command(app).commands[command].params}
    expected = {name: [f"--{name.replace('_', '-')}"] for name in OPTION_SYNTAX} | {"candidates": ["--candidate"]}
    assert {name: flags[name] for name in OPTION_SYNTAX} == expected


@pytest.mark.parametrize(
    "call",
    [
        "discover(rows, ",
        "discover(rows, target='y', ",
        "discover(rows, {}, 'y', ",
        "fit([], rows, ",
        "find_features(rows, ",
    ],
)
def test_an_editor_completes_every_option(call, tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))
    project = jedi.Project(tmp_path, added_sys_path=[str(Path(pf.__file__).parents[1])])
    code = f"import plainfeat as pf\npf.{call}"
    script = jedi.Script(code, project=project, environment=jedi.InterpreterEnvironment())
    expected = {option.name for option in options_of(call.partition("(")[0])}
    assert {f"{name}=" for name in expected} <= {completion.name for completion in script.complete()}
    signatures = script.get_signatures()
    assert signatures and all(expected <= {each.name for each in signature.params} for signature in signatures)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pf.discover({}, target="y", splits="time"), 'There is no option "splits". Did you mean "split"?'),
        (lambda: pf.fit([], {}, target="y", wieght="w"), 'Did you mean "weight"?'),
        (lambda: pf.find_features({}, target="y", max_feature=3), 'Did you mean "max_features"?'),
        (lambda: pf.fit([], {}, target="y", exclude="x"), "fit keeps every feature, so it takes no exclude."),
        (lambda: pf.find_features({}, target="y", monotone={"x": 1}), "monotone shapes a model"),
    ],
)
def test_an_unknown_option_is_refused_with_advice(call, message):
    with pytest.raises(pf.PlainfeatError, match=re.escape(message)):
        call()


@pytest.mark.parametrize("name", ["refit", "check"])
def test_text_is_not_taken_for_true(name):
    with pytest.raises(pf.PlainfeatError, match=f"{name} is True or False; got 'no'"):
        Options(**{name: "no"})
