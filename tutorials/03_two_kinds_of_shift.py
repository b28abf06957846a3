# %% [markdown]
# # 3. Two kinds of shift
#
# **A clinic tested two reminders. Next year other people may come, and the same people may respond
# differently. Is that one worry or two?**
#
# Each row of the clinic's invented *log* has a *context* $x$ (where the patient lives), an *action* $a$ (the
# reminder) and a *reward* $r$ (1 if the patient came). A *policy* $\pi(a \mid x)$ chooses the action.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import rel_entr

import fdro_cvx as fd

frame = pd.DataFrame(
    [
        ("city", "app", 1, 480), ("city", "app", 0, 320),
        ("city", "letter", 1, 360), ("city", "letter", 0, 440),
        ("village", "app", 1, 20), ("village", "app", 0, 180),
        ("village", "letter", 1, 90), ("village", "letter", 0, 110),
    ],
    columns=["home", "reminder", "came", "patients"],
)  # fmt: skip
log = fd.BanditLog(frame, context=["home"], action="reminder", reward="came", count="patients")

table = fd.worst_rewards(log, reward_set=fd.KLBall(0)).swap_dims(context="home")
table.nominal_q_value.to_pandas().assign(share=table.nominal_context_probability)

# %% [markdown]
# The table shows the share who came after each reminder, and each home's share of the patients.
# The app is better on average, but it fails in the village. The letter works equally well everywhere.
#
# ## The factored objective
#
# Factored DRO (Mu, Chandak, Hashimoto and Brunskill, NeurIPS 2022) gives each worry its own ball, and takes
# the worst case twice. First over the rewards of each context and action, within the *reward radius*
# $\delta_r$:
#
# $$Q(x, a) = \min_{\mathrm{KL}(p \Vert p_0(\cdot \mid x, a)) \le \delta_r} \sum_r p(r) r.$$
#
# Then over the mix of contexts, within the *context radius* $\delta_x$:
#
# $$V(\pi) = \min_{\mathrm{KL}(p \Vert p_0) \le \delta_x} \sum_x p(x) \sum_a \pi(a \mid x) Q(x, a).$$
#
# Each step is the problem of tutorial 1.

# %%
context_radius, reward_radius = 0.1, 0.01
shift = {"context_set": fd.KLBall(context_radius), "reward_set": fd.KLBall(reward_radius)}

app = table.sel(action="app")
inner = fd.worst_case(app.reward, shift["reward_set"], nominal=app.nominal_reward_probability)
outer = fd.worst_case(inner.value, shift["context_set"], nominal=app.nominal_context_probability)

result = fd.evaluate_policy(log, "app", **shift)
print(f"two calls {outer.value:.4f}, one call {result.value:.4f}")
print(f"nominal {result.nominal_value:.4f}", end=", ")
print(f"less {result.reward_loss:.4f} to rewards and {result.context_loss:.4f} to contexts")
assert np.isclose(outer.value, result.value)

# %% [markdown]
# The two radii ask different questions. A shift of contexts hurts only a policy that serves some people
# worse than others. A shift of rewards hurts any policy whose rewards vary.

# %%
radii, fixed = fd.KLBall(np.linspace(0, 0.32, 40) ** 2), fd.KLBall(0)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for action in ["app", "letter"]:
    people = fd.evaluate_policy(log, action, context_set=radii, reward_set=fixed)
    left.plot(people.context_radius, people.value, label=action)
    responses = fd.evaluate_policy(log, action, context_set=fixed, reward_set=radii)
    right.plot(responses.reward_radius, responses.value)
left.set(title="Other people come", xlabel="context radius", ylabel="worst attendance")
right.set(title="The same people respond differently", xlabel="reward radius")
left.legend()
plt.show()

# %% [markdown]
# ## The chain rule
#
# Why not put one ball around the joint distribution of context and reward? The divergence splits:
#
# $$\mathrm{KL}(p(x, r) \Vert p_0(x, r)) = \mathrm{KL}(p(x) \Vert p_0(x)) +
# \sum_x p(x) \mathrm{KL}(p(r \mid x) \Vert p_0(r \mid x)).$$
#
# So the factored set lies inside the joint ball of radius $\delta_x + \delta_r$. But the joint ball lets the
# adversary divide that sum as it likes. See how it does.

