"""Learn a tree of depth two with EconML, in the peers' own environment, and print its time and its actions.

The first argument is a CSV file whose last two columns are the action and the reward. The second says how
the propensities are estimated. Like ours, the time is the best of three, from a frame to every row's action.
"""

import json
import sys
import time

import pandas as pd
from econml.policy import DRPolicyTree
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

PROPENSITIES = {"boosted": HistGradientBoostingClassifier, "constant": DummyClassifier}


def learn(frame, propensities):
    contexts = pd.get_dummies(frame.iloc[:, :-2], dtype=float)
    action, actions = pd.factorize(frame.iloc[:, -2], sort=True)
    tree = DRPolicyTree(
        max_depth=2,
        model_regression=HistGradientBoostingRegressor(random_state=0),
        model_propensity=PROPENSITIES[propensities](random_state=0),
        random_state=0,
    )
    return actions[tree.fit(frame.iloc[:, -1], action, X=contexts).predict(contexts)]


if __name__ == "__main__":
    frame = pd.read_csv(sys.argv[1])
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        actions = learn(frame, sys.argv[2])
        seconds.append(time.perf_counter() - start)
    print(json.dumps([min(seconds), actions.tolist()]))
