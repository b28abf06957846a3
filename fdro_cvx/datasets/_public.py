"""The paper's two experiments on public data, from files that the user has downloaded."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from .._api.log import BanditLog
from ._classification import ClassificationBandit
from ._environment import generator, require_columns

_SCENE_FEATURES = [f"Att{number}" for number in range(1, 295)]
_SCENE_LABELS = ["Beach", "Sunset", "FallFoliage", "Field", "Mountain", "Urban"]
_SCENE_GROUP_1 = ["Sunset", "FallFoliage", "Field"]
_SCENE_TRAINING_ROWS = (1117, 480)

_VOTING_CLUSTERS = ((1, 2444), (9334, 10000))
_LETTERS = ["Civic Duty", "Hawthorne", "Neighbors", "Self"]
_LETTER_COST = 0.09


def load_scene(
    path: str | PathLike[str], *, seed: int = 0
) -> tuple[ClassificationBandit, ClassificationBandit]:
    """The paper's Scene experiment: a training and a test bandit with different mixes of two groups.

    Group 1 is the images labelled Sunset, FallFoliage or Field. Training takes 1,117 images of
    group 0 and 480 of group 1, and the test takes the rest, of which 85% are in group 1. The context
    is ``group`` and ``x1`` to ``x3``, a Gaussian projection of the 294 features. The paper hides the
    group from the policy, so learn with ``Softmax(["x1", "x2", "x3"])``.

    Parameters
    ----------
    path : str or path
        The 2,407 images of Boutell, Luo, Shen and Brown (2004), which the Mulan project distributes,
        as a CSV file with the columns ``Att1`` to ``Att294`` and the six labels.
    seed : int
        Draws the split and the projection.

    Examples
    --------
    >>> from fdro_cvx.datasets import load_scene
    >>> train, test = load_scene("scene.csv")  # doctest: +SKIP
    >>> log = train.log(seed=0)  # doctest: +SKIP
    """
    random = generator(seed)
    images = _read(path, _SCENE_FEATURES + _SCENE_LABELS)
    group = images[_SCENE_GROUP_1].any(axis=1).to_numpy(int)
    training = np.zeros(len(images), bool)
    for each, size in enumerate(_SCENE_TRAINING_ROWS):
        if len(members := np.flatnonzero(group == each)) <= size:
            raise ValueError(f"{path} has only {len(members):,} images of group {each}. Give the whole set.")
        training[random.choice(members, size, replace=False)] = True
    projection = random.normal(size=(len(_SCENE_FEATURES), 3)) / np.sqrt(3)
    projected = images[_SCENE_FEATURES].to_numpy(float) @ projection
    frame = images[_SCENE_LABELS].assign(
        group=group, x1=projected[:, 0], x2=projected[:, 1], x3=projected[:, 2]
    )
    train, test = (
        ClassificationBandit(frame[rows], context=["group", "x1", "x2", "x3"], label=_SCENE_LABELS)
        for rows in (training, ~training)
    )
    return train, test


def load_voting(path: str | PathLike[str], *, seed: int = 0) -> tuple[BanditLog, BanditLog]:
    """The paper's Voting experiment: a log from one place to train on, and one from another to test on.

    Each household gives one voter, whose context is ``yob`` and ``hh_size``. Every letter costs 0.09,
    and the propensities are the trial's: 5/9 for Control and 1/9 for each letter. The file names no
    city, so clusters 1 to 2444 and 9334 to 10000 stand in; they match the sizes of the paper's.

    Parameters
    ----------
    path : str or path
        The 344,084 voters of Gerber, Green and Larimer (2008), as published, in a CSV file. The
        repository grf-labs/maq on GitHub has a copy.
    seed : int
        Draws the voter of each household.

    Examples
    --------
    >>> from fdro_cvx.datasets import load_voting
    >>> train, test = load_voting("voting.csv")  # doctest: +SKIP
    """
    random = generator(seed)
    voters = _read(path, ["yob", "hh_size", "treatment", "voted", "cluster", "hh_id"])
    voters = voters.iloc[random.permutation(len(voters))].drop_duplicates("hh_id").sort_index()
    voters = voters.assign(propensity=np.where(voters["treatment"].isin(_LETTERS), 1 / 9, 5 / 9))

    def log(first: int, last: int) -> BanditLog:
        if not (rows := voters["cluster"].between(first, last)).any():
            raise ValueError(f"{path} has nobody in clusters {first} to {last}. Give the whole set.")
        return BanditLog(
            voters[rows],
            context=["yob", "hh_size"],
            action="treatment",
            reward="voted",
            propensity="propensity",
            action_cost=dict.fromkeys(_LETTERS, _LETTER_COST),
        )

    return log(*_VOTING_CLUSTERS[0]), log(*_VOTING_CLUSTERS[1])


def _read(path: str | PathLike[str], columns: list[str]) -> pd.DataFrame:
    """These columns of a published CSV file, which must have no missing values."""
    # A Path is never taken for an address to download from.
    frame = pd.read_csv(Path(path), skipinitialspace=True)
    require_columns(frame, columns, str(path))
    if (gaps := frame[columns].isna().any()).any():
        raise ValueError(
            f"Column {gaps.idxmax()!r} of {path} has missing values. Give the file as published."
        )
    return frame[columns].copy()
