"""Simulated flat tables, each either sound or with one column that follows from the outcome, or one sentinel value."""

import numpy as np
import polars as pl
from inference.businesses import Case, moments

import plainfeat as pf


def _draw(seed):
    r = np.random.default_rng(seed)
    size = int(r.choice([400, 2_000, 8_000]))
    return r, size, r.normal(size=size)


def _where(is_filled, values):
    return pl.select(pl.when(pl.Series(is_filled)).then(pl.Series(values))).to_series()


# Each gives a column that is set for the rows of `hit`.
FILLED_IN = {
    "amount, else 0": lambda r, hit: np.where(hit, r.gamma(2, 300, len(hit)).round(2), 0),
    "amount, else empty": lambda r, hit: _where(hit, r.gamma(2, 300, len(hit))),
    "text, else empty": lambda r, hit: _where(hit, r.choice(["prix", "déménagement", "autre"], len(hit))),
    "text, else a word for none": lambda r, hit: np.where(hit, r.choice(["A", "B", "C"], len(hit)), "keine"),
    "date": lambda r, hit: _where(hit, moments(r.uniform(0, 400, len(hit)))),
    "amount, for a minority": lambda r, hit: _where(hit, r.integers(1, 500, len(hit))),
}


def filled_in(kind, seed, is_planted):
    r, size, risk = _draw(seed)
    happened = risk + r.logistic(size=size) > r.choice([1.2, 2.2])
    target = [
        happened,
        np.where(happened, "schlecht", "gut"),
        np.where(happened, r.choice(["returned", "cancelled"], size), r.choice(["kept", "gift"], size)),
        np.where(happened, r.lognormal(6, 1, size), 0),
    ][seed % 4]
    honest = {
        "risk": risk,
        "rules_out": ~happened & (r.random(size) < r.uniform(0.2, 0.7)),
        "rare_sign": happened & (r.random(size) < 0.25),
        "home": np.where(happened | (r.random(size) < 0.3), "nord", r.choice(["est", "ouest"], size)),
        "strong_sign": FILLED_IN[kind](r, r.random(size) < np.where(happened, 0.8, 0.1)),
    }
    hit = r.random(size) < np.where(happened, r.uniform(0.7, 1), r.choice([0, 0.003]))
    hit = happened & (r.random(size) < 0.4) if kind == "amount, for a minority" else hit
    planted = {"x": FILLED_IN[kind](r, hit)} if is_planted else {}
    return Case(pl.DataFrame({**honest, **planted, "y": target}), None, "y", frozenset(planted))


RESTATED = {
    "rescaled": lambda y: (y * 0.92 + 3).round(2),
    "rounded": lambda y: (y / 25).round() * 25,
    "logarithm": lambda y: np.log1p(y).round(3),
    "inverse": lambda y: 1_000 / y,
    "in bands": lambda y: np.array(["moyen", "bas", "haut"])[np.searchsorted(np.quantile(y, [0.3, 0.8]), y)],
}


def restated(kind, seed, is_planted):
    r, size, cause = _draw(seed)
    is_large = r.random(size) < 0.4
    y = (200 * np.exp(0.3 * cause) + 1_500 * is_large * (seed % 3 == 0 and kind != "in bands")).round(2)
    honest = {
        "gauge": y + r.normal(0, r.choice([0.01, 0.04]) * y.std(), size),
        "curve": np.sqrt(y) * r.normal(1, 0.005, size),
        "is_large": is_large,
        "grade": (cause + r.normal(0, 0.2, size)).round(),
    }
    if seed % 5 == 4 and kind not in ("inverse", "in bands"):
        honest["is_open"] = r.random(size) > r.choice([0.04, 0.3])
        y = y * honest["is_open"]
    planted = {"x": RESTATED[kind](y)} if is_planted else {}
    return Case(pl.DataFrame({**honest, **planted, "y": y}), None, "y", frozenset(planted))


CUTS = {
    "as measured": lambda r, x: x,
    "rounded": lambda r, x: (x / 2).round() * 2,
    "with blanks": lambda r, x: _where(r.random(len(x)) < 0.8, x),
    "with typing mistakes": lambda r, x: np.where(np.arange(len(x)) % 500 == 7, r.permutation(x), x),
}


