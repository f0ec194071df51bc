"""What any selection starts from: a sample of rows in folds, the binned candidates, and the plainest way to fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from plainfeat.errors import check_choice
from plainfeat.inference.logs.pace import is_a_closed_cohort
from plainfeat.inference.problem import Problem
from plainfeat.models.additive import SCALES_BY_TASK
from plainfeat.models.bases import Indices
from plainfeat.models.metrics import METRICS
from plainfeat.models.scales import Scale
from plainfeat.search.candidates import Candidate
from plainfeat.search.learning import Learner
from plainfeat.search.selection.objective import Approach, Objective
from plainfeat.search.selection.pool import Pool
from plainfeat.search.validation.folds import make_folds
from plainfeat.search.validation.holdout import search_sample
from plainfeat.search.validation.windows import usable_rows

_OTHER_METRIC_NAMES = {"roc_auc": "auc", "logloss": "log_loss"}


def binned_sample(
    problem: Problem,
    development: Indices,
    candidates: list[Candidate],
    seed: int,
    on_progress: Callable[[int, int], None] | None = None,
) -> tuple[Pool, Objective]:
    """Learned tables are taught by all the development rows, and not only the sample."""
    covered = usable_rows(problem, development, (candidate.node for candidate in candidates))
    rows, weights = search_sample(problem, covered, seed)
    folds = make_folds(problem, rows, seed)
    pool = Pool(Learner(problem, folds.rows, seed, covered))
    pool.add(candidates, on_progress)
    drifts = problem.at is not None and not is_a_closed_cohort(problem)
    approach = Approach(Scale.MULTIPLIES if problem.question.family else SCALES_BY_TASK[problem.task.name][0], drifts)
    return pool, Objective(problem, folds, weights / weights.mean(), approach)


@contextmanager
def small_matrices() -> Iterator[None]:
    """One thread for matrix routines: more would spin against the kernels', and change how sums round."""
    with threadpool_limits(1, user_api="blas"):
        yield


def lead_metric(problem: Problem, asked: str | None) -> str:
    choices = [name for name in problem.metrics if METRICS[name].direction]
    metric = choices[0] if asked is None else _OTHER_METRIC_NAMES.get(str(asked).lower(), str(asked).lower())
    check_choice(
        f"a metric for a {'rate' if problem.question.family else f'{problem.task.name} target'}", metric, choices
    )
    return metric
