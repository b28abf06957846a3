# %% [markdown]
# # 2. Primal and dual
#
# **A solver hands you a number and says "optimal". How would you know if it were wrong?**
#
# The problem is the harvest of tutorial 1: the lowest mean in a KL ball. Written as a search over
# distributions, it is called the *primal*.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, rel_entr, softmax

import fdro_cvx as fd

values = np.array([0.0, 4.0, 10.0])
nominal = np.array([0.2, 0.5, 0.3])
radius = 0.1

# %% [markdown]
# ## The primal, as a solver sees it
#
# A conic solver knows linear constraints and a few convex cones. One is the *exponential cone*, the closure
# of the points $(x, y, z)$ with $y > 0$ and $y e^{x/y} \le z$. Give each term of the divergence an upper
# bound $t_i$, and rearrange:
#
# $$p_i \log \frac{p_i}{p_{0,i}} \le t_i \iff p_i e^{-t_i / p_i} \le p_{0,i}.$$
#
# So the ball is one cone for each outcome, at $(-t_i, p_i, p_{0,i})$, and the linear constraint
# $\sum_i t_i \le \delta$. CVXPY's `rel_entr` makes this translation for you. Here it is by hand.


# %%
def solve_primal(values):
    p, t = cp.Variable(len(values)), cp.Variable(len(values))
    ball = cp.sum(t) <= radius
    problem = cp.Problem(cp.Minimize(values @ p), [cp.ExpCone(-t, p, nominal), ball, cp.sum(p) == 1])
    problem.solve(cp.CLARABEL)
    return problem, p.value, float(ball.dual_value)


problem, p, solver_multiplier = solve_primal(values)
print(f"{problem.status}: {problem.value:.6f} at p = {p.round(4)}")

# %% [markdown]
# ## The dual, in three steps
#
# **Put a price on the constraint.** For any *multiplier* $\alpha > 0$ and any $p$ in the ball,
# $\mathrm{KL} - \delta$ is not positive, so
#
# $$p \cdot v \ge p \cdot v + \alpha \mathrm{KL}(p \Vert p_0) - \alpha\delta.$$
#
# **Recognise a divergence.** Let $Z = \sum_i p_{0,i} e^{-v_i/\alpha}$, and let
# $q_i = p_{0,i} e^{-v_i/\alpha} / Z$ be the tilt. Then $v_i = \alpha \log(p_{0,i}/q_i) - \alpha \log Z$, and
# the right side is
#
# $$\alpha \mathrm{KL}(p \Vert q) - \alpha \log Z - \alpha\delta.$$
#
# **Drop it.** A divergence is never negative. What remains has no $p$ in it:
#
# $$p \cdot v \ge g(\alpha) = -\alpha \log \sum_i p_{0,i} e^{-v_i/\alpha} - \alpha\delta.$$
#
# Every $\alpha$ gives a floor under every distribution in the ball. The *dual* problem asks for the highest
# floor, and it has one variable.


# %%
def floor(alpha, values):
    return -alpha * logsumexp(-values / alpha, b=nominal) - alpha * radius


best = minimize_scalar(lambda alpha: -floor(alpha, values), bounds=(0.01, 100))
print(f"dual:   {-best.fun:.6f} at α = {best.x:.3f}")
print(f"primal: {problem.value:.6f}, and the solver's multiplier of the ball is {solver_multiplier:.3f}")
assert np.isclose(-best.fun, problem.value)

# %% [markdown]
# ## The gap closes
#
# The two agree, and the derivation shows why. The first inequality is tight when $p$ is on the ball's edge,
# and the second when $p$ is the tilt. The tilt that reaches the edge is both. (In a saturated ball no tilt
# reaches it, and the floor rises to the lowest value as $\alpha \to 0$.)
#
# The mean of any distribution in the ball is a *ceiling* on the worst case. Bisect on $\alpha$, and keep the
# best ceiling and the best floor so far.

# %%
low, high, ceilings, floors = 0.0, 80.0, [nominal @ values], [values.min()]
for _ in range(20):
    alpha = (low + high) / 2
    tilt = softmax(np.log(nominal) - values / alpha)
    inside = rel_entr(tilt, nominal).sum() <= radius
    low, high = (low, alpha) if inside else (alpha, high)
    ceilings.append(min(ceilings[-1], tilt @ values if inside else np.inf))
    floors.append(max(floors[-1], floor(alpha, values)))

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
fd.plots.dual_curve(fd.worst_case(values, fd.KLBall(radius), nominal=nominal), values, ax=left)
right.plot(ceilings, ".-", color="C1", label="ceiling: a distribution in the ball")
right.plot(floors, ".-", color="C0", label="floor: a multiplier")
right.set(xlabel="step of bisection", ylabel="mean", xticks=range(0, 21, 5))
right.legend()
plt.show()
print(f"{floors[-1]:.6f} ≤ worst case ≤ {ceilings[-1]:.6f}")

