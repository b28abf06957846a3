"""What a certificate adds to an evaluation, and a report to a command."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import fdro_cvx as fd

from .commands import RADII, run
from .measure import Row, at_most, timed

SHIFT = {"context_set": fd.KLBall(0.1), "reward_set": fd.KLBall(0.001)}
TRIALS = {
    "STAR's maths scores": (
        "star_kindergarten.csv.xz",
        "--context gender,race,birthyear,gksurban,gkfreelunch --action gkclasstype --reward gktmathss --drop-missing",
    ),
    "the voting data": (
        "ggl2008_voting.csv.xz",
        "--context sex,yob,p2002,p2004 --action treatment --reward voted",
    ),
}


def shop(rows: int = 60_000) -> pd.DataFrame:
    """An e-mail trial with seven mixed context columns, in which about one customer in fifty buys."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "months": random.integers(1, 13, rows),
            "history": random.lognormal(5, 1, rows).round(2),
            "menswear": random.random(rows) < 0.55,
            "womenswear": random.random(rows) < 0.55,
            "area": random.choice(["rural", "suburban", "urban"], rows),
            "is_new": random.integers(0, 2, rows),
            "channel": random.choice(["phone", "web", "both"], rows),
            "mail": random.choice(["mens", "womens", "none"], rows),
        }
    )
    chance = 0.01 + 0.02 * np.where(
        frame.mail == "mens", frame.menswear, frame.womenswear & (frame.mail != "none")
    )
    return frame.assign(spend=((random.random(rows) < chance) * random.lognormal(4.5, 0.7, rows)).round(2))


def rows(data: Path | None) -> Iterator[Row]:
    frame = shop()

    def with_fit(call: object) -> float:
        def once() -> None:
            log = fd.BanditLog(frame, context=list(frame.columns[:7]), action="mail", reward="spend")
            assert call(log, "mens", **SHIFT).get("certified", True)

        return timed(once, 3)[0]

    work = "`certify_policy` with its fit, 60,000 rows of revenue"
    yield at_most(
        work, "`evaluate_policy` with its fit", with_fit(fd.certify_policy), with_fit(fd.evaluate_policy), 3
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, (file, columns) in TRIALS.items() if data else ():
            # A failed certificate ends the command with status 1, and with it this run.
            learn = ["learn", data / file, *columns.split(), *RADII]
            report, plain = (
                min(run(*learn, *more) for _ in range(3))[0]
                for more in (["--report", Path(folder) / "page.html"], [])
            )
            yield at_most(f"`fdro learn --report` on {name}", "without `--report`", report, plain, 1.5)
