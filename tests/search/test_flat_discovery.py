import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.models.bases import Curves
from search.made_up import effect, normal_columns, reasons_left_out, sentences


def test_a_correcting_column_is_kept_and_one_of_two_copies(seed):
    random = np.random.default_rng(seed)
    signal, error, strong = random.normal(size=(3, 1_500))
    rows = normal_columns(random, 1_500, "uvw").with_columns(
        reading=signal + 3 * error,
        offset=error,
        strong=strong,
        twin=strong + random.normal(0, 0.02, 1_500),
        y=signal + strong + random.normal(0, 0.3, 1_500),
    )
    kept = set(pf.discover(rows, target="y").features)
    assert kept in ({"reading", "offset", "strong"}, {"reading", "offset", "twin"})


@pytest.mark.parametrize(
    ("make", "task"),
    [
        (lambda x, random: (100 + 10 * x).round(2), "regression"),
        (lambda x, random: random.poisson(np.exp(x / 2)), "regression"),
        (lambda x, random: np.where(x > 0, "yes", "no"), "binary"),
        (lambda x, random: x > 0, "binary"),
        (lambda x, random: np.array(["ant", "bee", "cat", "dog"])[np.digitize(x, [-0.7, 0, 0.7])], "multiclass"),
    ],
)
def test_the_task_is_inferred_and_shown(make, task):
    random = np.random.default_rng(0)
    rows = normal_columns(random, 600, "ab")
    rows = rows.with_columns(y=make(rows["a"].to_numpy() + random.normal(0, 0.3, 600), random))
    model = pf.discover(rows, target="y")
    assert (model.task, list(model.features)) == (task, ["a"])
    if task != "regression":
        assert list(model.classes_) == sorted(set(rows["y"]))
        np.testing.assert_allclose(model.predict_proba(rows).sum(axis=1), 1)
        assert (model.predict(rows) == rows["y"].to_numpy()).mean() > 0.65


def test_the_task_can_be_overridden():
    rows = normal_columns(np.random.default_rng(0), 300, "ab").with_columns(y=pl.col("a").round().clip(-1, 1).cast(int))
    assert pf.discover(rows, target="y").task == "regression"
    assert list(pf.discover(rows, target="y", task="multiclass").classes_) == [-1, 0, 1]


FORMULAS = {
    "mass index": (2, lambda a, b: a / b**2),
    "burden": (3, lambda a, b, c: (a + b) / c),
    "distance": (4, lambda a, b, c, d: np.hypot(a - c, b - d)),
    "product": (3, lambda a, b, c: a * b * c),
    "flow": (3, lambda a, b, c: a * b / c),
    "margin": (3, lambda a, b, c: (a - b) / c),
}


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("scale", [1e-4, 1e5])
def test_an_exact_formula_comes_back_alone_whatever_the_names_or_scale(name, scale, seed):
    random, (size, formula) = np.random.default_rng(seed), FORMULAS[name]
    values = random.uniform(1, 3, (12, 1_000)) * scale
    exact = formula(*values[random.permutation(12)[:size]])
    rows = pl.DataFrame({f"c{i}": column for i, column in enumerate(values)})
    model = pf.discover(rows.with_columns(y=exact + random.normal(0, 0.05 * exact.std(), 1_000)), target="y")
    assert len(model.features) == 1, sentences(model)
    np.testing.assert_allclose(model.features.compute(rows).to_series(), exact, rtol=1e-9, atol=1e-9 * exact.std())


def test_named_columns_give_the_ratio_as_a_person_would_say_it(seed):
    random = np.random.default_rng(seed)
    amounts = {name: random.lognormal(9, 0.5, 1_500) for name in ("card_debt", "car_debt", "income", "rent")}
    rows = pl.DataFrame(amounts).with_columns(age=random.integers(20, 70, 1_500))
    rows = rows.with_columns(
        risk=(pl.col("card_debt") + pl.col("car_debt")) / pl.col("income") * random.normal(1, 0.05, 1_500)
    )
    (sentence,) = sentences(pf.discover(rows, target="risk"))
    assert sentence.index("debt") < sentence.index("income")


