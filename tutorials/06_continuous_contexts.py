# %% [markdown]
# # 6. Continuous contexts
#
# **The worst case needs each context's distribution of rewards. What if no context is ever seen twice?**
#
# In this simulated shop, a customer has a `loyalty` between 0 and 1 and gets one of two offers at random.
# The amount spent is exponential, with a mean that depends on both.

# %%
import warnings
from math import factorial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import lambertw
from sklearn.linear_model import LinearRegression

import fdro_cvx as fd


def true_mean(loyalty, offer):
    return np.where(offer == "coupon", 1 + 2 * np.sin(np.pi * loyalty), 1 + loyalty)


random, rows = np.random.default_rng(0), 4000
frame = pd.DataFrame({"loyalty": random.uniform(size=rows), "offer": random.choice(["coupon", "none"], rows)})
frame["spent"] = random.exponential(true_mean(frame.loyalty, frame.offer))
log = fd.BanditLog(frame, context=["loyalty"], action="offer", reward="spent")

loyalty = np.linspace(0, 1, 100)
_, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
ax.plot(
    "loyalty", "spent", ".", data=frame[frame.offer == "coupon"][:700], markersize=3, label="one customer"
)
ax.plot(loyalty, true_mean(loyalty, "coupon"), "k", label="true mean")
ax.set(title="With a coupon", xlabel="loyalty", ylabel="spent")
ax.legend()
plt.show()

# %% [markdown]
# Each context has one reward, and a KL ball around one point holds only that point. We must borrow from
# neighbours. The dual of tutorial 2 says exactly what has to be borrowed:
#
# $$Q(x, a) = \max_{\alpha > 0} -\alpha \log E[e^{-r/\alpha} \mid x, a] - \alpha\delta.$$
#
# That is one regression for every $\alpha$, and each context has its own best $\alpha$.
#
# Here we know the truth, to check against. A tilted exponential is exponential, so the worst mean is the
# nominal mean times the $c \le 1$ that solves $c - 1 - \log c = \delta$.


# %%
def true_factor(radius):
    return -lambertw(-np.exp(-1 - radius)).real


# %% [markdown]
# ## The paper's way: a Taylor series
#
# Mu, Chandak, Hashimoto and Brunskill (2022) expand the exponential, so that a few regressions, one for each
# moment, serve every $\alpha$:
#
# $$E[e^{-r/\alpha} \mid x, a] \approx \sum_{j=0}^{5} \frac{(-1/\alpha)^j}{j!} E[r^j \mid x, a].$$
#
# Try it with no error of estimation at all, on an exponential reward of mean 1. Its moments are $j!$, and
# $E[e^{-r/\alpha}] = \alpha / (1 + \alpha)$.

# %%
moments = [factorial(j) for j in range(6)]
alpha = np.geomspace(1.001, 60, 400)
series = sum((-1 / alpha) ** j * moment / factorial(j) for j, moment in enumerate(moments))
wide = np.geomspace(0.3, 60, 400)

_, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
for ax, radius in zip(axes, [0.005, 0.03, 0.2], strict=True):
    ax.semilogx(wide, wide * np.log1p(1 / wide) - wide * radius, "k", label="exact dual")
    ax.semilogx(alpha, -alpha * np.log(series) - alpha * radius, "--", color="C3", label="Taylor")
    ax.axhline(true_factor(radius), color="grey", linestyle=":", label="true worst case")
    ax.set(title=f"reward radius {radius}", xlabel="multiplier α", ylim=(0.2, 1.3))
axes[0].set(ylabel="dual bound")
axes[0].legend(loc="lower right")
plt.show()

# %% [markdown]
# ## Where it breaks
#
# The series is good for large $\alpha$. For small $\alpha$ it shoots above the truth, so it is no longer a
# floor, and its global maximum is infinite. At a small radius, a *local* peak survives in the right place. As
# the radius grows, the true peak moves left, and the local one vanishes.
#
# `reward_model="taylor"` centres the moments, which helps, and takes the local peak. Where there is none, it
# falls back on $\text{mean} - \text{sd} \sqrt{2\delta}$ and warns. (The paper minimises the negative of
# our dual, so the warning calls the peak a minimum.)

# %%
radii = [0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.35]
shift = {"context_set": fd.KLBall(0), "reward_set": fd.KLBall(radii)}

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", fd.AccuracyWarning)
    taylor = fd.evaluate_policy(log, "coupon", reward_model="taylor", **shift)
print(*(warning.message for warning in caught), sep="\n")

