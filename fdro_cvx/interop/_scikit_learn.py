"""A policy as a scikit-learn estimator."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._api.learn import learn_policy
from .._api.log import BanditLog, log_data
from .._api.predict import action_probabilities, drawn_places, unused_name
from .._core.arrays import Array, Floats
from .._core.checks import listed, number, whole_number
from .._data.frames import as_frame
from .._inference.intervals.confidence import given_contrast, inference_for, warn_if_in_sample
from .._policies.layers import Shift, layers_of
from .._policies.rule import PolicyClass
from .._policies.softmax import Softmax
from .._rewards.layout import action_places
from .._sets.kl import KLBall

# The columns of a two-dimensional y, in their order.
_ROLES = ("action", "reward", "propensity")


def _contexts(X: Any) -> pd.DataFrame:
    """The rows as a frame. Columns that have no names are called x0, x1 and so on, as in scikit-learn."""
    if sparse.issparse(X):
        X = X.toarray()
    if not hasattr(X, "columns"):
        X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        if X.ndim != 2:
            raise ValueError(
                f"X must have a row for each person and a column for each trait, not the shape {X.shape}."
            )
        X = pd.DataFrame(X).infer_objects()
    frame = as_frame(X)
    if not all(isinstance(name, str) for name in frame.columns):
        frame = frame.set_axis([f"x{place}" for place in range(frame.shape[1])], axis=1)
    return frame


def _outcomes(y: Any, **given: Any) -> dict[str, Any]:
    """The columns of the log other than its contexts, by role: those in ``y``, and those that were ``given``."""
    given = {role: column for role, column in given.items() if column is not None}
    if y is None:
        raise ValueError("RobustPolicy requires y to be passed, but the target y is None. Give the rewards.")
    if hasattr(y, "columns"):
        columns = dict(as_frame(y).items())
    else:
        y = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
        table = pd.DataFrame(y).infer_objects()
        columns = {(_ROLES[place] if place < len(_ROLES) else place): table[place] for place in table}
    if len(columns) == 1:
        columns = {"reward": next(iter(columns.values()))}
    if "reward" not in columns or set(columns) - set(_ROLES):
        raise ValueError(
            "y must be the rewards, or have the columns 'action', 'reward' and perhaps 'propensity'. "
            f"It has {listed(columns)}."
        )
    if twice := set(columns) & set(given):
        raise ValueError(f"{listed(sorted(twice))} is given both as an argument and in y. Leave one out.")
    if "action" not in columns | given:
        raise ValueError(
            "The logged actions are needed. Pass action=..., or give y the columns 'action' and 'reward'. "
            "A grid search hands action=... to score only after sklearn.set_config(enable_metadata_routing=True)."
        )
    return columns | given


class RobustPolicy(BaseEstimator):
    """The policy with the best worst-case value, as a scikit-learn estimator.

    ``X`` holds the contexts, as a frame or as an array whose columns are called ``x0``, ``x1`` and so on.
    ``y`` holds the rewards, and the argument ``action`` the logged actions. With metadata routing, these
    and any ``propensity`` and ``cluster`` are requested by default. Without it, a search cannot hand them to
    ``score``, so give ``y`` the columns ``action``, ``reward`` and perhaps ``propensity``: by name in a frame,
    and in that order in an array.

    Parameters
    ----------
    policy_class
        :class:`~fdro_cvx.Softmax`, which is the default, :class:`~fdro_cvx.Table` or :class:`~fdro_cvx.Tree`.
    context_radius, reward_radius
        The KL radii of the shift for which the policy is learned.
    score_context_radius, score_reward_radius
        The KL radii of the shift under which ``score`` measures it, by default none. They are apart from
        the first two, so that every candidate of a search meets the same test. Do not search over them.
    reward_model, constraints
        As for :func:`~fdro_cvx.learn_policy`. They do not change how ``score`` measures.
    action_cost, higher_is_better, categorical
        As for :class:`~fdro_cvx.BanditLog`.
    fallback
        The action for rows with a label or a gap that ``fit`` never saw. By default they are refused.
    seed
        For the random starts, and for the draws of ``predict``.

    Attributes
    ----------
    result_ : xarray.Dataset
        The result of :func:`~fdro_cvx.learn_policy`, to save or to export.
    classes_ : numpy.ndarray
        The actions, in the order of the columns of ``predict_proba``.

    Examples
    --------
    >>> import fdro_cvx as fd, pandas as pd
    >>> frame = pd.DataFrame({"age": [20, 20, 60, 60] * 9, "sent": ["mail", "text"] * 18, "voted": [0, 1, 1, 0] * 9})
    >>> model = fd.interop.RobustPolicy(fd.Tree(), context_radius=0.1, reward_radius=0)
    >>> model.fit(frame[["age"]], frame.voted, action=frame.sent).predict(pd.DataFrame({"age": [25, 70]})).tolist()
    ['text', 'mail']
    """

    __metadata_request__fit = {"action": True, "propensity": True, "cluster": True}  # noqa: RUF012
    __metadata_request__score = {"action": True, "propensity": True, "cluster": True}  # noqa: RUF012

    def __init__(
        self,
        policy_class: PolicyClass | None = None,
        *,
        context_radius: float,
        reward_radius: float,
        score_context_radius: float = 0.0,
        score_reward_radius: float = 0.0,
        reward_model: Any = "auto",
        constraints: Iterable[Any] = (),
        action_cost: Mapping[Any, float] | None = None,
        higher_is_better: bool = True,
        categorical: Iterable[str] = (),
        fallback: Any = None,
        seed: int = 0,
    ) -> None:
        self.policy_class = policy_class
        self.context_radius = context_radius
        self.reward_radius = reward_radius
        self.score_context_radius = score_context_radius
        self.score_reward_radius = score_reward_radius
        self.reward_model = reward_model
        self.constraints = constraints
        self.action_cost = action_cost
        self.higher_is_better = higher_is_better
        self.categorical = categorical
        self.fallback = fallback
        self.seed = seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _ball(self, name: str) -> KLBall:
        return KLBall(number(getattr(self, name), name, least=0))

    def _frame(self, X: Any, *, learning: bool = False) -> pd.DataFrame:
        """The contexts. Unless it is ``learning``, they must have the columns that ``fit`` was given."""
        if not learning:
            check_is_fitted(self, "result_")
        frame = _contexts(X)
        validate_data(
            self,
            X if hasattr(X, "columns") else frame.set_axis(range(frame.shape[1]), axis=1),
            reset=learning,
            skip_check_array=True,
        )
        if learning:
            self._columns = list(frame.columns)
        return frame.set_axis(self._columns, axis=1)

    def _log(self, contexts: pd.DataFrame, y: Any, **given: Any) -> BanditLog:
        """The log of some rows. As everywhere in scikit-learn, they are matched by position."""
        frame = contexts.copy(deep=False)
        names: dict[str, Any] = {}
        for role, column in _outcomes(y, **given).items():
            if np.shape(column) != (len(frame),):
                raise ValueError(
                    f"{role} must have one entry for each of the {len(frame):,} rows of X, "
                    f"not the shape {np.shape(column)}."
                )
            names[role] = unused_name(role, frame.columns)
            frame[names[role]] = pd.Series(column).array
        return BanditLog(
            frame,
            context=list(contexts.columns),
            action_cost=self.action_cost,
            higher_is_better=self.higher_is_better,
            categorical=self.categorical,
            **names,
        )

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        action: Any = None,
        propensity: Any = None,
        cluster: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn the policy from logged rows. ``sample_weight`` is a log's survey ``weight``."""
        contexts = self._frame(X, learning=True)
        log = self._log(
            contexts, y, action=action, propensity=propensity, cluster=cluster, weight=sample_weight
        )
        if self.fallback is not None:
            action_places(log_data(log).actions, [self.fallback], "fallback")
        self.result_ = learn_policy(
            log,
            Softmax() if self.policy_class is None else self.policy_class,
            context_set=self._ball("context_radius"),
            reward_set=self._ball("reward_radius"),
            reward_model=self.reward_model,
            constraints=self.constraints,
            seed=self.seed,
        )
        self.classes_ = self.result_["action"].values
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of the actions ``classes_`` for each row."""
        contexts = self._frame(X)
        return action_probabilities(self.result_, contexts, fallback=self.fallback).values

    def predict(self, X: Any, *, seed: int | None = None) -> Array:
        """An action for each row, drawn with its probability, since the likeliest would break a budget.

        A seed, which is by default the estimator's, always gives the same uniform numbers. So give each
        batch of people a seed of its own, above all if the batches are small.
        """
        seed = whole_number(self.seed if seed is None else seed, "seed")
        places = drawn_places(self.predict_proba(X), seed)
        return self.classes_[places]

    def score(
        self,
        X: Any,
        y: Any,
        *,
        action: Any = None,
        propensity: Any = None,
        cluster: Any = None,
        sample_weight: Any = None,
    ) -> float:
        """The policy's value as these rows alone show it, under the score's radii. A loss has its sign turned.

        With few distinct contexts it comes from each pair's own rewards. Otherwise it is the cross-fitted,
        doubly robust estimate that :func:`~fdro_cvx.evaluate_policy` builds its interval on.
        """
        contexts = self._frame(X)
        log = self._log(
            contexts, y, action=action, propensity=propensity, cluster=cluster, weight=sample_weight
        )
        data = log_data(log)
        shift = Shift(self._ball("score_context_radius"), self._ball("score_reward_radius"))
        layers = layers_of(data, "auto", shift)
        rewards = layers.rewards
        warn_if_in_sample([self.result_], rewards, layers.listed.worst)
        contrast = given_contrast(
            lambda frame: action_probabilities(self.result_, frame, fallback=self.fallback), rewards
        )
        # The outcome warns where the policy rests on few of these rows, or none.
        layers.outcome([lambda _: contrast.tables[0]])
        steps = shift.context_steps[0], rewards.steps(shift.reward_set)[0]
        return float(inference_for(rewards, data).estimator().estimate(contrast, *steps, None).value)
