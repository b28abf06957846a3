# %% [markdown]
# # 5. Your own uncertainty set
#
# **You know more about next year's customers than a radius can say. How do you use it, and what is each
# fact worth?**
#
# An invented service keeps most of its middle-aged customers, and fewer of the young and the old. The ages
# are a coordinate of the values, so that a set can refer to them.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import fdro_cvx as fd

ages = np.arange(20, 80, 5)
renewal = xr.DataArray(0.8 - ((ages - 55) / 45) ** 2, coords={"age": ages})
nominal = xr.DataArray(np.exp(-(((ages - 45) / 22) ** 2)), coords={"age": ages})
nominal /= nominal.sum()
mean_age = nominal.dot(nominal.age).item()


def worst(uncertainty_set):
    return fd.worst_case(renewal, uncertainty_set, nominal=nominal)


def draw(sets):
    _, axes = plt.subplots(1, len(sets), figsize=(4.5 * len(sets), 3), sharey=True, layout="constrained")
    for ax, (name, uncertainty_set) in zip(axes, sets.items(), strict=True):
        result = worst(uncertainty_set)
        ax.bar(ages, nominal, width=4, color="0.8", label="nominal")
        ax.plot(ages, result.probability, "o-", color="C1", label="worst case")
        ax.set(title=f"{name}: renewal {result.value:.3f}", xlabel="age")
    axes[0].set(ylabel="share of customers")
    axes[0].legend()
    plt.show()


_, ax = plt.subplots(figsize=(4.5, 2.6), layout="constrained")
ax.plot(ages, renewal, "o-")
ax.set(title=f"nominal renewal {nominal.dot(renewal):.3f}", xlabel="age", ylabel="renewal rate")
plt.show()

# %% [markdown]
# ## A known mean
#
# A KL ball piles customers onto the youngest age. But suppose a survey says that the mean age will stay
# within a year of today's. `Moment` bounds a mean, and `&` intersects two sets.

# %%
ball = fd.KLBall(0.2)
survey = fd.Moment("age", lower=mean_age - 1, upper=mean_age + 1)
draw({"ball": ball, "ball & survey": ball & survey})

# %% [markdown]
# The adversary must now balance the young with the old. Each fact shrinks the set, so the guarantee can only
# rise. It is a true guarantee only if the fact is true.
#
# ## Bounds on ratios, and any convex constraint
#
# `RatioBound` says that no age's share grows or shrinks by more than a factor. For anything else,
# `Constraints` hands you the CVXPY vector `p`, and a `support` with the coordinates and the nominal
# probabilities. Here is the belief that neighbouring ages grow at similar rates.


# %%
def gradual(p, support):
    growth = p / support.nominal
    return {"gradual": cp.max(cp.abs(cp.diff(growth))) <= 0.2}


capped = fd.RatioBound(lower=0.5, upper=1.5)
draw({"ball & capped": ball & capped, "ball & gradual": ball & fd.Constraints(gradual)})

# %% [markdown]
# The constraints must be convex in `p`. That keeps the problem solvable, and lets the certificate of
# tutorial 2 carry over.

# %%
beliefs = ball & survey & fd.Constraints(gradual)
proof = fd.certify(renewal, beliefs, nominal=nominal)
print(f"{proof.dual_value:.6f} ≤ worst case ≤ {proof.primal_value:.6f}")
print(f"largest breach {proof.violation:.0e}, bound proved: {proof.proved.item()}")
assert proof.certified
assert proof.proved

# %% [markdown]
# The two ends stand on different ground.
#
# - The **upper** end is the mean under one distribution, which is *checked to a tolerance*. It may break a
#   constraint by up to 1e-9 of that constraint's own terms, and `violation` says how much it does. That
#   share is the same whether ages are in years or in seconds.
# - The **lower** end, which is the guarantee, is *proved* by weak duality, up to the rounding of floats.
#   The proof needs bounds on every extra variable, such as those that CVXPY adds for `abs` and `max`. Here
#   they follow from the constraints. Where they do not, `proved` is false, and the lower end too holds only
#   to a tolerance.
#
# Neither end says that the beliefs are true.

