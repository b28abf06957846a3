# %% [markdown]
# # 7. A real trial, start to finish
#
# **Small cash offers bring people back for their HIV test results. With 30 cents a person, who should get an
# offer, and what can you promise in villages that were not in the trial?**
#
# The data are from a randomised trial in Malawi: Rebecca L. Thornton, "The Demand for, and Impact of, Learning
# HIV Status", *American Economic Review* 98(5), 2008. They come with the `causaldata` package. The budget, the
# groups and the analysis are this tutorial's, for teaching, and are not the study's findings.

# %%
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from causaldata import thornton_hiv

import fdro_cvx as fd

everybody = thornton_hiv.load_pandas().data
trial = everybody.dropna(subset=["got", "tinc", "distvct", "age", "villnum"])
frame = pd.DataFrame(
    {
        "distance": pd.cut(trial.distvct, [-np.inf, 1.5, 3, np.inf], labels=["near", "middle", "far"]),
        "age": np.where(trial.age < 30, "under 30", "30 or over"),
        "offer": pd.cut(trial.tinc, [-np.inf, 0, 1, np.inf], labels=["none", "small", "large"]),
        "came": trial.got,
        "village": trial.villnum,
        "block": pd.cut(trial.villnum, [0, 50, 100, np.inf], labels=["1-50", "51-100", "over 100"]),
    }
)
log = fd.BanditLog(frame, context=["distance", "age"], action="offer", reward="came", cluster="village")
cost = trial.tinc.groupby(frame.offer, observed=True).mean().astype(float).round(2)

print(f"{len(frame):,} of {len(everybody):,} rows have an offer, an outcome and a full context.")
frame.groupby("offer", observed=True).came.agg(people="size", came="mean").assign(dollars=cost).round(2)

# %% [markdown]
# The context is the distance to the results centre and the age, which the offer cannot affect. We count an offer
# at its face value, whether or not it is collected. Neighbours may act alike, so the village is a `cluster`,
# which the intervals and folds respect. We take offers to be random within each context. In fact their mix
# differs between villages, which a full analysis would adjust for.
#
# ## Diagnose
#
# A worst case seeks out noise, so first see that each context and action has enough rows.

# %%
diagnosis = fd.diagnose(log)
print(f"rows in the smallest pair: {diagnosis.sample_size.min():.0f}")
print(f"variance that the context explains on held-out rows, beyond the offer: {diagnosis.held_out_r2:z.1%}")
print(diagnosis.attrs["findings"] or "No findings.")

fd.plots.q_values(fd.worst_rewards(log, reward_set=fd.KLBall(0)))
plt.show()

# %% [markdown]
# The offer matters a great deal and the context very little. So expect little from targeting.
#
# ## Choose the radii from the data
#
# A radius is a claim about how much places differ, and the trial has many places. Split the villages into
# three blocks by their numbers, as stand-ins for regions. `calibrate_radii` measures the shift from the other
# blocks to each one, and keeps the largest.

# %%
radii = fd.calibrate_radii(log, by="block")
print(radii.attrs["in_words"])
columns = ["context_radius", "context_radius_upper", "reward_radius", "reward_radius_upper"]
pd.DataFrame({name: radii[f"{name}_by_level"].to_series() for name in columns}).T.round(3)

# %% [markdown]
# The upper ends allow for sampling error, and are the cautious choice. We plan with the estimates, and return
# to the upper ends below. Neither covers a place more unusual than these blocks.
#
# ## Learn under the budget

# %%
shift = {
    "context_set": fd.KLBall(round(radii.context_radius.item(), 3)),
    "reward_set": fd.KLBall(round(radii.reward_radius.item(), 3)),
}
budget = fd.Budget(cost, 0.30)
fit = fd.learn_policy(log, fd.Table(), constraints=[budget], **shift)
certificate = fd.certify_policy(log, fit, **shift)
assert certificate.certified
print(
    f"{fit.nominal_value:.1%} come with no shift, and {fit.value:.1%} at worst, for ${fit.mean_cost.item():.2f}."
)

fd.plots.policy(fit)
plt.show()

# %% [markdown]
# A small offer brings more people for each dollar than a large one. The policy gives more offers to the groups
# that come least, until all groups do equally well, and a shift of contexts has nothing to exploit.

# %%
assert fit.policy.sel(action="large").max() < 1e-3
assert np.ptp(fit.context_value.values) < 1e-3

# %% [markdown]
# ## Compare with the status quo
#
# That evenness is partly fitted noise. `cross_validate` scores each village by a policy learned without it. The
# status quo is no offer. A fairer rival is a lottery that spends the same money with no targeting.

# %%
chance = 0.30 / cost["small"]
lottery = xr.DataArray([1 - chance, chance, 0], coords={"action": ["none", "small", "large"]})
held_out = fd.cross_validate(log, fd.Table(), constraints=[budget], baseline="none", **shift)
rivals = fd.compare_policies(log, {"lottery": lottery, "no offer": "none"}, baseline="no offer", **shift)

