"""The results that the files ``format_1_*.nc`` hold, and the script that wrote them.

Run with the last release of format 1 (commit decc6d3) on the path, this writes the files, and what
that release made of them: ``format_1_expected.json``. The tests import ``results`` and ``observed``.
"""

import html
import json
import re
import tempfile
import warnings
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import fdro_cvx as fd

FOLDER = Path(__file__).parent
PEOPLE = pd.DataFrame({"rules": ["north", "south", "south"], "site": [20, 60, 20]})
VALUES = [0.0, 1.0, 2.0, 5.0]
FITS = ("softmax_sweep", "table_intersection", "tree_budget", "baseline")
PARTS = ("certificate", "comparison", "held_out", "diagnosis", "break_even")


def make_log(thin=False):
    """Of the two context columns, ``rules`` is named like a released variable, and ``site`` is not."""
    rates = {("north", 20): (6, 3), ("north", 60): (4, 5), ("south", 20): (5, 2), ("south", 60): (2, 4)}
    rows = [
        (area, site, sent, voted, 40 * (rate if voted else 10 - rate))
        for (area, site), pair in rates.items()
        for sent, rate in zip(("mail", "none"), pair, strict=True)
        for voted in (0, 1)
    ]
    frame = pd.DataFrame(rows, columns=["rules", "site", "sent", "voted", "n"])
    if thin:
        mailed = (frame.sent == "mail") & (frame.rules == "south")
        frame.loc[mailed, "n"] = (frame.site[mailed] == 20).astype(int)
    return fd.BanditLog(frame, context=["rules", "site"], action="sent", reward="voted", count="n")


def results():
    """One small result of each kind, by name."""
    log = make_log()
    rewards = {"reward_set": fd.KLBall(0.001)}
    shift = {"context_set": fd.KLBall(0.05), **rewards}
    bounded = fd.KLBall([0.3, 0.1]) & fd.Moment("site", upper=45) & fd.RatioBound(upper=2)
    budget = fd.Budget({"mail": 1}, 0.6)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        tree = fd.learn_policy(log, fd.Tree(), constraints=budget, **shift)
        return {
            "softmax_sweep": fd.learn_policy(log, context_set=fd.KLBall([0.2, 0]), **rewards),
            "table_intersection": fd.learn_policy(log, fd.Table("site"), context_set=bounded, **rewards),
            "tree_budget": tree,
            "baseline": fd.baselines.learn_policy(log, fd.Tree(), method=fd.baselines.JointDRO(0.02)),
            "evaluated_fit": fd.evaluate_policy(
                log, tree, context_set=fd.TotalVariationBall(0.1), reward_set=fd.KLBall([0, 0.01])
            ),
            "thin_pairs": fd.evaluate_policy(make_log(thin=True), "mail", **shift),
            "worst_case": fd.worst_case(VALUES, fd.KLBall([0.1, 0.4])),
            "certificate": fd.certify_policy(log, tree, **shift),
            "comparison": fd.compare_policies(log, {"new": tree}, baseline="none", **shift),
            "held_out": fd.cross_validate(log, fd.Tree(), constraints=budget, folds=2, **shift),
            "diagnosis": fd.diagnose(log, tree, **rewards),
            "break_even": fd.break_even_radius(log, tree, baseline="none", reward_set=fd.KLBall(0)),
        }


def page_text(result, **parts):
    """The lines of text on a report, without its style sheet and figures."""
    with tempfile.TemporaryDirectory() as folder:
        fd.write_report(result, path := Path(folder) / "report.html", **parts)
        body = path.read_text("utf-8").partition("<main>")[2]
    lines = (" ".join(html.unescape(re.sub("<[^>]*>", " ", line)).split()) for line in body.splitlines())
    return [line for line in lines if line]


def lost_figures(old_page, new_page):
    """The figures on a page of the released version that a page of today lacks, whatever their words."""

    def figures(lines):
        return set(re.findall(r"\d+\.\d+%?|\d+%", " ".join(lines)))

    # These lines held Python, the version, or a gap that depends on the solver.
    left_out = ("KLBall(", "Budget(", "Policy: ", "in fdro_cvx", "only the arithmetic")
    return figures(line for line in old_page if not any(part in line for part in left_out)) - figures(
        new_page
    )


def dual_bounds(result, *values):
    """Five points of the curve that ``dual_curve`` draws."""
    return fd.plots.dual_curve(result, *values, ax=Figure().subplots()).lines[0].get_ydata()[::25].tolist()


def observed(saved):
    """The reports, the decisions and the dual curves that the results give."""
    pages = {name: page_text(saved[name]) for name in (*FITS, "evaluated_fit", "thin_pairs")}
    pages["tree_budget"] = page_text(saved["tree_budget"], **{name: saved[name] for name in PARTS})
    fits = {name: saved[name].isel(context_radius=0, missing_dims="ignore") for name in FITS}
    numbers = {name: fd.action_probabilities(fit, PEOPLE).values.tolist() for name, fit in fits.items()}
    numbers["dual_of_worst_case"] = dual_bounds(saved["worst_case"].sel(radius=0.4), VALUES)
    numbers["dual_of_sweep"] = dual_bounds(fits["softmax_sweep"])
    numbers["dual_of_fit"] = dual_bounds(saved["tree_budget"])
    return {"pages": pages, "numbers": numbers}


if __name__ == "__main__":
    written = results()
    for name, result in written.items():
        fd.save(result, FOLDER / f"format_1_{name}.nc")
    expected = observed({name: fd.load(FOLDER / f"format_1_{name}.nc") for name in written})
    text = json.dumps(expected, indent=1, ensure_ascii=False)
    (FOLDER / "format_1_expected.json").write_text(f"{text}\n", "utf-8")