# %%
joint_nominal = (app.nominal_context_probability * app.nominal_reward_probability).values
total = context_radius + reward_radius
joint = fd.worst_case(app.reward.values.ravel(), fd.KLBall(total), nominal=joint_nominal.ravel())

p = joint.probability.values.reshape(joint_nominal.shape)
mix = p.sum(axis=1)
on_contexts = rel_entr(mix, app.nominal_context_probability.values).sum()
on_rewards = mix @ rel_entr(p / mix[:, None], app.nominal_reward_probability.values).sum(axis=1)
assert np.isclose(on_contexts + on_rewards, total)
assert on_rewards > on_contexts

_, ax = plt.subplots(figsize=(7, 2.2), layout="constrained")
names = [f"joint ball: value {joint.value:.3f}", f"factored: value {result.value:.3f}"]
ax.barh(names, [on_contexts, context_radius], color="C2", label="contexts")
ax.barh(names, [on_rewards, reward_radius], left=[on_contexts, context_radius], color="C4", label="rewards")
ax.set(xlabel="divergence spent")
ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
plt.show()

# %% [markdown]
# We feared a change of people. The joint ball spends most of its radius on a change of behaviour that we do
# not expect, and gives a gloomier answer.
#
# ## One ball learns nothing new from binary rewards
#
# The dual of the joint ball sees a policy only through $E[e^{-r/\alpha}]$. If the reward is 0 or 1 with mean
# $m$, that is $1 - m + m e^{-1/\alpha}$. So the joint worst case is a non-decreasing function of the plain
# mean, and the best plain policy is also best at every radius.
#
# Here are random policies, judged both ways.

# %%
plain, joint_value, factored = [], [], []
for city, village in np.random.default_rng(0).uniform(size=(80, 2)):
    chances = [[city, 1 - city], [village, 1 - village]]
    policy = xr.DataArray(chances, coords={"home": ["city", "village"], "action": ["app", "letter"]})
    judged = fd.evaluate_policy(log, policy, **shift)
    plain.append(judged.nominal_value.item())
    factored.append(judged.value.item())
    joint_value.append(
        fd.baselines.evaluate_policy(log, policy, method=fd.baselines.JointDRO(total)).value.item()
    )
assert np.array_equal(np.argsort(plain), np.argsort(joint_value))

_, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
ax.plot(plain, factored, ".", color="C2", label="factored")
ax.plot(plain, joint_value, ".", color="C4", label="joint ball")
ax.set(xlabel="plain mean", ylabel="worst case")
ax.legend()
plt.show()

# %% [markdown]
# The joint values lie on one rising curve. The factored values do not: of two policies with the same mean,
# they tell which one leaves a group behind.
#
# ## Exercises
#
# **1.** The clinic must choose between the app and the letter. With no shift of rewards, from what context
# radius does the letter have the better worst case? Find it by hand.
#
# **2.** Show that with more than two possible rewards a joint ball *can* reverse a ranking.
#
# ## Solutions
#
# **1.** If the village's share is $s$, the app earns $0.6 - 0.5 s$ and the letter $0.45$. They tie at
# $s = 0.3$, so the radius is the divergence of that mix from the nominal one. `fd.break_even_radius` finds
# the smallest shift that erases an advantage.

# %%
by_hand = rel_entr([0.7, 0.3], [0.8, 0.2]).sum()
found = fd.break_even_radius(log, "app", baseline="letter", reward_set=fd.KLBall(0))
print(f"by hand {by_hand:.5f}, package {found.context_radius:.5f}")
assert np.isclose(by_hand, found.context_radius)

# %% [markdown]
# **2.** Now the mean no longer fixes the spread. Set a sure 0.45 against a fair coin that pays 0 or 1.

# %%
rewards = [0, 0.45, 1]
coin = fd.worst_case(rewards, fd.KLBall(total), nominal=[0.5, 0, 0.5])
sure = fd.worst_case(rewards, fd.KLBall(total), nominal=[0, 1, 0])
print(f"coin: mean {coin.nominal_value:.2f}, worst {coin.value:.2f}; sure: {sure.value:.2f}")
assert coin.nominal_value > sure.nominal_value
assert coin.value < sure.value
