"""Repeats a model's prediction task on new data, for `refit`, `revise` and `backtest`."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.fitting.searching import searched
from plainfeat.api.predictor import Predictor
from plainfeat.api.requests import arguments
from plainfeat.api.requests.request import SearchRequest, make_request
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import Declaration, declaration_of, declared_columns
from plainfeat.definitions.code import Printer
from plainfeat.definitions.columns import with_facts
from plainfeat.definitions.durations import UNIT_SECONDS
from plainfeat.definitions.nodes import Col, Node, TableSpec, rewrite_table, tables_in
from plainfeat.definitions.reader import read_declaration, read_feature
from plainfeat.engine.aggregate.targets import seconds_unobserved
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.sources import ROWS
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.profiles import columns_read
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Levels
from plainfeat.models.question import HOLDOUT_SHARE
from plainfeat.progress import Progress
from plainfeat.search.discovery import search, search_for_trees
from plainfeat.search.results.findings import SearchRecord
from plainfeat.storage.options import DEFAULTS, SELECTION_OPTIONS, Features, Options
from plainfeat.tables.formats.databases import opened, resolve_rows
from plainfeat.tables.table import Table

_FACTS = ("known", "period", "since", "until", "order", "observed_from", "zone")


@dataclass(frozen=True)
class Redeclarations(Printer):
    """Updates a model's feature and table definitions with the user's new table declarations.

    Each definition is printed as code with the new settings, and then parsed again. Parsing passes the new settings on
    to child tables.

    A setting that the new declaration omits keeps its old value. This preserves what was inferred, such as links
    between tables and the times at which values become known. The exception is `observed_until`: if the new declaration
    omits it, the old value is removed.
    """

    given: Mapping[str, TableSpec] = field(default_factory=dict)

    def in_node(self, node: Node) -> Node:
        is_touched = any(table.name in self.given for table in tables_in(node))
        return read_feature(self.node(node)).node if is_touched else node

    def in_table(self, table: TableSpec) -> TableSpec:
        return read_declaration(self.declaration(table)).spec if self.given else table

    def declaration(self, table: TableSpec) -> str:
        if table.parent and table.observed_until == table.parent.table.observed_until:
            table = replace(table, observed_until=None)
        if (new := self.given.get(table.name)) and new.role == table.role:
            facts = {name: getattr(new, name) for name in _FACTS if getattr(new, name) is not None}
            columns = declared_columns(with_facts(dict(table.columns), new.columns))
            table = replace(table, **facts, columns=columns, observed_until=new.observed_until)
        return super().declaration(table)


def _refuse_stale_end(problem: Problem, earlier_seconds: float, redeclared: Mapping[str, TableSpec]) -> None:
    """Raise an error if the target's log extends further past `observed_until` than it did at the earlier fit.

    `observed_until` is the declared end of the log, so a refit would silently ignore the new records. Only the user
    knows up to what time the log is complete, so the user must declare the table again.
    """
    for part in problem.question.fixed_ends:
        table, grown = part.table.stored, seconds_unobserved(problem.batch(), part) - earlier_seconds
        if grown > 0 and not any(spec.name in redeclared for spec in (table, *table.ancestors())):
            raise PlainfeatError(
                f'"{table.name}" was declared with observed_until={table.observed_until}, and now runs '
                f"{grown / UNIT_SECONDS['d']:,.4g} {table.time_unit or 'day'}s further past that, where no label would "
                "count. Pass its declaration as schema=[...], with a later observed_until, with none, or with the "
                "same one to stop there."
            )


def refit(
    model: Predictor,
    rows: Any,
    tables: object,
    target: Any,
    features: Features | None,
    options: Mapping[str, Any],
) -> Predictor:
    changed = {name: Feature(node) for name, node in arguments.named_nodes(features, "features").items()}
    if misplaced := SELECTION_OPTIONS & set(options):
        raise PlainfeatError(f"fit keeps every feature, so it takes no {min(misplaced)}. Use discover to choose.")
    # If `test` chose the holdout rows by a date or a column, that applied only to the old data. Use the default share.
    test = HOLDOUT_SHARE if isinstance(model.question.search.test, str) else model.question.search.test
    with opened(tables) as named:
        again = AskedAgain.of(model, rows, named, target, {"test": test, **options})
        return again.fitted({**again.features, **changed}, changed)


@dataclass(frozen=True)
class AskedAgain:
    """The arguments that repeat a model's prediction task on new data: the original ones, merged with new ones.

    `redeclared` holds the user's new table declarations. `features` holds the model's features, updated with those
    declarations.
    """

    model: Predictor
    rows: Any
    tables: Mapping[str, object]
    target: Any
    options: Options
    features: Mapping[str, Feature]
    redeclared: Redeclarations
    progress: Progress

    @classmethod
    def of(
        cls, model: Predictor, rows: Any, tables: Mapping[str, object], target: Any, given: Mapping[str, Any]
    ) -> Self:
        own, question = model.features, model.question
        arguments.check_given_again(question, target, given)
        stated = [table.spec for table in arguments.declarations(given.get("schema"))]
        # A table can also be declared inside a new target formula, or by passing a declared event log as `rows`.
        implied = tables_in(target.node) if isinstance(target, Feature) else []
        implied += [rows.spec] if isinstance(rows, History) else []
        redeclared = Redeclarations(given={spec.name: spec for spec in (*implied, *stated) if not spec.rollup})
        asked = _options_of(model)

        if rows is not None and not isinstance(rows, History):
            rows = Table.open(resolve_rows(rows, tables), "rows", frozen=own.readings.get(ROWS, {}), learning=True)
        elif (population := question.population) is not None:
            rows = declaration_of(redeclared.in_table(population.table)) if rows is None else rows
            where = Feature(redeclared.in_node(population.where)) if population.where else None
            asked = replace(
                asked,
                every=population.every,
                where=where,
                population=population.members.name if population.members else None,
            )
        elif rows is None:
            raise PlainfeatError("This model was fitted on rows that you supplied, so it needs such rows to refit.")
        if target is None:
            node = redeclared.in_node(question.target)
            target = node.name if isinstance(node, Col) else Feature(node)

        options = asked.updated({name: value for name, value in given.items() if name != "progress"})
        earlier = list(map(redeclared.in_table, question.tables))
        # If a table is declared again, it keeps each earlier setting that the new declaration doesn't mention.
        tables_now = [*map(Redeclarations(given={spec.name: spec for spec in earlier}).in_table, stated)]
        tables_now += [spec for spec in earlier if all(spec.name != new.name for new in stated)]
        options = replace(
            options,
            schema=list(map(declaration_of, tables_now)),
            columns=with_facts(question.columns, declared_columns(given.get("columns"))),
            exclude=[*arguments.names(asked.exclude, "exclude"), *arguments.names(given.get("exclude"), "exclude")],
            protected=[*model.findings.protected, *arguments.names(given.get("protected"), "protected")],
            monotone={**question.search.monotone, **arguments.monotone_constraints(given.get("monotone"))},
        )
        features = {name: Feature(redeclared.in_node(feature.node)) for name, feature in own.items()}
        progress = arguments.progress_of(given.get("progress"))
        return cls(model, rows, tables, target, options, features, redeclared, progress)

    def request(
        self, features: Mapping[str, Feature], is_searched: bool, changed: Collection[str] = ()
    ) -> SearchRequest:
        """Read the data, and return a request to fit `features`.

        If `is_searched` is true, the request also allows a search for more features.
        """
        options = replace(self.options, max_features=len(features), meaning=False, text_model=None)
        return self._request(replace(options, candidates=None if is_searched else {}), features, changed)

    def fitted(self, features: Mapping[str, Feature], changed: Collection[str] = ()) -> Predictor:
        """Fit exactly these features. `changed` names those that are new or have a new definition."""
        earlier, request = self.model.question.search, self.request(features, is_searched=False, changed=changed)
        return self._run(request.with_saved_options(max_features=earlier.max_features, meaning=earlier.meaning))

    def searched(
        self, features: Mapping[str, Feature], changed: Collection[str], dropped: Collection[Node]
    ) -> Predictor:
        """Keep these features, and search for more, up to `max_features`. No `dropped` feature is chosen again."""
        offered = self.model.question.search.candidates
        usable = {n: Feature(node) for n, node in (offered or {}).items() if n not in features and self._can_read(node)}
        options = replace(self.options, candidates=None if offered is None else usable)
        request = self._request(options, features, changed)
        turned_down = (*self.model.question.search.turned_down, *dropped)
        request = replace(request, steering=replace(request.steering, turned_down=turned_down))
        return self._run(request.with_saved_options(turned_down=turned_down))

    def _run(self, request: SearchRequest) -> Predictor:
        return searched(request, self.progress, search_for_trees if self.model.findings.for_trees else search)

    def _can_read(self, node: Node) -> bool:
        names = {name for table, name in columns_read(node) if table is None}
        has_columns = not isinstance(self.rows, Table) or all(map(self.rows.has, names))
        return has_columns and all(table.stored.name in self.tables for table in tables_in(node))

    def _tables_for(self, options: Options, features: Iterable[Feature]) -> tuple[dict[str, object], list[Declaration]]:
        """Return the tables to read, and their declarations. If there is no search, unused tables are not read."""
        offered = options.candidates.values() if isinstance(options.candidates, Mapping) else ()
        formulas = [each for each in (*features, *offered, self.target, options.where) if isinstance(each, Feature)]
        named = {table.name for each in formulas for table in tables_in(each.node)}
        named |= _names_in([self.rows.spec]) if isinstance(self.rows, History) else set()
        has_text = isinstance(options.where, str) or (isinstance(self.target, str) and "(" in self.target)
        infers = options.candidates is None or has_text
        given = self.tables.keys() & (self.tables if infers else named)

        def without_missing_links(spec: TableSpec) -> TableSpec:
            return replace(spec, links=tuple(link for link in spec.links if link.lookup.name in given))

        declared = [table.spec for table in arguments.declarations(options.schema)]
        specs = [rewrite_table(spec, without_missing_links) for spec in declared]
        specs = [spec for spec in specs if _names_in([spec]) <= given]
        # A child table, such as order items, is left out if its parent table (orders) was not supplied. Otherwise its
        # settings would be inferred afresh, and it could lose a setting that prevents leakage.
        lost = _names_in(declared) - _names_in(specs) - named if infers else set()
        # Reuse the original fit's formats: a few dates such as 02/05 cannot show whether the day comes first.
        readings = self.model.features.readings
        database = Database(self.tables, readings, learning=True)
        tables = {name: data for name, data in self.tables.items() if name not in lost}
        tables |= {name: database.table(name) for name in given - lost if readings.get(name)}
        return tables, list(map(declaration_of, specs))

    def _request(self, options: Options, features: Mapping[str, Feature], changed: Collection[str]) -> SearchRequest:
        """Build the request that fits `features` to the new data.

        A feature that was categorical or target-encoded in the old model is treated the same way, unless it is in
        `changed`.
        """
        model, earlier = self.model, self.model.question
        declared = [table.spec for table in arguments.declarations(options.schema)]
        tables, schema = self._tables_for(options, features.values())
        own = FeatureSet(features, model.features.time, columns=model.features.columns)
        remembered = {*model.features.columns, *earlier.columns, *earlier.search.monotone, *_banned(model)}
        options = replace(options, schema=schema, include=own)
        request = make_request(self.rows, tables, self.target, options, remembered)
        record = model.findings.record or SearchRecord()
        _refuse_stale_end(request.problem, record.unobserved_seconds, self.redeclared.given)

        categories = {term.feature for term in model.additive.terms if isinstance(term.basis, Levels)}
        learned, categories = set(model.findings.learned) - set(changed), categories - set(changed)
        steering = replace(request.steering, learned=frozenset(learned), categories=frozenset(categories))
        # The new model keeps all earlier table declarations and user-supplied candidates, even if they are unused here.
        new = [spec for spec in request.question.tables if all(spec.name != known.name for known in declared)]
        offered = earlier.search.candidates
        offered = offered and {name: self.redeclared.in_node(node) for name, node in offered.items()}
        question = replace(request.question, tables=(*declared, *new), columns=options.columns or {})
        own_names = frozenset({*own_features(model), *changed})
        request = replace(request, steering=steering, question=question, own_features=own_names)
        return request.with_saved_options(candidates=offered, turned_down=earlier.search.turned_down)


def own_features(model: Predictor) -> list[str]:
    """Return the names of the features that the user supplied.

    An older model file has no `provenance`. There, the user's features are the ones whose `chosen_in` is None.
    """
    if (provenance := model.findings.provenance) is not None:
        return list(provenance.own_features)
    return [feature.name for feature in model.findings.features if feature.chosen_in is None]


def _options_of(model: Predictor) -> Options:
    question, search = model.question, model.question.search
    return replace(
        DEFAULTS,
        horizon=str(question.horizon) if question.horizon else None,
        label_delay=str(question.label_delay) if question.label_delay else None,
        entity=question.entity or None,
        weight=None if "weight" in question.unnamed else question.weight,
        exposure=question.exposure,
        split=question.split,
        positive=model.additive.task.positive,
        task="regression" if model.additive.task.name == "regression" else "classification",
        metric=model.findings.metric,
        exclude=_banned(model),
        test=search.test,
        refit=search.refit,
        check=search.check,
        seed=search.seed,
        holidays=search.holidays,
        meaning=search.meaning is not None and (search.meaning.phrases or True),
        text_model=search.meaning.model if search.meaning else None,
    )


def _banned(model: Predictor) -> list[str]:
    """Return the columns and tables that no feature may use.

    They are those that the user excluded, and the column that marks the holdout rows, if there is one.
    """
    search, columns = model.question.search, {column.name for column in model.findings.columns if not column.table}
    is_column = isinstance(search.test, str) and (search.test in columns or not search.test[:4].isdigit())
    return [*search.exclude, *([str(search.test)] if is_column else [])]


def _names_in(specs: Iterable[TableSpec]) -> set[str]:
    """Return the names of these tables and their parent tables, and of the lookup tables that they link to."""
    owners = [table for spec in specs for table in (spec.stored, *spec.stored.ancestors())]
    return {table.name for owner in owners for table in (owner, *owner.linked())}
