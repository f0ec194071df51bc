"""Click-through, with thousands of ads, sites and users."""

import plainfeat as pf

pf.discover("impressions.parquet", target="clicked", time="shown_at").save("model.json")

# The file holds what was learned about each ad and site, so scoring needs no history.
model = pf.load("model.json", pf.Model)
print(model.summary())
print(model.evaluate("tomorrow.parquet"))
model.explain("tomorrow.parquet").write_csv("scores.csv")