def cut(kind, seed, is_planted):
    """The sound columns are a precise gauge, and a size in which the classes lie apart."""
    r, size, normal = _draw(seed)
    x = 60 * np.exp(0.3 * normal)
    band = np.searchsorted(np.quantile(x, [r.uniform(0.15, 0.7), 0.85]), x)
    target = [band > 0, np.where(band > 0, "alto", "bajo"), np.array(["c", "a", "b"])[band]][seed % 3]
    honest = {"gauge": x + r.normal(0, 3, size), "size": r.normal(r.choice([7, 15]) * (band > 0), 1)}
    planted = {"x": CUTS[kind](r, x)} if is_planted else {}
    return Case(pl.DataFrame({**honest, **planted, "y": target}), None, "y", frozenset(planted))


# Each gives a column from an amount that is 0 until the outcome, and an honest one.
COMPUTED = {
    "difference": lambda late, own: own - late,
    "difference, clipped": lambda late, own: (own - 3 * late).clip(0).round(),
    "ratio, of an amount with a floor": lambda late, own: late.clip(np.quantile(late[late > 0], 0.2)) / own,
    "ratio, rounded": lambda late, own: (own / late.clip(300)).round(2),
    "product": lambda late, own: (own * late.clip(250) / 100).round(2),
}


def computed(kind, seed, is_planted):
    """The sound twin has the same formula of two honest columns."""
    r, size, risk = _draw(seed)
    happened = risk + r.logistic(size=size) > r.choice([-1, 1])
    own, other = r.lognormal(8, 0.5, size).round(), r.lognormal(6, 0.8, size).round(2)
    late = (happened * r.lognormal(6, 0.8, size)).round(2)
    noise = {f"n{place}": r.gamma(2, 9, size).round(1) for place in range(r.choice([0, 25]))}
    columns = {"risk": risk, "own": own, "other": other, "near": own * r.lognormal(0, 0.05, size), **noise}
    columns |= {"late": late} if is_planted else {}
    columns["x"] = COMPUTED[kind](late if is_planted else other, own)
    return Case(pl.DataFrame({**columns, "y": happened}), None, "y", frozenset({"late", "x"} if is_planted else ()))


# Each gives a column from the days for which a row was observed, and its age at the start.
OBSERVED = {
    "months observed": lambda days, age: (days / 30.44).round(1),
    "years observed, in bands": lambda days, age: np.array(["<1", "1-2", "3+"])[np.searchsorted([365, 1_095], days)],
    "age at the end": lambda days, age: (age + days / 365.25).round(1),
}


def observed(kind, seed, is_planted):
    """In half of the worlds, most are observed until the study's last day."""
    r, size, _ = _draw(seed)
    start, age = r.integers(0, 900, size), r.uniform(30, 80, size).round(1)
    days = np.ceil(r.exponential(2_000, size))
    days = np.minimum(days, 1_500 - start) if seed % 2 else days
    who = np.repeat(np.arange(size), r.poisson(days / 200))
    falls = pl.DataFrame({"k": who, "t": moments(start[who] + r.random(len(who)) * days[who])})
    honest = {"age": age, "wave": start // 100, "born": moments(start - 365.25 * age)}
    planted = {"x": OBSERVED[kind](days, age)} if is_planted else {}
    rows = pl.DataFrame({"k": np.arange(size), "at": moments(start), "end": moments(start + days), **honest, **planted})
    target = pf.Events("falls", key="k", time="t", observed_until="end").next("180d").count()
    return Case(rows, {"falls": falls}, target, frozenset(planted), {"time": "at"})


def measurements(seed, is_planted):
    """Numbers and the codes among them. The sound ones have an honest heap instead."""
    r, size, normal = _draw(seed)
    values, codes = [
        ((18 + 7 * normal).round(1), [-200, -99, -999.9, -77, 500, 9_999]),
        ((45 + 12 * normal).clip(18).round(), [-1, -9, -5_000, 999, 888]),
        (np.exp(7 + normal).round(2), [-1, -200, -9_999, 9_999_999]),
        ((1_100 + 200 * normal).round(), [-200, -32_768, 65_535]),
    ][seed % 4]
    is_hit = r.random(size) < r.choice([0.03, 0.15, 0.5])
    if is_planted:
        code = codes[r.integers(len(codes))]
        return np.where(is_hit, code, values), (code,)
    high, low = np.quantile(values, [0.85, 0.1]).round()
    heaps = [
        np.where(is_hit, 0, values),
        values.clip(None, high),
        values.clip(low, None),
        np.where(values > high, values[values > high].mean().round(), values),
    ]
    return heaps[r.integers(len(heaps))], ()
