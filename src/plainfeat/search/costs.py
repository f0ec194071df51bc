"""The scale of reading costs. A candidate's cost is the sum of what a reader must hold in mind to understand it.

The gain that a candidate needs grows exponentially with its cost, so a feature that is hard to read must predict much.
"""

# A raw column, such as "Age". Every other cost is measured against it.
COLUMN = 1.0

# Additions to a cost. Each is about twice the last, apart from the first, which only orders candidates that tie.
TIE_BREAK = 0.1
# One more word, such as "Number of" or "Hour of".
WORD = 0.3
# A short phrase, such as "in the same hour of the week".
PHRASE = 0.6
# A filter or an unusual window, such as "that were cancelled".
CLAUSE = 1.2
# A second quantity or a cut-off to compare with, such as "relative to the 30 days before".
COMPARISON = 2.5
# A dependence on a second column, such as "where plan is international".
CONDITION = 4.0

# The whole cost of a plain summary, such as "Number of orders".
SUMMARY = COLUMN + WORD
# The whole cost of a formula that has an everyday name, such as "Rooms per household".
NAMED_FORMULA = COLUMN + CLAUSE
# The highest cost of a feature that is still easy to read as part of a longer sentence.
EASY = SUMMARY + CLAUSE + PHRASE
# The whole cost of a feature whose meaning only the values suggest, such as the ratio of two unrelated columns.
GUESSED = 5.0
# A cost so high that the charge for it is at its maximum.
HIGHEST = 50.0
