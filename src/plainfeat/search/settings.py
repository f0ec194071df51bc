"""The constants of feature selection, each with its reason. The scale of reading costs is in `costs`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """A gain is a fall in loss. A charge is the gain that a feature needs to pay for its reading cost."""

    # The reading budget: scorecard lines, interactions, groups in an interaction, and words in a sentence.
    most_lines: int = 200
    most_interactions: int = 3
    most_groups: int = 4
    most_words: int = 30

    # A raw column's charge, as a share of the stake. The stake is the loss explained or the loss left, if smaller.
    column_charge: float = 0.001
    # The charge grows by this factor for each unit of reading cost, up to this share.
    charge_growth: float = 1.7
    most_charge: float = 0.35
    # The stake is at least this share of the loss explained, or a near-perfect model would keep trivial features.
    least_stake: float = 0.15
    # A curve must gain more than a line by this many units of noise, plus this share of its gain.
    bend_charge: tuple[float, float] = (2.0, 0.005)
    # The target's own past may leave the fitted range, so it gets a line if that keeps this share of the gain.
    straight_enough: float = 0.98

    # A category is refused if more than this share of the later rows have labels that earlier rows lack.
    most_new_labels: float = 0.4
    # The significance level for the first feature. It rises with each kept feature, as more are then likely real.
    false_alarm: float = 0.003
    # Above a column's reading cost, candidates that cost up to `rival_cost` more also count as comparisons.
    column_cost: float = 1.15
    rival_cost: float = 1.0
    # The significance level of the joint test of the unused columns, once a feature is kept.
    weak_false_alarm: float = 0.02
    # A small table gives little power, so there the level is this number divided by its rows.
    weak_rows: float = 30.0
    # If the joint test passes, each of those columns needs only this cross-validated z-score.
    weak_z: float = 0.5
    # Each must also add this share to the loss explained, so that an exact rule gets no stray column beside it.
    weak_share: float = 0.003
    # Backward elimination starts from this many raw columns. Its result is adopted if it cuts the loss by this share.
    most_raw_columns: int = 30
    plain_margin: float = 0.03
    # The highest significance level for one candidate, however many features are kept.
    most_chance: float = 0.1

    # Overlap with a kept feature adds reading cost: none up to the first number, and the third number at the second.
    overlap_cost: tuple[float, float, float] = (0.7, 0.97, 8.0)
    # The cost of each kept feature that reads the same column, and of one that differs only in its window.
    shared_measurement_cost: float = 1.0
    second_window_cost: float = 3.0
    # The cost of a column beside a target encoding of that column, which already says the same.
    covered_cost: float = 7.0
    # A category with this overlap duplicates a target encoding, as a neighbourhood does the usual price in an area.
    same_groups_overlap: float = 0.85
    # A composite that reads as one idea replaces its parts if it keeps this share of their joint gain.
    as_good_as_parts: float = 0.9
    # It also replaces them if it gains this many times as much as each part, since such parts are weak by themselves.
    beyond_each_part: float = 2.0

    # Of candidates that overlap this much, the plainest wins if it is within so many standard errors of the best.
    tie_overlap: float = 0.6
    tie_errors: float = 2.0
    # Outliers can make that margin wide, so a tie may give up at most this share of the remaining loss.
    most_tie_loss: float = 0.02

    # A way of fitting that is harder to explain must cut the validation error by this share. Factors compound drift
    # in their inputs, so over time multiplying must win by more.
    approach_margin: float = 0.003
    multiplying_margin_over_time: float = 0.05
    drift_margin: float = 0.001
    # A target encoding is adjusted for the other features, which lengthens its sentence, if that cuts this much loss.
    adjusting_margin: float = 0.02

    # For trees: the charge for each unit of reading cost, as a share of the stake, and the overlap of a duplicate.
    tree_charge: float = 0.0002
    tree_overlap: float = 0.985
    # An importance below the loss of this many rows is noise: too little to add a feature or to drop a raw column.
    tree_noise: float = 4.0
    # The built features together must beat the raw columns alone by this many standard errors.
    tree_errors: float = 1.0
    # Each round builds the neighbours of the leaders, and offers the trees so many more candidates.
    tree_rounds: int = 2
    tree_leaders: int = 8
    tree_offers: int = 45

    # Effort for one step: exact gains, leaders whose neighbours are built, significance tests, and pairs combined.
    shortlist: int = 20
    leaders: int = 2
    finalists: int = 8
    pairs: int = 6
    # The most candidates of one subject in any ranked list, and the most that a search starts with.
    most_per_subject: int = 3
    most_seeds: int = 900


SETTINGS = Settings()
