"""The tuning constants of feature selection, each with its reason.

The module `costs` defines the reading cost, which measures how hard a feature is to read.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """The thresholds and limits of feature selection.

    The comments below use three terms:

    - gain: the fall in loss from adding a feature.
    - reading cost: how hard a feature is to read.
    - charge: a complexity penalty. It is the gain that a feature needs in order to justify its reading cost.
    """

    # Limits that keep a model readable: the most lines in a scorecard, interactions in a model, groups in one
    # interaction, and words in a feature's description.
    most_lines: int = 200
    most_interactions: int = 3
    most_groups: int = 4
    most_words: int = 30

    # The complexity penalty for a raw column is this number times a loss. That loss is either the part that the model
    # explains or the part that remains, whichever is smaller.
    column_charge: float = 0.001
    # Each extra unit of reading cost (how hard a feature is to read) multiplies the complexity penalty by
    # `charge_growth`. The penalty is capped at `most_charge`, a share of the loss.
    charge_growth: float = 1.7
    most_charge: float = 0.35
    # A complexity penalty is a share of the explained loss or of the remaining loss, whichever is smaller. An almost
    # perfect model has no remaining loss, so it would keep trivial features for free. To prevent that, the remaining
    # loss is counted as at least this share of the explained loss.
    least_stake: float = 0.15
    # (units, share): a curve replaces a straight line only if its loss is lower by at least this penalty: `units *
    # noise variance + share * gain`. The gain is the fall in loss from adding the curve to the model.
    bend_charge: tuple[float, float] = (2.0, 0.005)
    # A feature made from the target's past values, such as last month's sales, may grow beyond its training range. Only
    # a straight-line effect extrapolates. So a line replaces a curve if the line lowers the loss by at least this share
    # of the amount that the curve does.
    straight_enough: float = 0.98

    # A categorical feature is rejected if more than this share of later rows have a category that earlier rows lack.
    most_new_labels: float = 0.4
    # The significance level for the first feature. The level rises with each feature that is kept, because once some
    # real effects are found, more are likely to exist.
    false_alarm: float = 0.003
    # A candidate's multiple-comparison correction counts all the candidates that are no harder to read than it is. If
    # its reading cost is above `column_cost`, as for most generated features, slightly harder candidates are counted
    # too: those that cost up to `rival_cost` more.
    column_cost: float = 1.15
    rival_cost: float = 1.0
    # The significance level for a joint test of all unused raw columns, once the model has at least one feature.
    weak_false_alarm: float = 0.02
    # The unused columns are tested together for any effect, and with few rows that test has little power. So its
    # significance level is at least `weak_rows / rows`, which is 0.1 for 300 rows.
    weak_rows: float = 30.0
    # If the unused raw columns are jointly significant, each one needs only this cross-validated z-score to be added.
    weak_z: float = 0.5
    # A raw column that is added under the lenient `weak_z` test must also improve the loss by this share of what the
    # model's features have gained so far. This keeps irrelevant columns out of a model that already fits exactly.
    weak_share: float = 0.003
    # Backward elimination starts from the kept features plus up to `most_raw_columns` unused raw columns. The features
    # that survive replace the current selection only if they lower the loss by at least the share `plain_margin`.
    most_raw_columns: int = 30
    plain_margin: float = 0.03
    # The highest significance level for one candidate, however many features are kept.
    most_chance: float = 0.1

    # (low, high, cost): a candidate that is correlated with a kept feature gets an extra complexity cost. The extra
    # cost rises from 0 at a correlation of `low` to `cost` at a correlation of `high`.
    overlap_cost: tuple[float, float, float] = (0.7, 0.97, 8.0)
    # Extra complexity costs for a redundant candidate. `shared_measurement_cost` is charged if one kept feature reads
    # the same column, and the charge grows if several do. `second_window_cost` is charged for each kept feature that
    # differs from the candidate only in its time window.
    shared_measurement_cost: float = 1.0
    second_window_cost: float = 3.0
    # The extra complexity cost of using a column when the model already has a target encoding of that column. The
    # encoding already carries the column's information.
    covered_cost: float = 7.0
    # A categorical feature counts as a duplicate of a target encoding if their association (from 0 to 1) is at least
    # this. For example, the neighbourhood duplicates the average price in the area.
    same_groups_overlap: float = 0.85
    # A readable combination, such as a / b, can replace a and b if it achieves this share of their joint fall in loss.
    as_good_as_parts: float = 0.9
    # A combination such as a / b can also replace a and b if it is far better than either alone. Its fall in loss must
    # be more than this many times the fall from the better of a and b.
    beyond_each_part: float = 2.0

    # A simpler candidate is chosen instead of the best candidate if their correlation is above `tie_overlap`, and its
    # fall in loss is within `tie_errors` standard errors of the best candidate's.
    tie_overlap: float = 0.6
    tie_errors: float = 2.0
    # A simpler candidate may replace the best one if its loss is only slightly higher. This setting limits the
    # difference, as a share of the loss that remains with the best candidate. The other limit, `tie_errors`, is not
    # enough, because it is measured in standard errors, and outliers can make those very large.
    most_tie_loss: float = 0.02

    # Multiplicative effects and a drifting baseline are harder to explain, so they must lower the validation error by
    # these shares. Multiplicative effects need a larger share if the data has times: a feature that drifts over time
    # causes a larger error when the effects are multiplied.
    approach_margin: float = 0.003
    multiplying_margin_over_time: float = 0.05
    drift_margin: float = 0.001
    # A target encoding can be adjusted for the effects of the other features. That makes its description longer, so it
    # is done only if it lowers the loss by at least this share.
    adjusting_margin: float = 0.02

    # When selecting features for trees, `tree_charge` is the complexity penalty per unit of reading cost, as a share of
    # the loss. Two features count as duplicates if their correlation is above `tree_overlap`.
    tree_charge: float = 0.0002
    tree_overlap: float = 0.985
    # A feature importance is treated as noise if it is below this number times the mean loss, divided by the number of
    # rows.
    tree_noise: float = 4.0
    # Trees with the generated features must beat trees with only the raw columns by this many standard errors.
    tree_errors: float = 1.0
    # The selection for trees runs `tree_rounds` rounds. Each round generates variations of the `tree_leaders` most
    # important features, and gives the trees up to `tree_offers` new candidates.
    tree_rounds: int = 2
    tree_leaders: int = 8
    tree_offers: int = 45

    # Limits on the work in one selection step. The fall in loss is computed exactly for `shortlist` candidates.
    # `leaders` is how many of the best candidates get variations, such as other time windows. `finalists` is how many
    # get a significance test. `pairs` is how many pairs of features are tried as interactions.
    shortlist: int = 20
    leaders: int = 2
    finalists: int = 8
    pairs: int = 6
    # When the best candidates are shortlisted, at most `most_per_subject` may be the same measure over different time
    # windows. A search starts with at most `most_seeds` candidates, plus one for each raw column.
    most_per_subject: int = 3
    most_seeds: int = 900


SETTINGS = Settings()
