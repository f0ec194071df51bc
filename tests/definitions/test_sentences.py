"""Each definition says what it is, and when it is missing."""

import random

import pytest
from reference import catalogue
from reference.formulas import random_formula

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.rules import AGGREGATES

STORES = pf.Lookup("stores", key="store_id")
PLANS = pf.Versions("plans", key="customer", time="changed_at")
VISITS = pf.Events("visits", key="customer", time="t", columns={"amt": pf.Column(label="spend")})
OBSERVED = pf.Events("visits", key="customer", time="t", observed_from="signed_up")
RECENT, DONE = VISITS.last("30d"), VISITS.where(col("status") == "completed")
LONGEST_SENTENCE = 30


@pytest.mark.parametrize(
    ("feature", "sentence"),
    [
        (DONE.previous_calendar("month").count(), "Number of completed visits in the previous calendar month"),
        (VISITS.last("28d").rate(per="7d"), "Visits in the last 28 days, per 7 days observed"),
        (RECENT.sum("amt"), "Total spend of visits in the last 30 days"),
        (RECENT.count().earlier(), "Number of visits in the 30 days before the last 30 days"),
        (RECENT.count().ratio_to_earlier(), "Number of visits in the last 30 days, relative to the 30 days before"),
        (RECENT.n_unique("StoreID"), "Number of different stores among visits in the last 30 days"),
        (VISITS.last_events(5).mean("UnitPrice"), "Average unit price of the last 5 visits"),
        (VISITS.time_since_latest("days"), "Days since the latest visit"),
        (PLANS.current("plan"), "Current plan"),
        (col("debt") / col("income"), "Debt divided by income"),
        (col("a") - (col("b") - col("c")), "A minus (b minus c)"),
        (col("age") >= 18, "Whether age is at least 18"),
        (col("amt") > RECENT.mean("amt"), "Whether amt is above average spend of visits in the last 30 days"),
        ((col("a") * 2).described("Twice the size"), "Twice the size"),
    ],
)
def test_a_feature_reads_as_its_sentence(feature, sentence):
    assert feature.describe().casefold() == sentence.casefold()


LABS, WEATHER = pf.Events("labs", key="stay", time="t"), pf.Events("weather", key="city", time="t")
CREATININE, INVOICES = LABS.where(col("test") == "creatinine"), pf.Events("invoices", key="customer", time="t")
SODIUM, NATRIUM = LABS.where(col("Analyse") == "Natrium"), col("Wert").described("Natrium")
HOME, AWAY = (pf.Events("games", key="team", on=f"{side}_id", time="t").last("1y") for side in ("home", "away"))
PEDIDOS, GOODS = pf.Events("devoluciones", key="c", time="t"), pf.Events("заказы", key="c", time="t")
BY_KIND = {
    "Size": STORES["size"],
    "Size of the store": pf.Lookup("stores", key="store_id", label="stores")["size"],
    "Size of the rival": STORES.value("size", via="rival_id"),
    "Size, own minus rival": STORES.value("size", via="own_id") - STORES.value("size", via="rival_id"),
    "Total store size of visits in the last 30 days": RECENT.sum(STORES["size"]),
    'Wind in the latest "weather" record': WEATHER.latest("wind"),
    'Average wind across "weather" records in the last 3 hours': WEATHER.last("3h").mean("wind"),
    'Number of "weather" records so far': WEATHER.count(),
    "Latest creatinine": CREATININE.latest("value"),
    "Average creatinine in the last 12 hours": CREATININE.last("12h").mean("value"),
    "Highest natrium over the last 3 readings": SODIUM.last_events(3).max(NATRIUM),
    "Latest pH": LABS.where(col("pH").is_not_null()).latest("pH"),
    'Total fee of labs so far where test is "creatinine"': CREATININE.sum("fee"),
    'Minutes, where roaming plan is "yes"': pf.when(col("roaming_plan") == "yes", col("minutes")),
    'Minutes, where "student" is no': pf.when(col("is_student") == 0, col("minutes")),
    'Whether "insured" is yes and age is above 60': col("insured") & (col("age") > 60),
    "Whether children is 1": col("children") == 1,
    'Number of visits so far that are not marked "gift"': VISITS.where(~col("is_gift")).count(),
    'Number of visits so far that are marked "has coupon"': VISITS.where(col("has_coupon") == 1).count(),
    "Share of visits so far that were refunded": VISITS.share("refunded"),
    "Trend in heat per day over the last 30 days": RECENT.slope("heat"),
    "Trend in heat per day over the last 9 visits": VISITS.last_events(9).slope("heat"),
    "90th percentile of spend of visits in the last 30 days": RECENT.quantile("amt", 0.9),
    "Average goals of games in the last year, home minus away": HOME.mean("goals") - AWAY.mean("goals"),
    "Change in heat from the first visit to the latest": VISITS.latest("heat") - VISITS.first("heat"),
    "Change in heat from the first 20 visits to the latest": VISITS.latest("heat")
    - VISITS.first_events(20).mean("heat"),
    "Number of visits in the same hour last week": VISITS.same_period("1h", ago="1w").count(),
    "Total spend of visits on the same day last year": VISITS.same_period("1d", ago="1y").sum("amt"),
    "Number of visits in the 7 days starting 14 days ahead, but 1 year earlier": (
        VISITS.same_period("7d", ago="1y", after="14d").count()
    ),
    "Number of visits in the hour starting 30 hours ahead, but 2 days earlier": (
        VISITS.same_period("1h", ago="1d", after="30h").count()
    ),
    "Usual number of visits in the same hour of the week, over the last 8 weeks": (
        VISITS.same_period("1h", ago="1w").count().usual(8)
    ),
    "Number of invoices still open": INVOICES.still_open("paid_at").count(),
    "Total amount of overdue invoices": INVOICES.overdue("due_at", "paid_at").sum("amount"),
    'Number of "devoluciones" records so far': PEDIDOS.count(),
    'Days since the latest "devoluciones" record': PEDIDOS.time_since_latest(),
    'Number of different товар values among "заказы" records so far': GOODS.n_unique("товар"),
    "Number of different artikel values among visits so far": VISITS.n_unique("Artikel"),
    "eGFR": col("eGFR"),
    "სიგრძე": col("სიგრძე"),
}