# %% [markdown]
# ## What a fact is worth
#
# Each constraint has a multiplier in the dual, as the radius has. It is reported as a *shadow price*: the
# change in the guarantee for each unit by which the bound rises. It is the slope of this curve.

# %%
bounds = np.linspace(mean_age - 13, mean_age + 3, 33)
curve = [worst(ball & fd.Moment("age", lower=bound)).value for bound in bounds]

_, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.plot(bounds, curve, color="0.4")
for bound in [mean_age - 11, mean_age - 5, mean_age + 1]:
    result = worst(ball & fd.Moment("age", lower=bound))
    price, steps = result.shadow_price.item(), np.array([-2, 0, 2])
    ax.plot(
        bound + steps, result.value.item() + price * steps, "o-", markevery=[1], label=f"price {price:z.4f}"
    )
ax.set(xlabel="the mean age is known to be at least", ylabel="worst renewal rate")
ax.legend()
plt.show()

# %% [markdown]
# A fact that the worst case already obeys has the price zero. A high price marks the assumption on which your
# guarantee leans: check that one first.
#
# ## An empty set
#
# Beliefs can contradict each other. The minimum over no distributions is $+\infty$, a splendid guarantee,
# so the package refuses.

# %%
much_older = fd.Moment("age", lower=60)
try:
    worst(ball & much_older)
except fd.EmptySetError as error:
    print(error)

# %% [markdown]
# ## The same sets guard a policy
#
# Any of these sets can be a `context_set`, where it reads the log's context columns. In the simulation below,
# one rule must serve four groups. Knowing that groups 1 and 3 will stay a minority changes the best rule.

# %%
frame = fd.datasets.Simulation().sample(20_000)
log = fd.BanditLog(frame, context=["group"], action="action", reward="reward")
minority = fd.Moment(lambda support: np.isin(support["group"], [1, 3]), upper=0.35, name="minority")

for name, context_set in {"ball": fd.KLBall(0.5), "ball & minority": fd.KLBall(0.5) & minority}.items():
    fit = fd.learn_policy(log, fd.Table([]), context_set=context_set, reward_set=fd.KLBall(0))
    print(f"{name:16} guarantees {fit.value:.3f} with action chances {fit.policy[0].values.round(2)}")

# %% [markdown]
# ## Exercises
#
# **1.** Model this belief: "the only change is that customers get older, on average by two years
# at most." Is it a threat? Hint: `WassersteinBall` takes the cost of moving a customer between two ages.
#
# **2.** Find the smallest radius at which the mean age can reach 60. Hint: which distribution has that mean
# and the least divergence?
#
# **3.** Write `capped` with `Constraints`, and check that the answers agree.
#
# ## Solutions
#
# **1.** Moving up costs the years, and moving down is forbidden. Ageing hurts only beyond the peak of renewal,
# so this set is much milder than the ball, which knows nothing of direction.


# %%
def years_older(support):
    years = support["age"][None, :] - support["age"][:, None]
    return np.where(years >= 0, years, np.inf)


aged = worst(fd.WassersteinBall(2, cost=years_older))
print(f"nominal {aged.nominal_value:.3f}, ageing {aged.value:.3f}, ball {worst(ball).value:.3f}")
assert worst(ball).value < aged.value < aged.nominal_value
assert (aged.probability.cumsum() <= nominal.cumsum() + 1e-6).all()

# %% [markdown]
# **2.** Minimise the divergence subject to the fact. The answer is a tilt again, this time in the age.

# %%
p = cp.Variable(len(ages))
nearest = cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(p, nominal.values))), [cp.sum(p) == 1, ages @ p >= 60])
smallest = nearest.solve(cp.CLARABEL)
print(f"smallest radius {smallest:.4f}")
assert np.allclose(np.diff(np.log(p.value / nominal.values), 2), 0, atol=1e-2)
assert worst(fd.KLBall(1.001 * smallest) & much_older).divergence > 0.999 * smallest

# %% [markdown]
# **3.** Each bound is one vector inequality.

# %%
by_hand = fd.Constraints(lambda p, support: [p >= 0.5 * support.nominal, p <= 1.5 * support.nominal])
print(f"by hand {worst(ball & by_hand).value:.6f}, built in {worst(ball & capped).value:.6f}")
assert np.isclose(worst(ball & by_hand).value, worst(ball & capped).value)
