"""Card fraud, with labels that arrive 30 days late."""

import polars as pl

import plainfeat as pf

# Each payment is a row to score, and history for the card's later ones. Its label is hidden until it is settled.
late = pf.Column(known="30d")
history = pf.Events("payments", key="card", time="paid_at", columns={"fraud": late, "chargeback_fee": late})
tables = {"payments": "payments.csv", "merchants": "merchants.csv"}

model = pf.discover("payments.csv", tables, target="fraud", time="paid_at", label_delay="30d", schema=[history])
print(model.summary())

unsettled = pl.read_csv("payments.csv").filter(pl.col("fraud").is_null())
scored = unsettled.select("payment_id", chance=model.predict_proba(unsettled, tables)[:, 1])
scored.hstack(model.reasons(unsettled, tables, top=2)).sort("chance", descending=True).write_csv("scores.csv")
