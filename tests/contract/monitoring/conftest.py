import numpy as np
import pandas as pd
import pytest

import fdro_cvx as fd

AREAS = ["city", "coast", "farm"]
COLUMNS = {"context": ["area"], "action": "sent", "reward": "voted", "count": "n"}


@pytest.fixture(scope="session")
def mailing():
    """A fit that mails everybody, from a trial of 20,000 in which half live in the city and 40% vote if mailed."""

    def learn(context_set=None, **options):
        rows = [
            (area, sent, voted, round(10_000 * share * (rate if voted else 1 - rate)))
            for area, share in zip(AREAS, (0.5, 0.3, 0.2), strict=True)
            for sent, rate in (("none", 0.2), ("mail", 0.4))
            for voted in (0, 1)
        ]
        log = fd.BanditLog(pd.DataFrame(rows, columns=["area", "sent", "voted", "n"]), **COLUMNS, **options)
        context_set = fd.KLBall(0.02) if context_set is None else context_set
        return fd.learn_policy(log, fd.Table(), context_set=context_set, reward_set=fd.KLBall(0))

    return learn


@pytest.fixture(scope="session")
def weeks():
    """Counts of mailed people with exactly these rates of voting and shares of the areas, one entry for each week."""

    def write(rates, shares=None, rows=2000):
        shares = shares or [(0.5, 0.3, 0.2)] * len(rates)
        return pd.DataFrame(
            [
                (week + 1, area, "mail", voted, round(size * share * (rate if voted else 1 - rate)))
                for week, (rate, size) in enumerate(
                    zip(rates, np.broadcast_to(rows, len(rates)), strict=True)
                )
                for area, share in zip(AREAS, shares[week], strict=True)
                for voted in (0, 1)
            ],
            columns=["week", "area", "sent", "voted", "n"],
        )

    return write


@pytest.fixture(scope="session")
def watch():
    """The monitor of a frame that has the trial's columns, unless others are named."""

    def run(fit, frame, guarantee=0.35, **columns):
        return fd.monitor(fit, fd.BanditLog(frame, **COLUMNS | columns), by="week", guarantee=guarantee)

    return run
