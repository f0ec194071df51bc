"""Segments of a gym's members, with no target."""

import polars as pl
from sklearn.cluster import KMeans

import plainfeat as pf

found = pf.discover("members.csv")
print(found.summary())

segments = KMeans(4, n_init=10, random_state=0).fit_predict(found.array("members.csv"))
members = found.features.compute("members.csv").with_columns(segment=segments)
print(members.group_by("segment").mean().sort("segment"))
pl.read_csv("members.csv").select("member_id", segment=segments).write_csv("scores.csv")
