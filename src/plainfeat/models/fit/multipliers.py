"""Approximates the curves of several groups by one shared curve, times a multiplier for each group."""

import numpy as np

from plainfeat.models.bases import Floats

# The rounds of alternating least squares. Multipliers are kept to two decimals, so few are needed.
_ROUNDS = 12


def group_multipliers(curves: Floats, masses: Floats) -> Floats:
    """Return each group's multiplier, from a weighted rank-one fit to the centred curves.

    `curves` has axes (group, slot, score) and `masses` (group, slot). The largest multiplier is 1, and a group
    with no rows gets the average.

    >>> group_multipliers(np.array([[0, 1, 2], [5, 9, 13]])[..., None], np.ones((2, 3))).round(2)
    array([0.25, 1.  ])
    """
    rows, masses = masses.sum(axis=1), masses[..., None] + 1e-12
    centred = curves - (masses * curves).sum(axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)
    shape = centred[(masses * centred**2).sum(axis=(1, 2)).argmax()]
    for _ in range(_ROUNDS):
        own = shape - (masses * shape).sum(axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)
        found = (masses * centred * own).sum(axis=(1, 2)) / np.maximum((masses * own**2).sum(axis=(1, 2)), 1e-300)
        factors = found[:, None, None]
        wanted = centred + factors * (shape - own)
        shape = (masses * factors * wanted).sum(axis=0) / np.maximum((masses * factors**2).sum(axis=0), 1e-300)
    found = np.where(rows > 0, found, rows @ found / max(rows.sum(), 1e-300))
    largest = found[np.abs(found).argmax()]
    return np.asarray(found / largest if largest else np.ones(len(found)))
