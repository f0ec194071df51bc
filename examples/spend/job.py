"""Next month's spend for each customer, from a log of orders."""

import plainfeat as pf
from plainfeat import col

orders = pf.Events("orders", key="customer", time="ordered_at", columns={"amount": pf.Column(unit="USD")})
tables = {"orders": "orders.csv"}
delivered = orders.where(col("status") == "delivered")

# The rows are made from the log: each recent customer, on the first of each month.
model = pf.discover(orders, tables, target=delivered.next("1mo").sum("amount"), where=orders.last("1y").count() > 0)
print(model.summary())
model.report("report.html")

customers = model.eligible(tables, "2025-01-01")
customers.with_columns(spend=model.predict(customers, tables)).write_csv("scores.csv")