# %% [markdown]
# ## Fit the distribution instead
#
# `reward_model="fitted"`, the default for such a log, estimates a whole distribution for each context and
# action, as a few values with probabilities. Its worst case is then the problem of tutorial 1, which is solved
# exactly at any radius.

# %%
fitted = fd.evaluate_policy(log, "coupon", reward_model="fitted", **shift)
truth = true_mean(fitted.loyalty, "coupon") * true_factor(np.array(radii))[:, None]


def error(result):
    q_value = result.q_value.sel(action="coupon").transpose("reward_radius", "context")
    return np.sqrt(((q_value - truth) ** 2).mean("context")) / truth.mean(axis=1)


_, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
for ax, radius in zip(axes[:2], [0.01, 0.35], strict=True):
    ax.plot(loyalty, true_mean(loyalty, "coupon") * true_factor(radius), "k", label="truth")
    for name, result, color in [("Taylor", taylor, "C3"), ("fitted", fitted, "C0")]:
        q_value = result.q_value.sel(action="coupon", reward_radius=radius).sortby("loyalty")
        ax.plot(q_value.loyalty, q_value, color=color, label=name)
    ax.set(title=f"reward radius {radius}", xlabel="loyalty", ylabel="Q with a coupon")
axes[0].legend()
axes[2].semilogx(radii, 100 * error(taylor), "o-", color="C3")
axes[2].semilogx(radii, 100 * error(fitted), "o-", color="C0")
axes[2].set(title="Error in Q", xlabel="reward radius", ylabel="root mean square, % of mean Q")
plt.show()
assert error(fitted)[-1] < error(taylor)[-1] / 3

# %% [markdown]
# At small radii both are good. At large ones the worst case depends on the shape of the low tail, which a mean
# and a spread do not describe.
#
# A policy must generalise too. A `Tree` learns a few readable rules. In truth the coupon is better for all but
# the most loyal customers.

# %%
fit = fd.learn_policy(log, fd.Tree(max_depth=1), context_set=fd.KLBall(0.1), reward_set=fd.KLBall(0.1))
print(fit.rules.item())
better = true_mean(loyalty, "coupon") > true_mean(loyalty, "none")
print(f"true threshold: {loyalty[better].max():.2f}")

# %% [markdown]
# A fitted distribution also takes the sets of tutorial 5, and can be certified. But a certificate proves that
# the worst case *of the model* was found. It does not prove the model: see the second exercise.
#
# ## Exercises
#
# **1.** For which rewards is the fallback $\text{mean} - \text{sd} \sqrt{2\delta}$ exact? Can it be too
# *hopeful*, which is the dangerous side?
#
# **2.** Use `LinearRegression()` as the reward model, and let only the contexts shift. Will the guarantee be
# too high or too low? Will it be certified?
#
# ## Solutions
#
# **1.** For Gaussian rewards, $\log E[e^{-r/\alpha}] = -\text{mean}/\alpha + \text{sd}^2 / 2\alpha^2$, and the
# dual's maximum is that formula. It is too gloomy for our shop, whose long tail is on the high side. It is too
# hopeful when the long tail is on the low side, as with a rare loss.

# %%
points = np.linspace(-8, 8, 401)
gaussian = fd.worst_case(points, fd.KLBall(0.5), nominal=np.exp(-(points**2) / 2))
assert np.isclose(gaussian.value, -1)

rare_loss = fd.worst_case([0, 1], fd.KLBall(0.5), nominal=[0.01, 0.99])
fallback = 0.99 - np.sqrt(0.01 * 0.99) * np.sqrt(2 * 0.5)
print(f"a rare loss: fallback {fallback:.3f}, truth {rare_loss.value:.3f}")
assert fallback > rare_loss.value + 0.1

# %% [markdown]
# **2.** The best line through the arch is nearly flat. The model then sees no customers who spend little, so
# the adversary has nowhere to go, and the guarantee is too high. It is certified all the same. (We certify on
# part of the log, as the primal is slow for thousands of contexts.)

# %%
people = {"context_set": fd.KLBall(0.5), "reward_set": fd.KLBall(0)}
true_value = fd.worst_case(true_mean(frame.loyalty, "coupon"), people["context_set"]).value
flexible = fd.evaluate_policy(log, "coupon", **people).value
linear = fd.evaluate_policy(log, "coupon", reward_model=LinearRegression(), **people).value
print(f"truth {true_value:.2f}, fitted {flexible:.2f}, linear {linear:.2f}")
assert linear - true_value > 2 * abs(flexible - true_value)

part = fd.BanditLog(frame[:400], context=["loyalty"], action="offer", reward="spent")
assert fd.certify_policy(part, "coupon", reward_model=LinearRegression(), **people).certified
