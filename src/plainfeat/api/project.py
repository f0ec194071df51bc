"""A project: the data files, table declarations, features and options for one prediction task."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.requests import arguments
from plainfeat.api.snapshots import snapshots
from plainfeat.definitions.builders.expressions import Feature, col
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.columns import numeric_clock
from plainfeat.definitions.reader import read_feature
from plainfeat.engine.snapshots import AT, Moment
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.progress import Progress
from plainfeat.search.candidates import name_for
from plainfeat.storage.project_file import ProjectContents, ProjectOptions, read_project, validated
from plainfeat.tables.connections.addresses import is_address
from plainfeat.tables.formats.databases import opened, resolve_rows
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.api.found_features import FoundFeatures
    from plainfeat.api.model import Model
    from plainfeat.api.structure import Structure


@dataclass(frozen=True)
class Project(ProjectContents):
    """The files, declarations, features and options of a project file. `load_project` makes one."""

    @property
    def feature_set(self) -> FeatureSet:
        """The features in the project's `[features]` section."""
        time = AT if isinstance(self.rows, History) else self.options.time
        clock = {time: numeric_clock(unit)} if time and (unit := self.options.time_unit) else {}
        return FeatureSet(self.features, time, columns={**clock, **self.columns})

    @property
    def files(self) -> list[Path]:
        """The paths of all the data files that the project reads."""
        database = [] if self.database is None or is_address(self.database) else [Path(self.database)]
        return [*([] if isinstance(self.rows, History) else [self.rows]), *self.tables.values(), *database]

    @contextmanager
    def opened(self) -> Iterator[Mapping[str, object]]:
        """Open the project's database, if it has one, and yield a mapping from names to all of its tables.

        If a data file and a database table have the same name, the file is used.
        """
        with opened(self.database) as stored:
            yield {**stored, **self.tables}

    def with_options(self, **options: Any) -> Self:
        """Return a copy of the project with other options.

        Parameters
        ----------
        **options
            `target` and the options of `discover`, with values as in the project file. An option that is None keeps its
            present value.
        """
        given = {name: value for name, value in options.items() if value is not None}
        return replace(self, options=validated(ProjectOptions, vars(self.options) | given))

    def rows_at(self, at: Moment | None = None) -> Any:
        """Return the project's prediction rows.

        If the rows are in a file, return the file's path. If they are generated from an event log, return a data frame.

        Parameters
        ----------
        at : str, date, datetime or int, default=None
            For a log: the one prediction time to make rows for. By default, rows are made at the interval
            `every`, which is a month if the project has none, or 1 if time is a number.
        """
        with self.opened() as tables:
            return self.rows_in(tables, at)

    def rows_in(self, tables: Mapping[str, object], at: Moment | None = None) -> Any:
        """Return the project's prediction rows, as `rows_at` does, but from `tables` that are already open."""
        if not isinstance(self.rows, History):
            if at is not None:
                raise PlainfeatError(f"A time picks rows from a log, but this project's rows are {self.rows.name}.")
            return resolve_rows(self.rows, tables)
        where = None if self.options.where is None else read_feature(self.options.where, self.schema)
        every = self.options.every or (1 if self.rows.spec.time_unit else "month")
        if at is not None:
            # A step of "1d" keeps the exact time `at`. A step of "month" would move it to the start of a month.
            every = 1 if self.rows.spec.time_unit else "1d"
        population = arguments.population_lookup(self.options.population, self.rows.spec, self.schema)
        return snapshots(self.rows, tables, every, where, start=at, end=at, population=population)

    def discover(self, progress: Progress | None = None) -> "Model | Structure":
        """Run `pf.discover` on the project.

        If the project file has an `include` option, the model always keeps the features listed there. Otherwise it
        always keeps every feature that the file defines, except those listed in `candidates`.

        Parameters
        ----------
        progress : callable, default=None
            As for `pf.discover`.
        """
        from plainfeat.api.discovery import discover

        with self.opened() as tables:
            found: Model | Structure = discover(**self._arguments(tables), progress=progress)
        return found

    def find_features(self, progress: Progress | None = None) -> "FoundFeatures":
        """Run `pf.find_features` on the project. `include` and `progress` work as in `Project.discover`."""
        from plainfeat.api.discovery import find_features

        with self.opened() as tables:
            return find_features(**self._arguments(tables), progress=progress)

    def _arguments(self, tables: Mapping[str, object]) -> dict[str, Any]:
        rows = self.rows if isinstance(self.rows, History) else Table.open(self.rows_in(tables), "rows", learning=True)
        given = self.options.stated(*ProjectOptions.model_fields)
        offered = given.get("candidates")
        included = given.get("include", [name for name in self.features if name not in (offered or ())])
        given["include"] = self._features_for(included, "include", rows)
        if offered is not None:
            given["candidates"] = self._features_for(offered, "candidates", rows)
            if not offered:
                given.setdefault("max_features", len(given["include"]))
        return {"rows": rows, "tables": tables, "schema": self.schema, "columns": self.columns, **given}

    def _features_for(self, texts: Iterable[str], option: str, rows: Table | History) -> dict[str, Feature]:
        """Return a dict from name to feature.

        Each of `texts` is the name of a feature in the project file, a column name or a formula.
        """
        named = {}
        for text in texts:
            if text in self.features:
                named[text] = self.features[text]
            elif isinstance(rows, Table) and rows.has(text):
                named[text] = col(text)
            elif "(" in text or "[" in text:
                feature = read_feature(text, self.schema)
                named[name_for(feature.node, [*named, *self.features])] = feature
            else:
                choices = [*self.features, *(rows.names if isinstance(rows, Table) else ())]
                raise PlainfeatError(
                    f'{option} names "{text}", which is neither a feature nor a column of the rows. '
                    + did_you_mean(text, choices)
                )
        return named


def load_project(path: str | PathLike[str]) -> Project:
    """Read a project file. Its data is opened only when it is needed.

    Parameters
    ----------
    path : str or path
        The TOML file, usually `plainfeat.toml`.

    Returns
    -------
    Project

    Examples
    --------
    >>> import pathlib, tempfile, plainfeat as pf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "plainfeat.toml")
    ...     _ = path.write_text('rows = "homes.csv"\\ntarget = "price"')
    ...     print(pf.load_project(path).rows.name)
    homes.csv
    """
    return Project(**vars(read_project(path)))
