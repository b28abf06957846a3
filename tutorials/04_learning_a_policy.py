# %% [markdown]
# # 4. Learning a robust policy
#
# **Doubt lowers what a policy can promise. When should it also change what you do, and at what price?**
#
# A school offers a course online or in person. The invented pass rates below are taken as known, so only
# the mix of students may shift. A *reward table*, written by hand, can stand in for a log.

# %%
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from scipy.special import rel_entr

import fdro_cvx as fd


def reward_table(pass_rate, shares, homes, actions):
    pass_rate = np.array(pass_rate)
    chances = np.stack([1 - pass_rate, pass_rate], axis=-1)
    return xr.Dataset(
        {
            "reward": ("outcome", [0.0, 1.0]),
            "nominal_reward_probability": (("context", "action", "outcome"), chances),
            "nominal_context_probability": ("context", shares),
        },
        coords={"home": ("context", homes), "action": actions},
    )


def learn(table, policy_class, radius, **options):
    shift = {"context_set": fd.KLBall(radius), "reward_set": fd.KLBall(0)}
    return fd.learn_policy(table, policy_class, **shift, **options)


pass_rate = np.array([[0.6, 0.3], [0.1, 0.5]])
school = reward_table(pass_rate, [0.8, 0.2], ["city", "village"], ["online", "in person"])

# %% [markdown]
# ## When the context radius cannot matter
#
# `learn_policy` finds the policy of a class whose worst case is best. The class `Table()` may give each
# context a rule of its own.

# %%
free = learn(school, fd.Table(), [0, 0.1, 1])
assert np.allclose(free.policy, free.policy.sel(context_radius=0), atol=1e-4)
print("guarantees:", free.value.values.round(3))
free.policy.sel(action="online").swap_dims(context="home").to_pandas().round(3)

# %% [markdown]
# The table shows the chance of being taught online. The guarantee falls with the radius, but the policy
# stays. Giving each context its best action is best for *every* mix, and so for the worst. The context
# radius can matter only when helping one group means helping another less.
#
# ## One rule for everybody
#
# Suppose that the school may not look at where a student lives. Each policy's pass rate is then a line in
# the village's share, and a KL ball is an interval of shares. A policy's guarantee is the low end of its line
# over that interval.

# %%
share = np.linspace(0, 1, 1001)
mixes = np.stack([1 - share, share], axis=1)
divergence = rel_entr(mixes, [0.8, 0.2]).sum(axis=1)

_, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, radius in zip(axes, [0.03, 0.3], strict=True):
    fit = learn(school, fd.Table([]), radius)
    rule = fit.policy.isel(context=0).sel(action=school.action).values
    ax.axvspan(*share[divergence <= radius][[0, -1]], color="0.9", label="the ball")
    ax.plot(share, mixes @ pass_rate, label=["online", "in person"])
    ax.plot(share, mixes @ pass_rate @ rule, "k--", label="learned")
    ax.set(title=f"radius {radius}: {rule[0]:.0%} online", xlabel="the village's share")
axes[0].set(ylabel="pass rate")
axes[0].legend()
plt.show()

# %% [markdown]
# In the small ball, online is best throughout. The large ball holds the point where the lines cross, and the
# best policy is a *lottery* whose line is flat: no shift can hurt it. If the mix were known, drawing
# lots could never beat the better action.
#
# ## A budget, and the price of robustness
#
# A budget ties the groups together too. Now the school may look at the home, but it can give a tutor to
# only a quarter of its students. A tutor helps most in the city, where students already do best.

# %%
homes = ["city", "suburb", "town", "village"]
alone, gain = np.array([0.6, 0.5, 0.35, 0.15]), np.array([0.3, 0.27, 0.23, 0.18])
tutoring = reward_table(np.c_[alone, alone + gain], [0.4, 0.3, 0.18, 0.12], homes, ["alone", "tutor"])
budget = fd.Budget({"tutor": 1}, 0.25)

