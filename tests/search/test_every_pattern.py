"""Tests that each search pattern gets without being listed."""

from collections import defaultdict

import numpy as np
import polars as pl

import plainfeat as pf
from plainfeat.search import proposals
from search.made_up import gym


def test_two_different_candidates_never_have_the_same_sentence(monkeypatch):
    patterns, all_patterns = [], proposals.all_patterns
    monkeypatch.setattr(proposals, "all_patterns", lambda inputs: patterns.extend(all_patterns(inputs)) or patterns)
    rows, tables = gym()
    random, visits = np.random.default_rng(0), tables["visits"]
    rows = rows.with_columns(income=random.lognormal(8, 1, rows.height), debt=random.lognormal(7, 1, rows.height))
    tables["visits"] = visits.with_columns(
        amount=random.lognormal(3, 1, visits.height), room=pl.Series(random.choice(["pool", "hall"], visits.height))
    )
    pf.discover(rows, tables, target="spend", time="at", horizon="1mo")

    formulas = defaultdict(set)
    for pattern in patterns:
        for candidate in filter(None, pattern.seeds()):
            formulas[type(pattern).__name__, candidate.sentence].add(candidate.node)
    assert len(formulas) > 50
    repeated = [sentence for sentence, nodes in formulas.items() if len(nodes) > 1]
    assert not repeated, "A sentence must state its feature's window and filter."