def lines(random, count, names):
    starts, lengths = random.uniform(0, 10, (2, 2, count)), random.uniform(1, 5, (2, count))
    is_parallel, first = random.random(count) < 0.5, random.uniform(0, np.pi, count)
    angles = np.array([first, np.where(is_parallel, first, random.uniform(0, np.pi, count))])
    ends = starts + lengths[:, None] * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    coordinates = [*starts[0], *ends[0], *starts[1], *ends[1]]
    return pl.DataFrame(dict(zip(names.split(), coordinates, strict=True))).with_columns(parallel=is_parallel)


@pytest.mark.parametrize(
    "names",
    [
        "Xa1 Ya1 Xa2 Ya2 Xb1 Yb1 Xb2 Yb2",
        "x1 y1 x2 y2 x3 y3 x4 y4",
        "a_start_x a_start_y a_end_x a_end_y b_start_x b_start_y b_end_x b_end_y",
        "ax ay bx by cx cy dx dy",
        "c0 c1 c2 c3 c4 c5 c6 c7",
    ],
)
def test_the_angle_between_two_lines_is_found_unaided(names, seed):
    random = np.random.default_rng(seed)
    model, new = pf.discover(lines(random, 400, names), target="parallel"), lines(random, 2_000, names)
    assert sentences(model)[0].startswith("Angle between")
    assert (model.predict(new) == new["parallel"].to_numpy()).mean() >= 0.99


def test_a_slope_for_each_flavour(seed):
    random = np.random.default_rng(seed)
    days = pl.DataFrame(
        {"day": np.arange("2023-01-01", "2024-01-01", dtype="M8[D]"), "temperature": random.normal(18, 7, 365)}
    )
    rows = days.join(pl.DataFrame({"flavour": ["chocolate", "lemon", "vanilla"]}), how="cross")
    slope = pl.col("flavour").replace_strict({"chocolate": 0.0, "lemon": 3.0, "vanilla": 1.0})
    level = pl.col("flavour").replace_strict({"chocolate": 120.0, "lemon": 20.0, "vanilla": 70.0})
    weekend = 25 * (pl.col("day").dt.weekday() > 5)
    rows = rows.with_columns(sales=level + slope * pl.col("temperature") + weekend + random.normal(0, 4, rows.height))
    model = pf.discover(rows, target="sales")
    assert set(sentences(model)) == {"Flavour", "Day of the week", "Temperature, with a multiplier for each flavour"}
    (term,) = (term for term in model.additive.terms if isinstance(term.basis, Curves))
    warm, cool = (model.predict(rows.head(3).with_columns(temperature=degrees)) for degrees in (25.0, 15.0))
    np.testing.assert_allclose((warm - cool) / 10, [0, 3, 1], atol=0.25)
    assert set(term.basis.groups.levels) == {"chocolate", "lemon", "vanilla"}


@pytest.mark.parametrize("rows", [100, 3_000])
def test_pure_noise_invents_nothing(rows, seed):
    random = np.random.default_rng(seed)
    names = ["price", "debt", "income", "rooms", "households", "x1", "y1", "x2", "y2", "y"]
    frame = pl.DataFrame({name: random.lognormal(3, 0.5, rows) for name in names})
    assert not pf.discover(frame.with_columns(shop=random.choice(list("abcdef"), rows)), target="y").features


def test_one_column_of_each_informative_group_is_kept():
    random = np.random.default_rng(0)
    hidden = random.normal(size=(8, 3_000))
    columns = {f"g{g}_{i}": hidden[g] + random.normal(0, 0.5, 3_000) for g in range(8) for i in range(6)}
    rows = pl.DataFrame(columns).with_columns(y=[2, 1.5, 1.2, 1] @ hidden[:4] + random.normal(size=3_000))
    assert sorted(name[:2] for name in pf.discover(rows, target="y", max_features=4).features) == [
        "g0",
        "g1",
        "g2",
        "g3",
    ]


def test_a_code_is_never_added_to_an_amount():
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"region_code": random.integers(1, 9, 800), "amount": random.uniform(1, 9, 800)})
    rows = rows.with_columns(y=pl.col("region_code") + pl.col("amount") + random.normal(0, 0.1, 800))
    assert set(sentences(pf.discover(rows, target="y"))) == {"Region code", "Amount"}