# %% [markdown]
# Such a pair is a *certificate*. Anyone can check it with a few sums, without trusting whatever found it.
#
# ## "Optimal", and wrong
#
# Change nothing but the unit: multiply the values by $10^{-9}$, as if they were rates of a very rare event.
# The answer must shrink by the same factor, and the worst distribution must stay where it is.

# %%
unit = 1e-9
tiny, tiny_p, _ = solve_primal(values * unit)
print(f"status:  {tiny.status}")
print(f"solver:  {tiny.value / unit:.4f}e-9 at p = {tiny_p.round(3)}")
print(f"truth:   {problem.value:.4f}e-9 at p = {p.round(3)}")
assert tiny.status == "optimal"
assert tiny.value / unit > 1.1 * problem.value

# %% [markdown]
# The solver is too hopeful by far, and gives no warning. It is not broken: "optimal" means that its
# residuals fell below its tolerances, some of which are absolute, and at this scale nearly any feasible
# point meets them.
#
# You need not know the truth to catch this. Compute the best floor, and see that the gap is open.

# %%
highest = minimize_scalar(lambda alpha: -floor(alpha * unit, values * unit) / unit, bounds=(0.01, 100))
gap = (tiny_p @ values + highest.fun) / np.ptp(values)
print(f"gap: {gap:.0%} of the range of the values")

# %% [markdown]
# `fd.certify` rescales the problem, solves the primal with CVXPY and the dual with separate code, checks that
# the distribution is in the ball, and judges by the gap and never by the status.

# %%
units = 10.0 ** np.arange(-10, 1)
plain = [solve_primal(values * unit)[0] for unit in units]
proofs = [fd.certify(values * unit, fd.KLBall(radius), nominal=nominal) for unit in units]
print("statuses of the plain program:", {solved.status for solved in plain})
assert all(proof.certified for proof in proofs)

_, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
ax.semilogx(units, [solved.value for solved in plain] / units, "o-", color="C3", label="plain program")
ax.semilogx(units, [proof.primal_value for proof in proofs] / units, ".-", label="fd.certify")
ax.set(xlabel="unit", ylabel="reported worst case / unit")
ax.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# **1.** Show from $g$ that $dV/d\delta = -\alpha$, so that the multiplier is the price of more doubt. Check
# it with a finite difference.
#
# **2.** The values are now costs, and the worst case is the *largest* mean. Derive the dual, and check it
# against `higher_is_better=False`.
#
# **3.** Derive the dual for another set, $0 \le p_i \le 2 p_{0,i}$: no outcome more than doubles. Hint: put
# the price $\eta$ on $\sum_i p_i = 1$, and minimise over each $p_i$ alone.
#
# ## Solutions
#
# **1.** $V(\delta) = \max_\alpha g$, and $\delta$ enters $g$ only through $-\alpha\delta$. At the maximum,
# the change in $\alpha$ has no effect to first order.

# %%
step = 1e-4
near = fd.worst_case(values, fd.KLBall([radius - step, radius, radius + step]), nominal=nominal)
slope = (near.value[2] - near.value[0]) / (2 * step)
print(f"slope {slope:.4f}, multiplier {near.multiplier[1]:.4f}")
assert np.isclose(slope, -near.multiplier[1])

# %% [markdown]
# **2.** Negate the values and the answer: $\min_\alpha \alpha \log \sum_i p_{0,i} e^{v_i/\alpha} + \alpha\delta$.

# %%
dual = minimize_scalar(
    lambda alpha: alpha * (logsumexp(values / alpha, b=nominal) + radius), bounds=(0.01, 100)
)
costly = fd.worst_case(values, fd.KLBall(radius), nominal=nominal, higher_is_better=False)
print(f"by hand {dual.fun:.5f}, package {costly.value:.5f}")
assert np.isclose(dual.fun, costly.value)

# %% [markdown]
# **3.** Write $p \cdot v = \eta + \sum_i p_i (v_i - \eta)$. Each term is least at $p_i = 2 p_{0,i}$ if
# $v_i < \eta$, and else at zero. So the floor is $\eta - 2 \sum_i p_{0,i} \max(\eta - v_i, 0)$, which is
# piecewise linear and peaks at one of the values. The result is the mean of the worse half of the outcomes,
# known as the conditional value at risk.

# %%
by_hand = max(eta - 2 * nominal @ np.maximum(eta - values, 0) for eta in values)
doubled = fd.worst_case(values, fd.RatioBound(upper=2), nominal=nominal)
print(f"by hand {by_hand:.5f}, package {doubled.value:.5f}")
assert np.isclose(by_hand, doubled.value)
