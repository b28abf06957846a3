"""The command ``fdro demo``."""

from typing import Any

from .._api.certify import certify_policy
from .._api.learn import learn_policy
from .._sets.kl import KLBall
from ..datasets import Simulation
from .terminal import say, say_json, scalars, section

_ROWS = 20_000
_CONTEXT_RADIUS = 1.0
_REWARD_RADIUS = 0.001
_SHIFTED_MIX = (0.05, 0.05, 0.85, 0.05)


def run_demo(seed: int, as_json: bool) -> bool:
    """Learn, certify and test on the paper's simulation. Return whether the certificate held."""
    world = Simulation()
    log = world.log(_ROWS, seed=seed)
    shift: dict[str, Any] = {"context_set": KLBall(_CONTEXT_RADIUS), "reward_set": KLBall(_REWARD_RADIUS)}
    fits = {
        "robust": learn_policy(log, **shift),
        "non_robust": learn_policy(log, context_set=KLBall(0), reward_set=KLBall(0)),
    }
    proof = certify_policy(log, fits["robust"], method="primal", **shift)
    earned = {
        name: {"as_logged": world.true_value(fit), "shifted": world.true_value(fit, mix=_SHIFTED_MIX)}
        for name, fit in fits.items()
    }
    if as_json:
        say_json(scalars(fits["robust"]) | scalars(proof) | {"true_value": earned})
        return bool(proof["certified"])
    rows = [
        (name.replace("_", "-"), *(f"{each:.3f}" for each in values.values()))
        for name, values in earned.items()
    ]
    say(
        [
            f"Two softmax policies, learned from {_ROWS:,} simulated rows of four groups and four actions.",
            f"The robust one allows for context radius {_CONTEXT_RADIUS:g} and reward radius {_REWARD_RADIUS:g}.",
            *section(
                "Certificate of the robust policy's guarantee",
                [
                    ("exponential-cone primal", f"{proof['primal_value'].item():.8f}"),
                    ("scalar dual", f"{proof['dual_value'].item():.8f}"),
                    ("certified", "yes" if proof["certified"] else "NO"),
                ],
            ),
            *section("True mean reward", [("policy", "as logged", "group 3 grows from 10% to 85%"), *rows]),
        ]
    )
    return bool(proof["certified"])