@pytest.mark.parametrize("sentence", BY_KIND)
def test_each_kind_of_feature_reads_as_a_person_would_say_it(sentence):
    assert BY_KIND[sentence].describe() == sentence


def test_no_two_simple_features_share_a_sentence():
    windows = catalogue.windows_of(VISITS)
    features = [feature for window in windows for feature in catalogue.aggregates_of(window)]
    features += [feature for window in windows[1:] for feature in catalogue.against_the_past(window.count())]
    # A day or a month says the same by name as by number.
    features += [feature for feature in catalogue.operations() if not feature.node.operation.endswith("_name")]
    sentences = [feature.describe() for feature in features]
    assert [sentence for sentence in sentences if sentences.count(sentence) > 1] == []


def test_every_aggregate_names_its_window_and_filter_in_one_short_sentence():
    for feature in catalogue.aggregates_of(VISITS.where(col("channel") == "web").last("30d")):
        sentence = feature.describe()
        assert "30 days" in sentence and "web" in sentence
        assert sentence[0].isupper() or sentence[0].isdigit()
        assert len(sentence.split()) <= LONGEST_SENTENCE and "{" not in sentence


def test_any_formula_can_state_its_sentence_unit_and_missing_rule():
    chance = random.Random(0)
    for _ in range(100):
        feature = random_formula(chance)
        assert feature.describe()
        assert feature.unit != ""
        assert feature.missing.endswith(".")


def test_a_sentence_and_a_unit_can_be_given_one_at_a_time():
    feature = col("a").described("Mass").described(unit="kg")
    assert (feature.describe(), feature.unit) == ("Mass", "kg")


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        (RECENT.count(), "0 when there are no such visits. Never missing."),
        (RECENT.mean("x"), "Missing when no such record has a value."),
        (RECENT.std("x"), "fewer than two"),
        (OBSERVED.last("30d").count(), "not observed"),
        (RECENT.count().ratio_to_earlier(), "the earlier value is not above 0"),
        (OBSERVED.last("30d").count().change_from_earlier(), "not wholly observed"),
        (col("debt") / col("income"), "Missing when debt is empty, income is empty or income is 0."),
        (col("rating", known="rated_at"), "not yet known"),
        (col("rating").is_null(), "Never missing."),
        (STORES["size"], 'the key is not in "stores"'),
    ],
)
def test_a_feature_says_when_it_is_missing(feature, words):
    assert words in feature.missing


