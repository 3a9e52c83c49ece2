"""docs/format.md, "Metrics", one example at a time. A void example's scores are None."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from tests.second_verifier.goals import CAPPED
from tests.second_verifier.messages import require
from tests.second_verifier.tails import betting, binomial, inverse_kl, least, ln

AT_LEAST = {"sensitivity", "specificity", "precision", "auc", "recall"}


@dataclass
class Count:
    keys: dict  # those of its statement, but for `bound` and `observed`
    mean: Fraction
    tail: Callable  # of ε, and of the statement


def as_scores(outputs, task, probabilities):
    def log(share):
        return math.log(max(share, 2**-100))

    if not all(map(math.isfinite, outputs)):
        return None
    if task == "class" and probabilities:
        return list(map(log, outputs if len(outputs) > 1 else [1 - outputs[0], *outputs]))
    if task == "class" and len(outputs) > 1:
        return outputs
    return [0, *(log(f) - log(1 - f) if probabilities else f for f in outputs)]


def answer(scores, task):
    return scores.index(max(scores)) if task == "class" else scores[1] if task == "number" else signs(scores)


def signs(scores):
    return [int(logit > 0) for logit in scores[1:]]


def is_mistake(scores, label, task, tau):
    if scores is None or task == "number":
        return scores is None
    if task == "labels":
        return loss("hamming", None, scores, label, None, tau) > 0
    return scores[label] - max(rivals(scores, label)) <= tau


def rivals(scores, label):
    return scores[:label] + scores[label + 1 :]


def loss(kind, number, scores, label, cap, tau):
    if scores is None:
        return 1
    match kind:
        case "top-K-error":
            return sum(scores[label] - other <= tau for other in rivals(scores, label)) >= number
        case "log-loss":
            powers = [math.exp(min(700, other - scores[label] + tau)) for other in rivals(scores, label)]
            return (1 + 2**-30) * math.log1p(sum(powers)) / float(cap)
        case "mae" | "rmse":
            return min(1, abs(scores[1] - label) / float(cap) + tau) ** (2 if kind == "rmse" else 1)
        case "beyond-EPS":
            return abs(scores[1] - label) > float(number) * (1 - tau)
        case "hamming":
            return sum((logit if y else -logit) <= tau for logit, y in zip(scores[1:], label, strict=True)) / len(label)
    return is_mistake(scores, label, "class", tau)


def counts(goal, metric, scores, labels, groups, classes, tau):
    """For each of the metric's statements."""
    (kind, number), everyone = metric, range(len(labels))
    require(classes == 2 or kind not in ("sensitivity", "specificity", "auc"), "not two classes")
    require(kind != "top-K-error" or classes > number, "too few classes")
    require(kind not in CAPPED or goal.cap, "no cap")
    name = {"name": kind.replace("K", str(number)).replace("EPS", repr(float(number or 0)).removesuffix(".0"))}
    if kind == "auc":
        require(groups is None, "auc has no groups")
        return [of_pairs(name, scores, labels, tau)]

    def losses(tau):
        return [loss(kind, number, *example, goal.cap, tau) for example in zip(scores, labels, strict=True)]

    found = losses(tau)
    if kind == "hamming" or kind in CAPPED:
        found, shown = list(map(rounded_up, found)), losses(tau if kind == "hamming" else 0)
        name |= {"cap": goal.cap, "capped": found.count(1)} if kind in CAPPED else {}
        return [of_losses(name, found, everyone, groups, list(map(rounded_up, shown)))]
    if kind in ("error", "top-K-error", "beyond-EPS"):
        return [of_mistakes(name, found, everyone, groups)]

    def is_about(n, label):
        if kind == "precision":
            return scores[n] is None or max(scores[n]) - scores[n][label] <= tau
        return labels[n] == label

    chosen = {"sensitivity": [goal.positive], "specificity": [1 - goal.positive]}.get(kind, range(classes))
    parts = [of_mistakes(name | {"label": c}, found, [n for n in everyone if is_about(n, c)], groups) for c in chosen]
    if kind != "balanced-error":
        return parts

    def tail(epsilon, _):
        total = sum(part.tail(epsilon / classes, part.keys) for part in parts)
        return least(lambda p: p >= total / classes)

    return [Count(of_losses(name, found, everyone, groups).keys, sum(part.mean for part in parts) / classes, tail)]


def rounded_up(x):
    return min(1, Fraction(math.ceil(2**32 * (1 + 2**-48) * x), 2**32))


def of_mistakes(keys, wrong, rows, groups):
    count = of_losses(keys | {"mistakes": sum(wrong[n] for n in rows)}, wrong, rows, groups)
    if groups is None:
        count.tail = lambda epsilon, stated: binomial(stated["mistakes"], stated["examples"], epsilon)
    return count


def of_losses(keys, losses, rows, groups, shown=None):
    def draws(values):
        members = defaultdict(list)
        for n in rows:
            members[n if groups is None else groups[n]].append(values[n])
        return [Fraction(math.ceil(Fraction(sum(own) * 2**32) / len(own)), 2**32) for own in members.values()]

    found = draws(losses)
    keys = keys | {"examples": len(rows)} | ({} if groups is None else {"groups": len(found)})
    mean = sum(draws(shown) if shown else found) / len(found) if found else Fraction(1)
    return Count(keys, mean, lambda epsilon, _: betting(found, epsilon))


def of_pairs(keys, scores, labels, tau):
    zeros, ones = ([s and s[1] - s[0] for s, y in zip(scores, labels, strict=True) if y == c] for c in (0, 1))
    right = sum(None not in (one, zero) and one - zero > 2 * tau for one in ones for zero in zeros)
    q, n = 1 - Fraction(right, max(1, len(zeros) * len(ones))), min(len(zeros), len(ones))
    return Count(keys | {"examples": len(labels)}, q, lambda epsilon, _: inverse_kl(q, -ln(epsilon) / n) if n else 1)


def value(keys, p):
    """A mean loss in the metric's own units."""
    if keys["name"] == "rmse" and p:
        p = least(lambda root: root**2 >= p)
    return 1 - p if keys["name"] in AT_LEAST else keys.get("cap", 1) * p
