"""A credit scorecard: points that can be added up by hand, and reason codes for each applicant."""

import plainfeat as pf

model = pf.discover(
    "loans.csv",
    target="Defaulted",
    time="Applied on",  # so that the latest loans are the test
    exclude="Age",  # a lender may not use it
    columns={"Months in job": pf.Column(codes=[-1])},
    monotone={"Late payments": 1, "Months in job": -1},
)
print(model.summary())

card = model.scorecard(points_to_double=20, base_points=600, base_odds=50)
print(card)
card.save("scorecard.xlsx")
card.score("applicants.csv").write_csv("scores.csv")