results = {name: rivals.sel(policy_name=name) for name in ["no offer", "lottery"]} | {
    "learned, held out": held_out
}
figure, axes = plt.subplots(1, 2, figsize=(10, 2.8), sharey=True, layout="constrained")
for name, result in results.items():
    axes[0].plot([result.lower, result.upper], [name, name], color="C0")
    axes[1].plot([result.advantage_lower, result.advantage_upper], [name, name], color="C0")
    for ax, variable in zip(axes, ["value", "advantage"], strict=True):
        (worst,) = ax.plot([result[variable]], [name], "o", color="C0")
        (nominal,) = ax.plot([result[f"nominal_{variable}"]], [name], "x", color="grey")
axes[0].set(xlabel="share who come")
figure.legend([worst, nominal], ["worst case, 95% interval", "no shift"], loc="outside upper right", ncols=2)
axes[0].margins(y=0.2)
axes[1].set(xlabel="gain over no offer, under the same shift")
plt.show()

assert held_out.advantage_lower > 0
assert results["lottery"].lower < held_out.value < results["lottery"].upper

# %% [markdown]
# Offers beat the status quo even in the worst case. But the learned policy's guarantee lies within the
# lottery's interval: this picture makes no case for targeting, and the lottery is simpler.
#
# How much doubt does the gain survive? The adversary may lower the response to an offer and *raise* the
# response to none, so the worst gain is less than the difference between two guarantees.

# %%
reward_radii = np.linspace(0, 1.1 * np.sqrt(radii.reward_radius_upper.item()), 15) ** 2
sweep = fd.compare_policies(
    log,
    {"lottery": lottery},
    baseline="none",
    context_set=shift["context_set"],
    reward_set=fd.KLBall(reward_radii),
    confidence=None,
)
gain = sweep.advantage.sel(policy_name="lottery")

_, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
ax.plot(reward_radii, gain)
ax.axhline(0, color="black", linewidth=0.8)
ax.axvline(radii.reward_radius, color="C2", linestyle="--", label="estimated radius")
ax.axvline(radii.reward_radius_upper, color="C3", linestyle=":", label="its upper end")
ax.set(xlabel="reward radius", ylabel="the lottery's worst gain over no offer")
ax.legend()
plt.show()
assert np.interp(radii.reward_radius_upper, reward_radii, gain) < 0

# %% [markdown]
# At the upper radius the gain is no longer assured. That set includes a place where people come more often
# unpaid than paid, because each action's rewards shift on their own. If you rule that out, say so: it is an
# assumption, and no longer a finding.
#
# ## Report
#
# `write_report` puts the policy, its guarantee and the checks on one HTML page, for a reader who has no
# Python. `save` keeps the policy for later use. Choose a lasting folder to keep them.

# %%
with tempfile.TemporaryDirectory() as folder:
    page, saved = Path(folder, "report.html"), Path(folder, "policy.nc")
    fd.write_report(fit, page, certificate=certificate, held_out=held_out, diagnosis=diagnosis)
    fd.save(fit, saved)
    policy = fd.load(saved)

newcomers = pd.DataFrame({"distance": ["near", "far"], "age": ["30 or over", "under 30"]})
newcomers.join(fd.action_probabilities(policy, newcomers).to_pandas().round(2))

# %% [markdown]
# ## Exercises
#
# **1.** Test the method. Learn on two blocks, with the radii above, and see whether the guarantee holds in the
# third. Why is this test too kind?
#
# **2.** Suppose that the programme may not look at age. How much of the guarantee does that cost, in sample?
#
# ## Solutions
#
# **1.** It is too kind because the radii were measured on these same blocks. Even so, a promise made with no
# allowance for shift fails it. One block is small, and the package warns that its figure is noisy.

# %%
no_shift = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(0)}
roles = {"context": ["distance", "age"], "action": "offer", "reward": "came"}
outcomes = {}
for block, inside in frame.groupby("block", observed=True):
    learned = fd.learn_policy(
        fd.BanditLog(frame.drop(inside.index), **roles), fd.Table(), constraints=[budget], **shift
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fd.CoverageWarning)
        realised = fd.evaluate_policy(fd.BanditLog(inside, **roles), learned, **no_shift)
    for warning in caught:
        print(f"Block {block}: {warning.message}")
    outcomes[block] = [learned.nominal_value.item(), learned.value.item(), realised.value.item()]

outcomes = pd.DataFrame(outcomes, index=["nominal promise", "guarantee", "realised"]).T
assert (outcomes.realised > outcomes.guarantee).all()
assert (outcomes.realised < outcomes["nominal promise"]).any()
outcomes.round(3)

# %% [markdown]
# **2.** Restrict the policy's columns. The adversary may still shift the ages. A smaller class can do no better
# in sample, and here it loses less than the sampling error above.

# %%
blind = fd.learn_policy(log, fd.Table(["distance"]), constraints=[budget], **shift)
print(f"with age {fit.value:.3f}, without {blind.value:.3f}")
assert 0 <= fit.value - blind.value < (held_out.upper - held_out.lower) / 2
