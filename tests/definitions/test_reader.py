"""Text gives a definition or a PlainfeatError, and nothing else."""

import random
import re

import pytest
from reference.formulas import random_formula

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.durations import UNIT_SECONDS, Duration
from plainfeat.definitions.reader import LONGEST_TEXT

ORDERS, CALLS = pf.Events("orders", key="id", time="t"), pf.Events("phone calls", key="id", time="t")
STORES = pf.Lookup("stores", key="store")
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\w.]+|\s+|.')
STRAY_VALUES = [
    "None", "True", "-1", "0", "1e999", "9" * 30, "1j", 'b"a"', '""', '"0d"', '"1d"', '"/"', "[]", "[[]]", "{}",
    '{"a": 1}', "(1, 2)", "orders", "stores", 'orders.last("1d")', "orders.count()", 'col("a")', "pf.Column()",
    "pf.line((0, 0), (1, 1))", 'pf.timestamp("0001-01-01T00:00+05:00")',
]  # fmt: skip


def is_read_or_refused(text: str) -> bool:
    try:
        feature = pf.read_feature(text, [ORDERS, STORES])
    except pf.PlainfeatError as refusal:
        return bool(str(refusal))
    return bool(feature.describe() and feature.missing) and pf.read_feature(repr(feature)).equals(feature)


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ('next("1mo").sum("amount")', ORDERS.next("1mo").sum("amount")),
        (" orders\n  .last('90d')\n  .count() > 0  # active", ORDERS.last("90d").count() > 0),
        ('stores["size"] * -2', STORES["size"] * -2),
        ('when(col("a") == None, 1, 0)', pf.when(col("a").is_null(), 1, 0)),
        ("9 ** 9 ** 9", 9 ** pf.constant(9) ** 9),
    ],
)
def test_short_forms_are_read(text, feature):
    assert pf.read_feature(text, [ORDERS, STORES]).equals(feature)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("order.count()", 'Did you mean "orders"'),
        ("orders.cuont()", 'Did you mean "count"'),
        ("amount * 2", r'col\("amount"\)'),
        ('orders.last("1d")', "End it with an aggregate"),
        ('last("1d").count()', "say which table"),
        ("orders.count(1)", "wrong arguments"),
        ('0 < col("a") < 1', "join conditions"),
        ("orders.count(", "can't be read"),
    ],
)
def test_a_slip_is_refused_with_advice(text, advice):
    with pytest.raises(pf.PlainfeatError, match=advice):
        pf.read_feature(text, [ORDERS, CALLS])


@pytest.mark.parametrize(
    "text",
    [
        'len("a")',
        "orders.spec",
        'col("a").node',
        'col("a").__class__()',
        'orders._summary("count")',
        'col("a").describe()',
        '"a".upper()',
        '(lambda: col("a"))()',
        '[col(name) for name in "ab"]',
        'col(f"{1}")',
        'col(*["a"])',
        'col(**{"name": "a"})',
        "",
        "\x00",
    ],
)
def test_python_outside_the_language_is_refused(text):
    with pytest.raises(pf.PlainfeatError):
        pf.read_feature(text, [ORDERS])


@pytest.mark.parametrize(
    "text",
    [
        pytest.param('col("a")' + " " * LONGEST_TEXT, id="long"),
        pytest.param("(" * 50_000 + "1" + ")" * 50_000, id="brackets"),
        pytest.param("-" * 100_000 + "1", id="signs"),
        pytest.param("1+" * 50_000 + "1", id="sums"),
        pytest.param('col("a")' + ".abs()" * 20_000, id="methods"),
        pytest.param('col("a") + ' + "9" * 100_000, id="digits"),
        pytest.param('col("a").is_in([' + ",".join(map(str, range(30_000))) + "])", id="items"),
    ],
)
def test_text_beyond_the_limits_is_refused_in_a_short_message(text):
    with pytest.raises(pf.PlainfeatError) as refusal:
        pf.read_feature(text)
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_definition_is_read_or_refused(seed):
    chance = random.Random(seed)
    for _ in range(25):
        tokens = TOKEN.findall(repr(random_formula(chance, depth=2)))
        quoted = [place for place, token in enumerate(tokens) if token.startswith('"')] or [0]
        for _ in range(12):
            damaged = list(tokens)
            damaged[chance.choice(quoted)] = chance.choice(STRAY_VALUES)
            if chance.random() < 0.3:
                damaged[chance.randrange(len(tokens))] = chance.choice(["", *tokens])
            assert is_read_or_refused("".join(damaged)), "".join(damaged)


def test_every_method_reads_or_refuses_every_kind_of_argument():
    receivers = {'col("a")': col("a"), "orders": ORDERS, "stores": STORES, "pf": pf}
    chance = random.Random(0)
    for text, receiver in receivers.items():
        for method in (name for name in dir(receiver) if not name.startswith("_")):
            for _ in range(20):
                call = f"{text}.{method}({', '.join(chance.choices(STRAY_VALUES, k=chance.choice([1, 1, 2, 3])))})"
                assert is_read_or_refused(call), call


@pytest.mark.parametrize("unit", UNIT_SECONDS)
def test_a_duration_is_read_in_every_unit(unit):
    assert Duration.parse(f" 012 {unit} ") == Duration(12, unit)


def test_random_text_is_a_duration_that_reads_back_or_is_refused():
    chance, pieces = (
        random.Random(0),
        ["0", "1", "30", "9" * 12, "9" * 5_000, "٣", "²", "-", ".", " ", "\n", *UNIT_SECONDS],
    )
    durations = []
    for _ in range(3_000):
        try:
            durations.append(Duration.parse("".join(chance.choices(pieces, k=chance.randrange(5)))))
        except pf.PlainfeatError:
            continue
    assert durations
    assert all(duration.count > 0 and Duration.parse(str(duration)) == duration for duration in durations)
