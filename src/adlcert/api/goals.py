"""From the options that say what to certify to a goal."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from adlcert.certificate.choices import label_key
from adlcert.certificate.fields import is_scale
from adlcert.certificate.goal import METRICS, MOST_METRICS, Goal
from adlcert.certificate.metrics.base import Metric
from adlcert.certificate.metrics.recall import Sensitivity
from adlcert.certificate.sample import Sample
from adlcert.errors import InputError, listed
from adlcert.inputs.data.options import items_of

KINDS = [kind for kinds in METRICS.values() for kind in kinds]
OTHER_NAMES = {"accuracy": "error", "balanced-accuracy": "balanced-error", "mse": "rmse", "roc-auc": "auc"}


def goal_named(metrics: Sequence[str] | str | None, cap: Any, min_sensitivity: Any) -> Goal:
    """All that can be checked before any data is read."""
    names = [name.lower().replace("_", "-") for name in items_of(metrics) if name]
    if min_sensitivity is not None:
        if not isinstance(min_sensitivity, Real) or not 0 < float(min_sensitivity) < 1:
            raise InputError(f"min_sensitivity must lie strictly between 0 and 1, not {min_sensitivity!r}.")
        names += ["sensitivity", "specificity"]
    asked = tuple(dict.fromkeys(map(_metric, names or ["error"])))
    if len({metric.task for metric in asked}) > 1 or len(asked) > MOST_METRICS:
        raise InputError(f"The metrics {listed(names)} are for different tasks, or are too many for one certificate.")
    if cap is not None and not any(metric.capped for metric in asked):
        raise InputError("--cap is for mae, rmse and log-loss. Name one with --metrics.")
    if cap is not None and not (isinstance(cap, Real) and is_scale(float(cap))):
        raise InputError(f"The cap must be a positive number, not {cap!r}.")
    return Goal(asked, None if cap is None else float(cap), shift=None if min_sensitivity is None else 0.0)


def with_positive(goal: Goal, positive: Any, sample: Sample) -> Goal:
    if positive is None:
        return goal
    keys = list(map(label_key, sample.classes))
    if sample.task != "classification" or len(keys) != 2:
        raise InputError("--positive is for two classes. With more, ask for recall and precision, which cover each.")
    if (key := label_key(str(positive).strip())) not in keys:
        raise InputError(f"There is no class {str(positive)!r} (--positive). The classes are {listed(sample.classes)}.")
    is_used = any(isinstance(metric, Sensitivity) for metric in goal.asked)
    return replace(goal, positive=keys.index(key)) if is_used else goal


def _metric(name: str) -> Metric:
    if found := next(filter(None, (kind.named(name) for kind in KINDS)), None):
        return found
    hint = f" Ask for {OTHER_NAMES[name]}." if name in OTHER_NAMES else ""
    raise InputError(f"There is no metric {name!r}.{hint} There are {', '.join(kind.pattern for kind in KINDS)}.")
