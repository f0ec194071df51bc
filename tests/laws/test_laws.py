"""The laws of the manual's "Why the score holds", on generated worlds. `--worlds N` tries N new ones."""

import os
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from laws.spellings import Spelling, Writer, spellings
from laws.worlds import HONEST, UNDATABLE, Design, World, designs

import plainfeat as pf
from plainfeat.storage.project_draft import Hints, write_draft

pytestmark = pytest.mark.filterwarnings("ignore::plainfeat.PlainfeatWarning")
# One sound model in 30,000 scores this many standard errors above chance.
STANDARD_ERRORS = 4


@contextmanager
def written(world, spelling):
    """On a machine in the spelling's time zone."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", spelling.zone)
        getattr(time, "tzset", os.getpid)()
        yield Writer(world, spelling, Path(folder))
    getattr(time, "tzset", os.getpid)()


def discover(world, writer, target):
    if target == "signal" and world.design.rows == "from the log":
        month, tables = 30 if world.design.clock == "numbers" else "1mo", writer.write(None, world.export())[1]
        lead = world.design.lead if world.design.clock == "numbers" else f"{world.design.lead}d"
        return pf.discover(
            writer.orders, tables, target=writer.orders.next(month, lead).count(), schema=writer.scheduled
        )
    rows, tables = writer.write(world.rows.select("person_id", "at", target), world.export())
    return pf.discover(rows, tables, target=writer.name(target), **writer.options)


def check_time_travel(design, spelling, day):
    world = World(design)
    with written(world, spelling) as writer:
        model = discover(world, writer, "signal")
        today, then = (model.predict(*writer.write(world.rows_at(day), world.export(end))) for end in (600, day))
    np.testing.assert_allclose(today, then, rtol=1e-9, err_msg=model.summary())


def check_no_skill_on_noise(design, spelling):
    world = World(design)
    with written(world, spelling) as writer:
        model = discover(world, writer, "luck")
    assert_no_skill(model)


def check_open_cases(design, spelling):
    """Counted as unlucky, the open cases would give the model skill."""
    world = World(replace(design, clock="days" if design.clock == "numbers" else design.clock))
    with written(world, spelling) as writer:
        model = pf.discover(*writer.write(world.cases, world.export()), target=writer.name("luck"), **writer.options)
    assert model.question.closed == writer.name("ended"), model.summary()
    assert model.findings.rows <= world.cases["ended"].count()
    assert_no_skill(model)


def check_population(design, spelling, day):
    """Who is predicted for on a day is the same in today's export, and is everyone who had joined and not left."""
    world = World(replace(design, clock="days", log="plain", parts=("people",)))
    with written(world, replace(spelling, own_ids=False)) as writer:
        name, orders = writer.name, writer.orders
        people = pf.Lookup(name("people"), key=name("person_id"), since=name("joined"), until=name("closed"))
        today, then = (writer.write(None, world.export(end))[1] for end in (600, day))
        model = pf.discover(orders, today, target=orders.next("1mo").count(), population=people)
        at = date(2022, 1, 1) + timedelta(day)
        counts = [len(model.eligible(tables, at)) for tables in (today, then)]
    assert counts == [world.export(day)["people"]["closed"].null_count()] * 2


def assert_no_skill(model):
    fresh = model.findings.fresh.evaluation
    # Of an AUC by chance, with the rows split 2 to 3 between the classes.
    standard_error = np.sqrt(1 / (12 * 0.4 * 0.6 * fresh.rows))
    assert fresh["auc"] < 0.5 + STANDARD_ERRORS * standard_error, model.summary()


def check_spelling(design, spelling):
    """Leaving everything out would keep the laws too, so the model must also have read all that can be dated."""
    world, models, predictions = World(design), [], []
    for each in (Spelling(), spelling):
        with written(world, each) as writer:
            models.append(discover(world, writer, "signal"))
            predictions.append(models[-1].predict(*writer.write(world.rows_at(560), world.export())))
    told = "\n\n".join(model.summary() for model in models)
    for model in models:
        read = {line.split('"')[1] for line in model.findings.tables if line.startswith("Read")}
        assert read == set(map(writer.name, world.export().keys() - UNDATABLE)), told
        lost = {column.name for column in model.findings.columns if column.left_out}
        assert not lost & set(map(writer.name, HONEST)), told
        assert design.rows == "from the log" or model.findings.fresh.evaluation["r2"] > 0.5, told
    np.testing.assert_allclose(*predictions, rtol=1e-6, err_msg=told)


def check_draft(design, spelling):
    """`init` writes out the reading that `discover` makes. It has no flag for numeric time, a log's times or a plan."""
    log = "plain" if design.log in ("late", "stamped") else design.log
    clock = "days" if design.clock == "numbers" else design.clock
    parts = tuple(part for part in design.parts if part != "bookings")
    world = World(replace(design, log=log, clock=clock, rows="own times", parts=parts))
    with written(world, replace(spelling, route="sqlite with keys")) as writer:
        rows, database = writer.write(world.rows.select("person_id", "at", "signal"), world.export())
        target, path = writer.name("signal"), database.with_suffix(".toml")
        write_draft(path, [], Hints(target, (), None, {}), str(database))
        project = pf.load_project(path)
        project.feature_set.compute(rows, database)
        drafted, direct = project.discover(), pf.discover(rows, database, target=target)
        told = "\n\n".join([path.read_text(), drafted.summary(), direct.summary()])
        np.testing.assert_allclose(drafted.predict(rows, database), direct.predict(rows, database), 1e-6, err_msg=told)


def test_a_log_that_is_read_again_links_to_a_lookup_that_the_draft_declares():
    parts = ("parcels", "people", "plans", "purchases")
    check_draft(Design(750, "seconds", "shared times", "two keys", parts, has_names=False), Spelling())


@pytest.mark.parametrize("rows", ["own times", "from the log"])
def test_a_plan_is_read_ahead_only_as_far_as_it_was_known(rows):
    design = Design(1, "seconds", rows, "plain", ("bookings",), has_names=True)
    check_no_skill_on_noise(design, Spelling())
    check_time_travel(design, Spelling(route="csv"), 450)


LAWS = {
    "time travel": (check_time_travel, st.integers(330, 560)),
    "no skill on noise": (check_no_skill_on_noise,),
    "no skill on open cases": (check_open_cases,),
    "time travel of a population": (check_population, st.integers(330, 560)),
    "spelling": (check_spelling,),
    "spelling, by a drafted project": (check_draft,),
}


@pytest.mark.parametrize("law", LAWS)
def test_the_law_holds_in_generated_worlds(law, pytestconfig):
    check, *more = LAWS[law]
    worlds = pytestconfig.getoption("worlds")

    @settings(
        max_examples=worlds or 8,
        derandomize=not worlds,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.tuples(designs(), spellings, *more))
    def holds(arguments):
        check(*arguments)

    holds()