def test_useless_and_leaking_columns_are_left_out_with_their_reasons():
    random = np.random.default_rng(0)
    rows = normal_columns(random, 400, ["size", "y"]).with_columns(y=pl.col("size") + pl.col("y"))
    rows = rows.with_columns(
        order_id=pl.int_range(400), same=1, again="size", nothing=None, y_in_cents=pl.col("y") * 100
    )
    model = pf.discover(rows, target="y")
    assert list(model.features) == ["size"]
    assert reasons_left_out(model) == {
        "order_id": "identifies a record",
        "same": "has one value throughout",
        "again": 'repeats "size"',
        "nothing": "is empty, or never known by the prediction time",
        "y_in_cents": "all but copies the target",
    }
    assert model.findings.assumed_known == ("size",)
    assert "y_in_cents" in pf.discover(rows, target="y", include=["y_in_cents"]).features


def test_a_value_that_exists_only_after_the_outcome_is_left_out():
    random = np.random.default_rng(0)
    rows = normal_columns(random, 400, "ab").with_columns(churned=pl.col("a") + pl.col("b") > 0)
    rows = rows.with_columns(refund=pl.when("churned").then(pl.Series(random.uniform(1, 99, 400))).otherwise(0))
    assert "filled in after the outcome" in reasons_left_out(pf.discover(rows, target="churned"))["refund"]


def test_a_special_code_counts_as_missing_and_the_user_is_told():
    random = np.random.default_rng(0)
    age = random.integers(20, 70, 600)
    rows = pl.DataFrame({"age": np.where(random.random(600) < 0.1, -999, age), "y": age + random.normal(0, 5, 600)})
    model = pf.discover(rows, target="y")
    assert effect(model, "age") == pytest.approx(1, abs=0.05)
    assert model.predict(pl.DataFrame({"age": [-999]}))[0] == pytest.approx(44.5, abs=4)
    assert any("-999" in note for note in model.findings.notes)


def test_the_usual_outcome_of_an_area_is_found_and_frozen(tmp_path):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"lat": random.uniform(50, 51, 5_000), "lon": random.uniform(4, 5, 5_000)})
    rows = rows.with_columns(rent=(9 * pl.col("lat")).sin() * (9 * pl.col("lon")).sin() + random.normal(0, 0.1, 5_000))
    model = pf.discover(rows.head(4_000), target="rent")
    assert sentences(model)[0] == "Usual rent in this area"
    assert model.evaluate(rows.tail(1_000))["r2"] > 0.85
    model.save(tmp_path / "model.json")
    assert pf.load(tmp_path / "model.json").predict(rows.tail(1))[0] == model.predict(rows.tail(9))[-1]


def test_past_outcomes_name_the_class_that_they_count_and_are_learned_again():
    random = np.random.default_rng(0)
    sellers = random.integers(0, 200, 6_000)
    is_fraud = random.random(6_000) < random.beta(1, 4, 200)[sellers]
    rows = pl.DataFrame({"seen_by": [f"S{n}" for n in sellers], "insp": 1 * is_fraud})
    model = pf.discover(rows.head(3_000), target="insp")
    assert sentences(model) == ['Rate of insp = 1 for the same "seen_by"']
    (old,), (new,) = model.features.values(), model.refit(rows).features.values()
    assert new.describe() == old.describe() and new.fingerprint != old.fingerprint


def test_an_area_whose_name_is_no_noun_is_quoted():
    random = np.random.default_rng(0)
    north, east = random.uniform(50, 51, 3_000), random.uniform(4, 5, 3_000)
    fare = np.sin(9 * north) * np.sin(9 * east) + random.normal(0, 0.1, 3_000)
    model = pf.discover(pl.DataFrame({"from_lat": north, "from_lon": east, "fare": fare}), target="fare")
    assert sentences(model)[0] == 'Usual fare in the area around the "from" point'


