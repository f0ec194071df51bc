"""The laws of the life cycle and of refusal: a state machine takes a model through any sequence of steps.

The machine keeps its own list of what was declared and banned, and checks it by changing the data.
"""

import pickle
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from backends.databases import DuckDB
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from laws.spellings import START, Writer, spellings
from laws.test_laws import written
from laws.worlds import PEOPLE, TODAY, UNDATABLE, World, designs

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.sources import declaration_of

pytestmark = pytest.mark.filterwarnings("ignore::plainfeat.PlainfeatWarning")
# The day that is scored, and the days for which an order's amount is declared to be unknown.
DAY, DELAY = 560, 20
# Hypothesis starts with its simplest case, and after ten it mostly varies earlier ones. So new worlds come in batches.
BATCH = 9
# Columns of the rows that tell the target, so that a search takes them unless they are banned.
HINTS = ("hint", "rumour", "guess")
BANS = (*HINTS, "kind", "amount", "grams", "age", "plan", "items", "bills", "plans", "parcels", "bookings")
ODD_VALUES = (None, True, -1, 2.5, "", "nothing", ["nothing"], [1], [[]], {}, {"nothing": 1}, {1: None}, col("nothing"))
ARGUMENTS = {
    "refit": ("rows", "tables", "target", "features", "schema", "columns", "monotone", "test", "weight", "entity"),
    "revise": ("drop", "add", "exclude", "max_features", "holidays", "meaning", "metric", "seed", "horizon", "where"),
    "predict": ("rows", "tables", "check"),
    "predict_interval": ("coverage",),
    "forecast": ("tables", "now", "coverage"),
    "evaluate": ("rows", "tables", "target", "by"),
    "compare_with": ("other",),
    "backtest": ("periods", "by", "compare_with"),
    "explain": ("of_class",),
    "reasons": ("top", "of_class"),
    "drift": ("tables", "target", "ignore"),
    "prepare": ("tables",),
    "eligible": ("at",),
    "why_not": ("name",),
    "with_features": ("features",),
    "with_coverage": ("coverage",),
    "to_sql": ("dialect", "rows", "row_id", "zone", "coverage"),
}


@dataclass(frozen=True)
class Choices:
    """start: how the first model is made. late_amounts: where the delay of the amounts is declared, if anywhere."""

    start: str
    is_binary: bool
    excluded: frozenset[str]
    late_amounts: str | None
    falls_with_guess: bool
    options: dict


choices = st.builds(
    Choices,
    st.sampled_from(["discover", "discover", "candidates", "fit"]),
    st.booleans(),
    st.frozensets(st.sampled_from(BANS), max_size=3),
    st.sampled_from(["columns", "schema", None]),
    st.booleans(),
    st.fixed_dictionaries(
        {},
        optional={"seed": st.integers(1, 9), "test": st.sampled_from([0, 0.3]), "refit": st.just(False)},
    ),
)
places = st.integers(0, 99)


class LifeCycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()

    def teardown(self):
        self.stack.close()

    @initialize(design=designs(), spelling=spellings, chosen=choices, most=st.integers(2, 4))
    def find(self, design, spelling, chosen, most):
        # A numeric clock takes no delays.
        chosen = replace(chosen, late_amounts=None) if design.clock == "numbers" else chosen
        self.world, self.spelling, self.chosen = World(design), spelling, chosen
        self.writer = self.stack.enter_context(written(self.world, spelling))
        self.frames = Writer(self.world, replace(spelling, route="polars"), None)
        self.file = Path(self.stack.enter_context(tempfile.TemporaryDirectory())) / "model.json"
        self.is_from_log, self.name = design.rows == "from the log", self.writer.name
        self.today, self.scored = self.world.export(), self.with_hints(self.world.rows_at(DAY), 0)
        self.names = {*self.today, *(name for table in self.today.values() for name in table.columns)}
        self.names |= set() if self.is_from_log else set(HINTS)
        self.excluded = set() if chosen.start == "fit" else set(chosen.excluded & self.names)
        self.turned_down, self.added, self.protected = [], [], set()
        self.is_monotone = chosen.falls_with_guess and not self.is_from_log

        options = {**self.writer.options, **chosen.options}
        self.orders = self.writer.orders
        if chosen.late_amounts:
            self.orders = self.with_late_amounts(self.orders)
            late = dict(self.orders.spec.columns)
            options |= (
                {"columns": late}
                if chosen.late_amounts == "columns"
                else {"schema": [self.orders, *self.writer.scheduled]}
            )
        if self.is_monotone:
            options["monotone"] = {self.name("guess"): -1}
        rows, tables = self.training(TODAY)
        if self.is_from_log:
            rows, options["schema"] = self.orders, self.writer.scheduled
            options.pop("horizon", None)
            target = self.orders.next(self.days(30), self.days(design.lead)).count()
            options["target"] = target > 2 if chosen.is_binary else target
        else:
            options["target"] = self.name("luck" if chosen.is_binary else "signal")
        if chosen.start == "fit":
            self.model = pf.fit(dict(list(self.own_features().items())[:most]), rows, tables, **options)
        else:
            options |= {"candidates": self.own_features()} if chosen.start == "candidates" else {}
            self.model = pf.discover(rows, tables, exclude=self.spelled(self.excluded), max_features=most, **options)
        self.check_declarations_and_bans()

    @rule(by_pickle=st.booleans())
    def save_and_load(self, by_pickle):
        before, expected = self.model, self.predicted()
        before.save(self.file)
        self.model = pickle.loads(pickle.dumps(before)) if by_pickle else pf.load(self.file)
        assert self.model.question == before.question
        assert self.model.summary(100) == before.summary(100)
        np.testing.assert_array_equal(self.predicted(), expected)

    @rule(day=st.sampled_from([TODAY, DAY]), is_lean=st.booleans())
    def refit(self, day, is_lean):
        before = self.model
        self.model = before.refit(*self.training(day, self.unread(is_lean)))
        assert self.model.features.keys() == before.features.keys()
        assert self.model.question.search == before.question.search
        self.check_declarations_and_bans()

    @precondition(lambda self: self.model.features)
    @rule(place=places, is_lean=st.booleans())
    def turn_a_feature_down(self, place, is_lean):
        name, feature = list(self.model.features.items())[place % len(self.model.features)]
        self.turned_down.append(feature)
        self.added = [each for each in self.added if each != name]
        kept = set(self.model.features) - {name}
        self.model = self.model.revise(*self.training(TODAY, self.unread(is_lean)), drop=name)
        assert kept <= set(self.model.features)
        self.check_declarations_and_bans()

    @rule(place=places)
    def exclude_more(self, place):
        name = sorted(self.names.intersection(BANS))[place % len(self.names.intersection(BANS))]
        self.excluded.add(name)
        self.model = self.model.revise(*self.training(TODAY), exclude=self.name(name))
        self.check_declarations_and_bans()

    @precondition(lambda self: self.names.intersection(HINTS))
    @rule(name=st.sampled_from(HINTS))
    def protect_a_column(self, name):
        self.excluded.add(name)
        self.protected.add(self.name(name))
        self.model = self.model.revise(*self.training(TODAY), protected=self.name(name))
        self.check_declarations_and_bans()

    @rule()
    def backtest(self):
        """No search of it learns from a label that settled after its period began. It leaves the model as it was."""
        expected = self.predicted()
        backtest = self.model.backtest(*self.training(TODAY), periods=2)
        assert all(period.start is None or period.trained_until <= period.start for period in backtest.periods)
        self.model.report(self.file.with_suffix(".html"), backtest=backtest)
        np.testing.assert_array_equal(self.predicted(), expected)

    @precondition(lambda self: not self.is_from_log)
    @rule()
    def review(self):
        """Its segments hold every row, and it is no better or worse than itself."""
        model, inputs = self.model, self.frames.write(self.labelled(), self.today)
        segments = model.evaluate(*inputs, by=self.name("guess"), check=False)
        assert segments["rows"].sum() == model.evaluate(*inputs, check=False).rows
        assert (model.compare_with(model, *inputs, check=False)["difference"].abs() < 1e-9).all()

    @rule(length=st.integers(70, 200))
    def add_a_feature(self, length):
        if (name := f"mine {length}") not in self.model.features:
            self.added.append(name)
            mine = self.orders.last(self.days(length)).count()
            self.model = self.model.revise(*self.training(TODAY), add={name: mine})
            self.check_declarations_and_bans()

    @rule(place=places, is_pickled=st.booleans())
    def serve(self, place, is_pickled):
        """The orders of the last month arrive after the tables were prepared."""
        expected, orders = self.predicted(), self.name("orders")
        rows, tables = self.frames.write(self.scored, self.today)
        old = self.today["orders"].filter(pl.col("placed") < DAY - 30).height
        prepared = self.model.prepare(tables | {orders: tables[orders][:old]})
        prepared.add({orders: tables[orders][old:]})
        from_the_route = self.model.prepare(self.writer.write(None, self.today)[1])
        for each in (pickle.loads(pickle.dumps(p)) if is_pickled else p for p in (prepared, from_the_route)):
            np.testing.assert_allclose(self.scores(each, rows), expected, rtol=1e-9)
            np.testing.assert_allclose(self.scores(each, rows.row(place, named=True)), expected[place], rtol=1e-9)

    @rule()
    def score_in_sql(self):
        """SQL takes no dates as text. A model that made its own rows has seen no numbers as their times either."""
        typed = Writer(self.world, replace(self.spelling, route="polars", times="typed"), None)
        frames = typed if self.spelling.times in ("zero dates", "day first") else self.frames
        rows = (typed if self.is_from_log else frames).write(self.scored, {})[0]
        tables = frames.write(None, self.today)[1]
        scored = DuckDB().run(self.model.to_sql(row_id="line"), {"rows": rows.with_row_index("line"), **tables})
        scores = scored.sort("line")[:, -1].to_numpy()
        np.testing.assert_allclose(scores, self.predicted(), rtol=1e-7, atol=1e-9, err_msg=self.model.summary())

    @precondition(lambda self: self.is_from_log)
    @rule()
    def forecast(self):
        """It is the same from the export of that day, and its last period is the one that `predict` gives."""
        today, then = (self.frames.write(None, tables)[1] for tables in (self.today, self.world.export(DAY)))
        coverage = 0.8 if self.model.findings.fresh else None
        ahead, earlier = (self.model.forecast(each, self.now, coverage, check=False) for each in (today, then))
        np.testing.assert_allclose(ahead[:, -1], earlier[:, -1], rtol=1e-9)
        rows = self.model.eligible(today, self.now, check=False)
        predicted = self.model.predict(rows, today, check=False)
        np.testing.assert_allclose(ahead["prediction"].cast(pl.Float64), predicted.astype(float), rtol=1e-9)

    @rule()
    def look_at_it(self):
        """The checks of a batch may refuse it, in words."""
        model, (rows, tables) = self.model, self.writer.write(self.scored, self.today)
        assert len(model.explain(rows, tables, check=False)) == len(model.reasons(rows, tables, check=False)) == PEOPLE
        model.report(self.file.with_suffix(".html"))
        repr(model.drift(rows, tables))
        with suppress(pf.PlainfeatError):
            model.predict(rows, tables)
        for name in self.spelled(self.excluded):
            assert "It is used" not in model.why_not(name)

    @precondition(lambda self: self.world.design.clock != "numbers" and not self.chosen.late_amounts)
    @rule()
    def declare_late_amounts(self):
        self.chosen, self.orders = replace(self.chosen, late_amounts="schema"), self.with_late_amounts(self.orders)
        self.model = self.model.refit(*self.training(TODAY), schema=[self.orders])
        self.check_declarations_and_bans()

    @rule()
    def spoil_what_nothing_reads(self):
        rows, tables = self.frames.write(self.scored, self.today)
        junk = {"junk": pl.concat_list(pl.lit(1)), "more junk": pl.lit("31/31/31"), "blank": pl.lit(None)}
        spoiled = {name: table.with_columns(**junk) for name, table in tables.items()}
        spoiled |= {
            name: self.file.with_name("not there.csv") for name in [*self.spelled(self.unread_tables()), "junk"]
        }
        np.testing.assert_allclose(self.scores(self.model, rows.with_columns(**junk), spoiled), self.predicted(), 1e-9)
        prepared = self.model.prepare(spoiled)
        np.testing.assert_allclose(self.scores(prepared, rows.with_columns(**junk)), self.predicted(), 1e-9)
        self.model.refit(self.frames.write(self.labelled(), {})[0], spoiled)

    @precondition(lambda self: self.model.features.table_names)
    @rule(place=places, step=st.sampled_from(["predict", "refit", "prepare", "drift"]), is_whole=st.booleans())
    def lack_what_is_read(self, place, step, is_whole):
        rows, tables = self.frames.write(self.labelled() if step == "refit" else self.scored, self.today)
        scored, names = self.frames.write(self.scored, {})[0], self.model.features.table_names
        missing = table = names[place % len(names)]
        if is_whole:
            del tables[table]
        else:
            columns = sorted(self.model.features.readings[table])
            needed = [name for name in columns if f'"{name}"' in repr(list(self.model.features.values()))]
            missing = needed[place % len(needed)]
            tables[table] = tables[table].drop(missing, strict=False)
        try:
            getattr(self.model, step)(*([tables] if step == "prepare" else [rows, tables]))
        except pf.PlainfeatError as refusal:
            assert missing in str(refusal)
        else:
            # A declaration names columns and links that its features may not read.
            assert not is_whole or f'Lookup("{table}"' in repr(list(self.model.features.values()))
            np.testing.assert_allclose(self.scores(self.model, scored, tables), self.predicted(), 1e-9)

    @rule(
        calls=st.lists(
            st.tuples(
                st.sampled_from([(step, name) for step, names in ARGUMENTS.items() for name in names]),
                st.sampled_from(ODD_VALUES),
            ),
            min_size=3,
            max_size=3,
        )
    )
    def pass_odd_arguments(self, calls):
        """Each call works, or is refused in words. Neither changes the model."""
        expected = self.predicted()
        for (step, name), value in calls:
            rows, tables = self.frames.write(
                self.labelled() if step in ("refit", "revise", "backtest") else self.scored, self.today
            )
            given = {
                "refit": {"rows": rows, "tables": tables},
                "revise": {"rows": rows, "tables": tables, "add": {"odd": self.orders.count()}},
                "prepare": {},
                "compare_with": {"rows": rows, "tables": tables},
                "eligible": {"tables": tables},
                "predict_interval": {"rows": rows, "tables": tables},
                "forecast": {"tables": tables, "now": self.now},
            }.get(step, {"rows": rows, "tables": tables} if step.isalpha() else {})
            with suppress(pf.PlainfeatError):
                getattr(self.model, step)(**given | {name: value})
        np.testing.assert_array_equal(self.predicted(), expected)

    def check_declarations_and_bans(self):
        model, told = self.model, self.model.summary()
        expected = self.predicted()
        # On the day itself, without what is banned or can't be dated, and with other amounts where they are unknown.
        tables = self.world.export(DAY)
        if self.chosen.late_amounts:
            amount = pl.when(pl.col("placed") > DAY - DELAY + 1).then(999.0).otherwise("amount")
            tables["orders"] = tables["orders"].with_columns(amount=amount)
        gone = self.excluded | UNDATABLE
        then = self.writer.write(self.scored.drop(gone, strict=False), _without(tables, gone))
        np.testing.assert_allclose(self.scores(model, *then), expected, rtol=1e-9, err_msg=told)

        assert set(model.findings.protected) == self.protected
        found = [feature for name, feature in model.features.items() if name not in self.added]
        assert not any(feature.equals(unwanted) for feature in found for unwanted in self.turned_down), told
        if self.chosen.start == "candidates":
            assert set(model.features) <= {*self.own_features(), *self.added}, told
        if self.is_monotone:
            higher = self.writer.write(self.scored.with_columns(pl.col("guess") + 1), self.today)
            assert (self.scores(model, *higher) <= expected + 1e-9).all(), told

    def own_features(self):
        name, recent = self.name, self.orders.last(self.days(60))
        features = {
            "spent": recent.sum(name("amount")),
            "guessed": col(name("guess")),
            "orders": recent.count(),
            "gifts": self.orders.where(col(name("kind")) == "gift").count(),
            "hinted": col(name("hint")),
        }
        return {key: feature for key, feature in features.items() if not (self.is_from_log and key.endswith("ed"))}

    def with_late_amounts(self, orders):
        return declaration_of(replace(orders.spec, columns=((self.name("amount"), pf.Column(known=f"{DELAY}d")),)))

    @property
    def now(self):
        return DAY if self.world.design.clock == "numbers" else START + timedelta(DAY)

    def days(self, count):
        return count if self.world.design.clock == "numbers" else f"{count}d"

    def spelled(self, names):
        return [self.name(name) for name in sorted(names)]

    def unread(self, is_lean):
        """A lean export lacks what is banned, and the tables that no feature reads."""
        return self.excluded | self.unread_tables() if is_lean else ()

    def unread_tables(self):
        read = repr([*self.model.features.values(), Feature(self.model.question.target)])
        return {name for name in self.today if f'("{self.name(name)}", key=' not in read}

    def with_hints(self, rows, target):
        noise = np.random.default_rng(self.world.design.seed).normal(0, 2, (len(HINTS), rows.height))
        return rows.with_columns(
            pl.Series(name, target + each).round(2) for name, each in zip(HINTS, noise, strict=True)
        )

    def labelled(self):
        if self.is_from_log:
            return None
        target = "luck" if self.chosen.is_binary else "signal"
        rows = self.world.rows.select("person_id", "at", target)
        return self.with_hints(rows, rows[target].cast(pl.Float64).to_numpy() * (2 if self.chosen.is_binary else 1))

    def training(self, day, without=()):
        rows, tables = self.labelled(), _without(self.world.export(day), without)
        if rows is None:
            return None, self.writer.write(None, tables)[1]
        return self.writer.write(rows.drop(without, strict=False), tables)

    def scores(self, model, *inputs):
        if self.chosen.is_binary:
            return model.predict_proba(*inputs, check=False)[:, 1]
        return model.predict(*inputs, check=False)

    def predicted(self):
        scores = self.scores(self.model, *self.writer.write(self.scored, self.today))
        assert scores.shape == (PEOPLE,)
        return scores


def _without(tables, names):
    return {name: table.drop(names, strict=False) for name, table in tables.items() if name not in names}


def test_a_model_keeps_its_question_and_fails_only_in_words(pytestconfig):
    worlds = pytestconfig.getoption("worlds")
    chosen = settings(
        max_examples=BATCH + 1 if worlds else 5,
        stateful_step_count=12 if worlds else 8,
        derandomize=not worlds,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    for _ in range(0, worlds or 1, BATCH):
        run_state_machine_as_test(LifeCycle, settings=chosen)
