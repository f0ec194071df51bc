"""Daily sales of each flavour, from the weather and the day of the week."""

import polars as pl

import plainfeat as pf

# A lookup counts as known beforehand, which a forecast is. The day's measured weather would leak.
weather = pf.Lookup("weather", key="date", columns={"temperature": pf.Column(unit="°C")})
tables = {"weather": "weather.csv"}

model = pf.discover("sales.xlsx", tables, target="cones", time="date", schema=[weather])
print(model.summary())

pl.read_csv("next_week.csv").with_columns(cones=model.predict("next_week.csv", tables)).write_csv("scores.csv")