def test_past_outcomes_of_many_ids_never_hold_a_rows_own_label(seed):
    random = np.random.default_rng(seed)
    ads = random.integers(0, 600, 15_000)
    rows = pl.DataFrame({"ad_id": ads, "clicked": random.random(15_000) < random.beta(1, 4, 600)[ads]})
    assert sentences(pf.discover(rows, target="clicked"))[0] == "Rate of clicked for the same ad"
    shuffled = (rows.with_columns(pl.col("clicked").shuffle(8 * seed + turn)) for turn in range(8))
    assert not any(pf.discover(noise, target="clicked").features for noise in shuffled)


def test_a_price_is_set_against_its_products_usual_one():
    random = np.random.default_rng(0)
    product, markup = random.integers(0, 80, 4_000), random.lognormal(0, 0.3, 4_000)
    quantity = random.integers(1, 200, 4_000)
    value = quantity * markup * random.lognormal(2, 1.5, 80)[product]
    rows = pl.DataFrame(
        {"product": product, "quantity": quantity, "value": value, "odd": np.abs(np.log(markup)) > 0.45}
    )
    assert (
        sentences(pf.discover(rows, target="odd"))[0]
        == "Value per quantity, relative to the usual for the same product"
    )


def test_a_column_of_durations_is_a_number_of_days():
    days = np.random.default_rng(0).integers(1, 60, 300)
    rows = pl.DataFrame(
        {"wait": days.astype("m8[D]").astype("m8[us]"), "y": days / 10 + np.random.default_rng(1).normal(size=300)}
    )
    assert effect(pf.discover(rows, target="y"), "wait") == pytest.approx(0.1, abs=0.01)


def test_a_series_of_columns_is_summarised():
    random = np.random.default_rng(0)
    late = random.poisson(random.gamma(2, 2, 2_000), (6, 2_000))
    rows = pl.DataFrame({f"days_late_{month + 1}": column for month, column in enumerate(late)})
    model = pf.discover(rows.with_columns(y=late.max(axis=0) + random.normal(size=2_000)), target="y")
    assert sentences(model) == ["Highest of days late 1 to days late 6"]


def test_a_word_that_matters_is_found_in_text():
    random = np.random.default_rng(0)
    words = np.array(
        ["parcel", "late", "broken", "happy", "thanks", "refund", "colour", "size", "please", "again", "order", "box"]
    )
    texts = [" ".join(random.choice(words, 5)).capitalize() + "!" for _ in range(800)]
    chance = np.array([0.8 if "refund" in text.lower() else 0.2 for text in texts])
    rows = pl.DataFrame({"message": texts, "left": random.random(800) < chance})
    assert sentences(pf.discover(rows, target="left")) == ['Whether message mentions "refund"']


def test_repeated_customers_are_kept_on_one_side_of_the_split():
    random = np.random.default_rng(0)
    customer = np.arange(1_200) // 12
    rows = pl.DataFrame(
        {"customer_id": customer, "mark": random.normal(size=100)[customer], "y": random.normal(size=100)[customer]}
    )
    model = pf.discover(rows, target="y")
    assert not model.features
    assert model.findings.folding == "by customer"


def test_a_category_and_a_grouping_of_it_are_not_both_kept():
    random = np.random.default_rng(2)
    shop = np.minimum(random.zipf(1.3, 8000), 400)
    chain = shop % 9
    sales = random.normal(size=401)[shop] + random.normal(size=9)[chain] + random.normal(size=8000)
    table = pl.DataFrame({"shop": [f"s{n}" for n in shop], "chain": [f"c{n}" for n in chain], "sales": sales})
    kept = set(sentences(pf.discover(table, target="sales")))
    assert kept
    assert not {"Shop", "Chain"} <= kept


def test_a_number_and_its_bands_are_not_both_kept():
    random = np.random.default_rng(3)
    depth = random.uniform(0, 120, 8000)
    band = (depth // 10).astype(int)
    catch = 3 * np.sin(depth / 12) + random.normal(size=12)[band] + random.normal(size=8000)
    table = pl.DataFrame({"depth": depth, "zone": np.array(list("qwertyuiopas"))[band], "catch": catch})
    assert sentences(pf.discover(table, target="catch")) in (["Depth"], ["Zone"])
