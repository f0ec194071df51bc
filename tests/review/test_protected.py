import numpy as np
import polars as pl
import pytest

import plainfeat as pf


@pytest.fixture(scope="module")
def rows(tenants) -> pl.DataFrame:
    """Faith has an effect of its own, so a search that could read it would."""
    own = tenants.select("area", "faith", "hours", "floor", "rent")
    return own.with_columns(pl.col("rent") + 90 * (pl.col("faith") == "b"))


@pytest.fixture(scope="module")
def model(rows, tmp_path_factory) -> pf.Model:
    path = tmp_path_factory.mktemp("protected") / "model.json"
    pf.discover(rows, target="rent", protected="faith").save(path)
    return pf.load(path)


def reads(model, word: str) -> bool:
    return any(word in repr(feature) for feature in model.features.values())


def test_protection_lasts_through_load_refit_and_revise(model, rows):
    for later in (model, model.refit(rows), model.refit(rows).revise(rows, drop="hours")):
        assert later.findings.protected == ("faith",) and not reads(later, "faith")
        assert "protected" in later.why_not("faith")
    assert [(proxy.column, proxy.feature) for proxy in model.refit(rows).findings.proxies] == [("faith", "hours")]


def test_a_feature_that_reads_it_is_refused_everywhere(model, rows):
    sneaky = {"mine": pf.when(pf.col("faith") == "b", pf.col("area"), None)}
    for attempt in (
        lambda: model.revise(rows, add=sneaky),
        lambda: model.refit(rows, features=sneaky),
        lambda: pf.fit(sneaky, rows, target="rent", protected="faith"),
    ):
        with pytest.raises(pf.PlainfeatError, match='"mine" reads "faith", which is protected'):
            attempt()
    with pytest.raises(pf.PlainfeatError, match=r'protected names "fath".*"faith"'):
        pf.discover(rows, target="rent", protected="fath")


def test_revise_takes_out_what_is_newly_protected(rows):
    before = pf.discover(rows, target="rent")
    assert reads(before, "faith") and not reads(before.revise(rows, protected="faith"), "faith")


def test_data_without_the_column_is_scored_and_refitted(model, rows):
    refitted = model.refit(rows.drop("faith"))
    assert refitted.findings.protected == ("faith",) and "its proxies are unknown" in refitted.summary(300)
    assert model.predict(rows.drop("faith")).tolist() == model.predict(rows).tolist()


def test_groups_are_compared_and_small_ones_pooled(rows, tmp_path):
    few = rows.with_columns(faith=pl.when(pl.int_range(pl.len()) < 9).then(pl.lit("tiny sect")).otherwise("faith"))
    model = pf.fit(["area", "hours"], few, target="rent", protected="faith", test=0.5)
    (groups,) = model.findings.review.protected
    assert all(group.evaluation.rows >= 10 for group in groups.segments)
    assert next(group for group in groups.segments if group.label == "b").gap.high < -40
    model.save(tmp_path / "model.json")
    assert "tiny sect" not in (tmp_path / "model.json").read_text(encoding="utf-8")


def test_a_table_that_it_leads_to_is_kept_out(rows):
    faiths = pl.DataFrame({"faith": ["a", "b", "c"], "holy_days": [3, 40, 9]})
    asked = {"tables": {"faiths": faiths}, "target": "rent", "schema": [pf.Lookup("faiths", key="faith")]}
    assert reads(pf.discover(rows, exclude="faith", **asked), "holy_days")
    assert not reads(pf.discover(rows, protected="faith", **asked), "holy_days")


def test_a_column_of_a_lookup_has_a_proxy_among_the_events(gym):
    checkins, tables = pf.Events("checkins", key="member", time="came"), {n: gym[n] for n in ("checkins", "members")}
    asked = {"target": checkins.next("1mo").count(), "every": "month", "protected": "members.sex", "max_features": 2}
    model = pf.discover(checkins, tables, **asked)
    assert not reads(model, '"sex"') and model.findings.proxies[0].column == "members.sex"
    assert [group.label for group in model.findings.review.protected[0].segments] == ["f", "m"]


def test_found_features_are_protected_too(rows, tmp_path):
    found = pf.find_features(rows, target="rent", protected=["faith"], max_features=4)
    assert not reads(found, "faith") and "hours" in found.findings.proxies[0].feature
    found.report(tmp_path / "page.html")
    assert "Goes with" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_unrelated_column_has_no_proxy(rows):
    born = np.random.default_rng(1).integers(1940, 2005, rows.height)
    assert pf.discover(rows.with_columns(born=born), target="rent", protected="born").findings.proxies == ()


def test_the_transformer_reads_no_protected_column(rows):
    rows = rows.with_columns(rent=pl.col("rent") + 200 * (pl.col("faith") == "b"))
    free, guarded = (
        pf.FeatureSearch(protected=names).fit(rows.drop("rent"), rows["rent"]) for names in (None, "faith")
    )
    assert "faith" in repr(list(free.features_.values())) and "faith" not in repr(list(guarded.features_.values()))
