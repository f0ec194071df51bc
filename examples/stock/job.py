"""Two weeks of each store's sales, from its past and its planned offers."""

import plainfeat as pf

sales = pf.Events("sales", key="store", time="day")
offers = pf.Events("offers", key="store", time="day", scheduled=True)
tables = {"sales": "store_sales.csv", "offers": "offers.csv"}

model = pf.discover(sales, tables, target=sales.next("1d", after="13d").sum("units"), schema=[offers])
print(model.summary())

model.forecast(tables, "2025-01-01", coverage=0.8).write_csv("scores.csv")
