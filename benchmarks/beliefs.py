"""How much guaranteed turnout each belief about the population buys back, under a mailing budget."""

import argparse
from pathlib import Path

import fdro_cvx as fd

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("voting", type=Path, help="the path of ggl2008_voting.csv.xz")
columns = ["sex", "yob", "p2002", "p2004"]
log = fd.read_log(parser.parse_args().voting, context=columns, action="treatment", reward="voted")
mailed = fd.Budget(dict.fromkeys(["Civic Duty", "Hawthorne", "Neighbors", "Self"], 1), 0.25)
beliefs = {
    "women stay between 45% and 55%": fd.Moment(lambda s: s["sex"] == "female", lower=0.45, upper=0.55),
    "the mean year of birth rises at most to 1958": fd.Moment("yob", upper=1958),
    "at least 35% voted in the 2004 primary": fd.Moment(lambda s: s["p2004"] == "Yes", lower=0.35),
    "no context more than doubles": fd.RatioBound(upper=2),
    "only the shares of past primary voting move": fd.GroupShift(["p2002", "p2004"]),
}
sets = {"`KLBall(0.3)`": fd.KLBall(0.3)}
for words, belief in beliefs.items():
    sets[f"and {words}"] = [*sets.values()][-1] & belief

print(
    "| The population | Guarantee | With no shift | Optimality gap | Certificate's gap |\n"
    + "| --- " * 5
    + "|"
)
for words, context_set in sets.items():
    shift = {"context_set": context_set, "reward_set": fd.KLBall(0.001)}
    fit = fd.learn_policy(log, fd.Table(["p2002", "p2004"]), constraints=[mailed], **shift)
    gap = fd.certify_policy(log, fit, **shift).gap.item()
    values = f"{fit.value.item():.4f} | {fit.nominal_value.item():.4f}"
    print(f"| {words} | {values} | {fit.optimality_gap.item():.0e} | {gap:.0e} |")
