"""Declarations that use every option, and seeded random formulas over them."""

import random
from datetime import UTC, date, datetime

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.rules import OPERATIONS
from reference import catalogue

AWKWARD_NAMES = [
    "time", "index", "rows", "count", "len", "literal", "*", "^a.*$", "a b", " a ", "a.b", "A", "a", "1", "30d", "",
    'say "hi"', "it's", "back\\slash", "two\nlines", "{0}", "{x}", "%s", "größe", "顧客", "💶", "__key", "pf",
]  # fmt: skip
CONSTANTS = [
    0, 1, -1, 2.0, -0.5, -0.0, 1e-300, 1e300, 2**63 - 1, True, False, None, "", "text", 'a"b',
    date(2024, 2, 29), datetime(2024, 3, 1, 9, 30, 0, 5), datetime(2024, 3, 1, tzinfo=UTC),
]  # fmt: skip

REGIONS = pf.Lookup("regions", key=["country", "region"], on=["c", "r"], zone="UTC", label="areas")
STORES = pf.Lookup(
    "stores",
    key="store",
    columns={"size": pf.Column(unit="m^2", known="measured")},
    derived={"large": col("size") > 100},
    links={("country", "region"): REGIONS},
)
VISITS = pf.Events(
    "visits",
    key=["customer", "shop"],
    time="t",
    on=["who", "where"],
    known="recorded",
    order="place",
    observed_from="joined",
    zone="Europe/London",
    label="calls",
    columns={
        "amount": pf.Column(kind="amount", unit="USD", label="spend", known="30d", codes=[-1, 9.5, "n/a"]),
        "due": pf.Column(kind="date", scheduled=True, zone="UTC", format="%d/%m/%Y"),
    },
    derived={"net": col("amount") - col("tax"), "copy": col("x")},
    links={"store": STORES},
)
PLANS = pf.Versions("plans", key="customer", time="t", known="2d", observed_from=date(2020, 1, 1))
CLICKS = pf.Events("ad clicks", key="customer", time="t", observed_from=datetime(2020, 1, 1, tzinfo=UTC))
ORDERS = CLICKS.where(col("y") > 0).rollup(
    "orders", by=["invoice", "till"], columns={"x": CLICKS.where("flag").sum("x")}
)
TIMED_TABLES = [VISITS, PLANS, CLICKS, ORDERS]


def random_formula(chance: random.Random, depth: int = 3, *, of_records: bool = False) -> pf.Feature:
    """Any formula that the builders accept, whether or not its types fit."""
    while True:
        try:
            formula = _operation(chance, depth, of_records) if depth else _leaf(chance, of_records)
        except pf.PlainfeatError:
            continue
        if chance.random() < 0.15:
            return formula.described(chance.choice(AWKWARD_NAMES), unit=chance.choice([None, None, "USD"]))
        return formula


def _operation(chance: random.Random, depth: int, of_records: bool) -> pf.Feature:
    name = chance.choice(list(OPERATIONS))
    operands = [random_formula(chance, chance.randrange(depth), of_records=of_records) for _ in range(2)]
    return catalogue.operation(name, dict.fromkeys(catalogue.OPERANDS, operands))


def _leaf(chance: random.Random, of_records: bool) -> pf.Feature:
    name = chance.choice(AWKWARD_NAMES)
    match chance.randrange(3 if of_records else 6):
        case 0:
            return col(name)
        case 1:
            return pf.constant(chance.choice(CONSTANTS))
        case 2:
            return chance.choice([STORES[name], STORES.value(name, via="other"), REGIONS.value(name, through=STORES)])
        case 3:
            return col(name, unit=chance.choice(["kg", "USD"]), known="seen", codes=[0])
    records = chance.choice(TIMED_TABLES)
    if chance.random() < 0.5:
        records = records.where(random_formula(chance, 1, of_records=True))
    argument = random_formula(chance, chance.randrange(2), of_records=True)
    window = chance.choice(catalogue.windows_of(records))
    aggregate = chance.choice(list(catalogue.aggregates_of(window, dict.fromkeys(catalogue.ARGUMENTS, argument))))
    return aggregate if chance.random() < 0.6 else chance.choice(catalogue.against_the_past(aggregate))
