"""The constants of the rule that accepts a feature, each with its reason. Patterns have their own reading costs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """A gain is a fall in loss. A reading cost is 1 for a column, and more for each thing to hold in mind."""

    # The reading budget: lines of the scorecard, and features that depend on a second column, in so many groups.
    most_lines: int = 200
    most_interactions: int = 3
    most_groups: int = 4
    most_words: int = 30

    # A column must gain this share of what is at stake: the lesser of the loss explained and the loss left.
    column_charge: float = 0.001
    # The charge grows by this factor for each unit of reading cost, up to this share.
    charge_growth: float = 1.7
    most_charge: float = 0.35
    # Near a perfect fit, this share of what is explained still counts as at stake, or trifles would be kept.
    least_stake: float = 0.15
    # A bend must gain this many units of noise, and this share of the gain, more than a line.
    bend_charge: tuple[float, float] = (2.0, 0.005)
    # The target's own past may wander out of the range seen, so it gets a line if that keeps this share of the gain.
    straight_enough: float = 0.98

    # A label that is new in more than this share of the later rows will be unseen in most rows to predict.
    most_new_labels: float = 0.4
    # The chance that noise alone gets a first feature kept. Each real feature makes the next one likelier.
    false_alarm: float = 0.003
    # Past the reading cost of a column, candidates that cost up to so much more count as rivals for that chance.
    column_cost: float = 1.15
    rival_cost: float = 1.0
    # The chance that useless columns are taken for many weak effects, beside a feature that is real.
    weak_false_alarm: float = 0.02
    # In a small table a large effect can look weak, so there the chance is this number over its rows.
    weak_rows: float = 30.0
    # Each of them then needs only so many standard errors on rows that didn't teach it.
    weak_bar: float = 0.5
    # It must also add this share to what is explained, so that a clean rule keeps no stray column beside it.
    weak_share: float = 0.003
    # The plain model has up to so many raw columns. The search goes on from it if it cuts this share of the error.
    most_raw_columns: int = 30
    plain_margin: float = 0.03
    # However many features are kept, a useless candidate passes with at most this chance.
    most_chance: float = 0.1

    # Overlap with a kept feature adds reading cost from the first figure on, and the third at the second, a near copy.
    overlap_cost: tuple[float, float, float] = (0.7, 0.97, 8.0)
    # So does each kept feature that reads the same measurement, and one that says the same of it over another past.
    shared_measurement_cost: float = 1.0
    second_window_cost: float = 3.0
    # Past outcomes already say what the columns that group them would.
    covered_cost: float = 7.0
    # A category that tells them this well groups the rows as they do, like a neighbourhood beside an area.
    same_groups_overlap: float = 0.85
    # A composite that is one idea replaces its parts if it keeps this share of what they gain together.
    as_good_as_parts: float = 0.9
    # Or if it gains this many times what either does, since parts that only work together would never get in.
    beyond_each_part: float = 2.0

    # Of candidates that overlap this much, the plainest wins if it is within so many standard errors of the best.
    tie_overlap: float = 0.6
    tie_errors: float = 2.0
    # A few wild rows can make that margin wide, so a tie gives up at most this share of the loss that is left.
    most_tie_loss: float = 0.02

    # A way of fitting that is harder to explain must cut the folds' error by this share. Factors compound any drift
    # in their inputs, so over time multiplying must win by more.
    approach_margin: float = 0.003
    multiplying_margin_over_time: float = 0.05
    drift_margin: float = 0.001
    # Past outcomes are adjusted for the other features, which lengthens their sentence, if that cuts this share.
    adjusting_margin: float = 0.02

    # For trees, each unit of reading cost must gain this share of what is at stake, and this overlap is a repeat.
    tree_charge: float = 0.0002
    tree_overlap: float = 0.985
    # Worth within this many rows' loss of 0 could be luck: too little to add a feature, or to drop a raw column.
    tree_noise: float = 4.0
    # The built features together must beat the raw columns alone by this many standard errors.
    tree_errors: float = 1.0
    # Each round builds the neighbours of the leaders, and offers the trees so many more candidates.
    tree_rounds: int = 2
    tree_leaders: int = 8
    tree_offers: int = 45
    tree_offers_per_subject: int = 3

    # Effort. A step gives exact gains to a shortlist, builds the leaders' neighbours, and tests a few finalists.
    shortlist: int = 20
    shortlist_per_subject: int = 3
    leaders: int = 2
    finalists: int = 8
    pairs: int = 6
    most_seeds: int = 900


SETTINGS = Settings()
