"""Units follow from the declared ones, and unlike ones don't add."""

import pytest

import plainfeat as pf
from plainfeat import col

ORDERS = pf.Events(
    "orders",
    key="id",
    time="t",
    columns={"amount": pf.Column(unit="USD"), "weight": pf.Column(unit="kg")},
    derived={"price": col("amount") / col("weight")},
    links={"store": pf.Lookup("stores", key="store", columns={"rent": pf.Column(unit="EUR")})},
)
RECENT = ORDERS.last("30d")
BASKETS = ORDERS.rollup("baskets", by="invoice", columns={"value": ORDERS.sum("amount")})
USD, EUR, KG, METRES = (col(name, unit=unit) for name, unit in zip("abcd", ["USD", "EUR", "kg", "m"], strict=True))


@pytest.mark.parametrize(
    ("feature", "unit"),
    [
        (col("a"), None),
        (USD + 1, "USD"),
        (2 * USD, "USD"),
        (USD + col("a"), "USD"),
        (USD * col("a"), None),
        (USD / USD, None),
        (1 / KG, "per kg"),
        (KG / METRES**2, "kg per m^2"),
        ((METRES * METRES).sqrt(), "m"),
        (USD.log(), None),
        (USD > 1, None),
        (USD.clip(0, 9).fill_null(0), "USD"),
        (pf.when(KG > 1, USD, 0), "USD"),
        ((EUR * 1.1).described(unit="USD") + USD, "USD"),
        (col("end", kind="time") - col("start"), "days"),
        (col("end").time_since("start", "hours"), "hours"),
        (pf.line((METRES, 0), (0, METRES)).length(), "m"),
        (pf.line((METRES, 0), (0, METRES)).direction(), "radians"),
        (RECENT.count(), "orders"),
        (RECENT.std("amount"), "USD"),
        (RECENT.mean("price"), "USD per kg"),
        (RECENT.mean("rent"), "EUR"),
        (RECENT.share(col("amount") > 1), None),
        (RECENT.n_unique("product_id"), "products"),
        (RECENT.active_days(), "days"),
        (RECENT.rate(per="7d"), "orders per 7 days"),
        (RECENT.rate(per="1w", of="amount"), "USD per week"),
        (RECENT.slope("amount"), "USD per day"),
        (RECENT.mean_gap("hours"), "hours"),
        (RECENT.sum("amount").change_from_earlier(), "USD"),
        (RECENT.sum("amount").ratio_to_earlier(), None),
        (BASKETS.mean("value"), "USD"),
    ],
    ids=lambda value: value.describe() if isinstance(value, pf.Feature) else None,
)
def test_a_feature_has_the_unit_that_its_inputs_give_it(feature, unit):
    assert feature.unit == unit


@pytest.mark.parametrize(
    "build",
    [
        lambda: USD + EUR,
        lambda: USD - EUR * 2,
        lambda: USD > EUR,
        lambda: USD.fill_null(EUR),
        lambda: USD.clip(upper=EUR),
        lambda: pf.when("flag", USD, EUR),
        lambda: pf.line((USD, 0), (0, EUR)).length(),
        lambda: RECENT.sum("amount") + EUR,
        lambda: BASKETS.mean("value") + EUR,
        lambda: RECENT.sum(col("amount") + col("rent")),
        lambda: ORDERS.where(col("amount") > col("rent")),
        lambda: pf.Lookup(
            "l",
            "k",
            columns={"a": pf.Column(unit="USD"), "b": pf.Column(unit="EUR")},
            derived={"c": col("a") + col("b")},
        ),
    ],
)
def test_unlike_declared_units_are_refused_by_name(build):
    with pytest.raises(pf.PlainfeatError, match=r"is in USD and .* is in EUR"):
        build()


@pytest.mark.parametrize("spelling", ["km/h", "km per h", "km * h^-1"])
def test_spellings_of_one_unit_add(spelling):
    assert (col("a", unit="km/h") + col("b", unit=spelling)).unit == "km per h"


def test_counts_of_different_things_add_and_have_no_unit():
    assert (RECENT.count() + BASKETS.count()).unit is None


def test_an_absurd_power_has_no_unit():
    assert ((METRES**1e308) ** 1e308).unit is None
