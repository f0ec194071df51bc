"""Complexity costs, which measure how hard a candidate feature is for a person to understand.

A feature's cost is the sum of the costs of the elements in its description. The gain that a candidate needs in order to
be selected grows exponentially with its cost.
"""

# The cost of a raw column, such as "Age". All other costs are relative to this one.
COLUMN = 1.0

# A complexity cost so small that it only breaks ties. The costs below, from `WORD` on, roughly double at each step.
TIE_BREAK = 0.1
# The cost of one or two extra words in a feature's description, such as "Number of" or "Hour of".
WORD = 0.3
# The cost of a short phrase in a feature's description, such as "in the same hour of the week".
PHRASE = 0.6
# The complexity cost of an unusual time window in a feature, or of a filter such as "that were cancelled".
CLAUSE = 1.2
# The cost of a comparison with a second quantity or a threshold, such as "relative to the 30 days before".
COMPARISON = 2.5
# The cost of an interaction with a second column, such as "where plan is international".
CONDITION = 4.0

# The whole complexity cost of a feature that is a simple aggregate, such as "Number of orders".
SUMMARY = COLUMN + WORD
# The total cost of a formula with a familiar meaning, such as "Rooms per household".
NAMED_FORMULA = COLUMN + CLAUSE
# The highest cost at which a feature is still simple enough to be used inside a more complex feature.
EASY = SUMMARY + CLAUSE + PHRASE
# The total cost of a feature with no familiar meaning, such as the ratio of two columns with unrelated names.
GUESSED = 5.0
# The more complex a candidate feature is, the more it must improve the model. Costs above this add no further penalty.
HIGHEST = 50.0