@pytest.mark.parametrize("rule", AGGREGATES.values(), ids=AGGREGATES)
def test_an_aggregate_declares_an_empty_value_or_when_it_is_missing(rule):
    assert (rule.empty is None) != (rule.missing is None)


def test_the_usual_size_of_a_rollup_is_said_per_record():
    lines = pf.Events("lines", key="customer", time="sold_at")
    orders = lines.rollup("orders", by="order_id", columns={"number of lines": lines.count()})
    said = orders.last("90d").mean("number of lines").describe()
    assert said == "Average number of lines per order in the last 90 days"


@pytest.mark.parametrize(
    ("table", "one"),
    [
        ("bonuses", "bonus"),
        ("statuses", "status"),
        ("analyses", "analysis"),
        ("doses", "dose"),
        ("order_items", "order item"),
        *((name, f'"{name}" record') for name in ("bus", "usage", "sms", "fact_sales", "tbl_orders", "BESTELLUNGEN")),
        ("valves", "valve"),
        ("species", "species"),
        ("shelves", '"shelves" record'),
        ("viruses", '"viruses" record'),
        ("cargoes", '"cargoes" record'),
    ],
)
def test_a_singular_is_made_only_where_it_is_sure(table, one):
    assert pf.Events(table, key="k", time="t").time_since_latest("days").describe() == f"Days since the latest {one}"


STEPS, RECEIVED = (pf.Events(name, key="k", time="t") for name in ("offer_steps", "trader_received"))
RUNS = pf.Events("runs", key=["machine", "shift"], time="t", label="runs with the same shift")
EVERYONE = pf.Events("visits", key="store", time="t", label="all visits with the same store")
HUBS = pf.Lookup("dim_hub", key="hub")
AWKWARD = {
    "Latest offer step": STEPS.latest("step"),
    'Rating in the latest "trader_received" record': RECEIVED.latest("rating"),
    'Size of the "dim_hub" at the latest visit': VISITS.latest(HUBS["size"]),
    # Columns that are no nouns.
    'Total "txnAmt" of visits so far where "via" is "air"': VISITS.where(col("via") == "air").sum("txnAmt"),
    'Average "avg_hr" of visits so far': VISITS.mean("avg_hr"),
    "Average monthly fee of visits so far": VISITS.mean("MONTHLY_FEE"),
    'Number of different "to" values among visits so far': VISITS.n_unique("to"),
    'Number of different "from_id" values among visits so far': VISITS.n_unique("from_id"),
    '"owed" divided by "CR_LIM"': col("owed") / col("CR_LIM"),
    "Load kg": col("load_kg"),
    # Times.
    'Days since the "joined" date': col("at").time_since("joined"),
    'Hours from the "sent" time to the "signed" time': col("signed_at").time_since("sent", "hours"),
    'Month of the "born" date': col("born").month(),
    "Days since order date": col("at").time_since("OrderDate"),
    "Days since signing up": col("at").time_since(col("joined", label="signing up")),
    # Flags.
    'Days since the latest visit that is marked "open"': VISITS.where("open").time_since_latest(),
    'Highest tip of the last visit that is marked "open"': VISITS.where("open").last_events(1).max("tip"),
    'Number of visits so far where "open" of the store is no': VISITS.where(~STORES["is_open"]).count(),
    # Records that match the row.
    'Average output of past runs with the same shift that are marked "running"': RUNS.where("running").mean("output"),
    "Average output of runs with the same shift in the last 30 days": RUNS.last("30d").mean("output"),
    "Average tip of all past visits with the same store": EVERYONE.mean("tip"),
    "Tip at the latest of all visits with the same store": EVERYONE.latest("tip"),
    "Average tip of the last 5 of all visits with the same store": EVERYONE.last_events(5).mean("tip"),
}


@pytest.mark.parametrize("sentence", AWKWARD)
def test_names_are_not_pasted_into_a_sentence_that_they_would_garble(sentence):
    assert AWKWARD[sentence].describe() == sentence
