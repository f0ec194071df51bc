"""Fills the HTML templates, and escapes every value that goes into them."""

from functools import cache
from importlib.resources import files
from os import PathLike

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from plainfeat.definitions.wording.words import counted, share_words
from plainfeat.errors import printable
from plainfeat.report.inert import script_json
from plainfeat.tables.formats.writing import write_atomically


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


def write_page(path: str | PathLike[str], template: str, **values: object) -> None:
    page = render(template, **values)
    write_atomically(path, lambda target: target.write_text(page, encoding="utf-8"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"json": lambda data: Markup(script_json(data)), "share": share_words, "counted": counted}
    environment.globals["asset"] = _asset
    return environment


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "assets" / name).read_text(encoding="utf-8"))