radii = np.linspace(0, 0.25, 26) ** 2
fits = learn(tutoring, fd.Table(), radii, constraints=[budget])
plain = fits.sel(context_radius=0)
unprepared = fd.evaluate_policy(tutoring, plain, context_set=fd.KLBall(radii), reward_set=fd.KLBall(0))

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
tutored = fits.policy.sel(action="tutor") * fits.nominal_context_probability
left.stackplot(radii, tutored.transpose("context", ...), labels=tutored.home.values)
left.set(title="Who gets the tutors", xlabel="context radius", ylabel="share of all students")
left.legend(loc="upper right", framealpha=1, reverse=True)
right.plot(radii, fits.nominal_value, color="C0", linestyle=":", label="robust, no shift")
right.plot(
    radii, unprepared.nominal_value.item() + 0 * radii, color="C3", linestyle=":", label="plain, no shift"
)
right.plot(radii, fits.value, color="C0", label="robust, worst shift")
right.plot(radii, unprepared.value, color="C3", label="plain, worst shift")
right.set(title="What it costs and buys", xlabel="context radius", ylabel="pass rate")
right.legend()
plt.show()
assert tutored.swap_dims(context="home").idxmax("home")[[0, -1]].values.tolist() == ["city", "village"]

price = unprepared.nominal_value - fits.nominal_value[-1]
benefit = fits.value[-1] - unprepared.value[-1]
print(f"At radius {radii[-1]:.3f}: pay {price:.3f} if nothing shifts, gain {benefit:.3f} at worst.")
print(f"No table within the budget is better by more than {fits.optimality_gap.max():.0e}.")

# %% [markdown]
# As the radius grows, the tutors move to those who do worst, because the adversary sends more of them. The
# distance between the dotted lines is the *price of robustness*. Like insurance, it is paid even if nothing
# goes wrong. (The budget holds for the nominal mix. A shifted population may cost more.)
#
# The worst case is a minimum of functions that are linear in the policy, so it is concave, and learning a
# `Table` is one convex program with a proof of optimality. `Softmax` and `Tree` serve contexts too many for
# a table, and have no such proof.
#
# ## Exercises
#
# **1.** From what radius does the one rule for everybody become a lottery, and with what odds? Work it out
# from the picture.
#
# **2.** The *reward* radius can change even an unrestricted policy. Build an example with one context.
#
# ## Solutions
#
# **1.** The lines $0.6 - 0.5 s$ and $0.3 + 0.2 s$ cross at $s = 3/7$, so the switch comes when the ball
# reaches that mix. A lottery with the chance $t$ of online is flat if $-0.5 t + 0.2 (1 - t) = 0$, so $t = 2/7$.

# %%
switch = rel_entr([4 / 7, 3 / 7], [0.8, 0.2]).sum()
around = learn(school, fd.Table([]), [0.95 * switch, 1.05 * switch])
online = around.policy.sel(action="online").isel(context=0).values
print(f"just below and above radius {switch:.4f}: {online.round(3)}")
assert np.allclose(online, [1, 2 / 7], atol=1e-3)

# %% [markdown]
# **2.** A reward ball takes about $\text{sd} \sqrt{2\delta}$ from each action's mean, so it favours the steady
# action over a slightly richer gamble.

# %%
choice = xr.Dataset(
    {
        "reward": (("action", "outcome"), [[0.0, 1.0], [0.4, 0.5]]),
        "nominal_reward_probability": ("outcome", [0.5, 0.5]),
        "nominal_context_probability": ("context", [1.0]),
    },
    coords={"action": ["gamble", "steady"]},
)
fit = fd.learn_policy(choice, fd.Table(), context_set=fd.KLBall(0), reward_set=fd.KLBall([0, 0.05]))
chosen = fit.policy.idxmax("action").values.ravel().tolist()
print(chosen)
assert chosen == ["gamble", "steady"]
