"""A second verifier, deliberately naive: docs/format.md, "Verifying". It runs no guards.

It imports nothing from adlcert and follows the pages alone, so it tests whether they are exact.
When the format changes, change the pages, and then change this folder from the pages.
"""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from tests.second_verifier import builtin, estimator, replay, tensors
from tests.second_verifier.examples import Examples, as_cells, read_table, stored
from tests.second_verifier.files import read
from tests.second_verifier.goals import Goal, parse_head
from tests.second_verifier.messages import decode, require
from tests.second_verifier.metrics import AT_LEAST, answer, counts, is_mistake, value
from tests.second_verifier.models import of_given, of_network, require_pinned, whole_fingerprint

TAU = 2**-10
COVERS = {"decoded": "decoded", "replay": "trained"}
CARRIED = "error", "mae", "rmse", "hamming"
NO_TENSORS = tensors.Architecture({}, None)


@dataclass
class Evidence:
    model: object  # a function that builds the architecture, None for a built-in one, or a given model
    data: object  # inputs and labels, or a CSV file
    group: list | None = None
    preprocess: Callable | None = None
    reference: dict | None = None
    weights: dict | None = None
    unlabeled: np.ndarray | None = None
    other: object = None


@dataclass
class Findings:
    weights: dict | None = None
    mistakes: int | None = None
    disagreements: int | None = None
    nats: float | None = None
    loss: Fraction | None = None
    statements: list = field(default_factory=list)  # by the recount, with the best bound that the file could state


def verify(text, evidence):
    """What was recomputed, or `Rejected`."""
    return Verification(text, evidence).findings()


class Verification:
    def __init__(self, text, evidence):
        self.file, self.bits = read(text)
        self.evidence, self.found, self.terms, self.outer = evidence, Findings(), self.file["terms"], self.file["proof"]
        self.proof, reading = self.outer.get("inner", self.outer), self.file["reading"]
        self.kind, self.builtin = self.proof["kind"], self.proof.get("builtin")
        self.goal, self.message = parse_head(self.bits, self.kind, self.file["format"])
        self.require_fitting_terms()

        if isinstance(evidence.data, tuple):
            self.examples = Examples(*evidence.data, evidence.group)
        else:
            self.examples = read_table(evidence.data, reading, self.builtin)
        self.examples = self.as_read(self.examples)
        self.classes = int(self.examples.labels.max()) + 1 if self.goal.task == "class" else None
        order = 0 if self.terms["pretrained"] and self.kind != "replay" else self.examples.order
        choices = (0, []) if self.kind == "holdout" else (order, self.examples.dropped)
        require(self.file["format"] == 1 or self.goal.choices == choices, "other choices")
        if evidence.unlabeled is not None:
            zeros = np.zeros((len(evidence.unlabeled), *self.examples.labels.shape[1:]), int)
            self.unlabeled = self.as_read(Examples(evidence.unlabeled, zeros))

        self.architecture = NO_TENSORS
        if not self.builtin and self.kind != "holdout":
            require(callable(evidence.model), "no architecture")
            self.architecture = evidence.model(**json.loads(reading.get("model_arguments", "{}")))
        given = evidence.reference if self.terms["reference"] == "given" else {}
        require(given is not None, "no reference")
        self.constants, their_bits = constants_of(self.file, self.architecture, given)
        self.reference = tensors.reference(self.architecture, self.terms["reference"], self.constants, given)
        self.price = len(self.bits) + self.terms["extra_bits"] + self.terms["instance_bits"] + their_bits
        require(self.file["fingerprints"] == self.fingerprints(), "a fingerprint differs")

    def require_fitting_terms(self):
        start, pretrained, preprocess = self.terms["reference"], self.terms["pretrained"], self.evidence.preprocess
        require(self.file["covers"] == COVERS.get(self.outer["kind"], "original"), "covers another network")
        require(preprocess or not self.file["reading"].get("preprocess"), "it needs a preprocessing")
        require(start == "given" or not pretrained or self.file["format"] == 1, "pretrained, but not given")
        require(self.kind != "replay" or start == "builtin" or pretrained, "another start")
        require(not (self.builtin and (pretrained or preprocess)), "not for a built-in network")
        require(self.kind != "holdout" or start == "zeros", "a reference")

    def as_read(self, examples):
        return replace(examples, inputs=as_cells(examples.inputs)) if self.builtin else examples

    def prepared(self, examples):
        return self.evidence.preprocess(examples.inputs) if self.evidence.preprocess else examples.inputs

    def fingerprints(self):
        def of_data(examples, labelled):
            if old:
                return tensors.format_1_examples_fingerprint(
                    self.prepared(examples), examples.labels if labelled else None
                )
            is_quick = self.kind == "holdout" and not isinstance(self.evidence.model, tuple)
            return examples.quick_fingerprint() if is_quick else examples.fingerprint()

        old, is_carried = self.file["format"] == 1, self.outer is not self.proof
        found = {
            "message": tensors.message_fingerprint(self.bits),
            "architecture": tensors.architecture_fingerprint(self.architecture),
            "reference": tensors.weights_fingerprint(self.reference, None if old else self.constants),
            "examples": of_data(self.examples, labelled=True),
        }
        if self.kind == "estimator" or (is_carried and "other" not in self.outer):
            found["weights"] = tensors.weights_fingerprint(self.evidence.weights or {})
        return found | ({"unlabeled": of_data(self.unlabeled, labelled=False)} if is_carried else {})

    def findings(self):
        self.counted, self.void, self.tau = list(range(len(self.examples.labels))), set(), TAU
        outputs = getattr(self, self.kind)()
        labels, groups = self.examples.labels[self.counted].tolist(), self.examples.groups
        groups = groups and [groups[n] for n in self.counted]
        if self.goal.task == "class" and outputs.form == "network":
            self.classes = max(self.classes, *(len(scores or ()) for scores in outputs.answers))

        def kept(kind):
            return [None if n in self.void else outputs.needed_by(kind)[n] for n in self.counted]

        require(self.file["examples"] == len(labels), "another number of examples")
        require(self.file.get("groups") == (groups and len(set(groups))), "another number of groups")
        if self.goal.task != "number":
            pairs = zip(kept("error"), labels, strict=True)
            self.found.mistakes = sum(is_mistake(*pair, self.goal.task, self.tau) for pair in pairs)
            require(self.file.get("mistakes", 0) >= self.found.mistakes, "more mistakes")

        metrics, apart = self.goal.metrics, {}
        if self.outer is not self.proof:
            metrics = [metric for metric in metrics if metric[0] in CARRIED]
            require(metrics and groups is None, "nothing to carry over")
            apart = self.disagreement(replace(self.goal, metrics=metrics))
        found = [c for m in metrics for c in counts(self.goal, m, kept(m[0]), labels, groups, self.classes, self.tau)]
        names = [stated["name"] for stated in self.file["metrics"]]
        require(Counter(names) == Counter(count.keys["name"] for count in found), "other statements")
        found.sort(key=lambda count: names.index(count.keys["name"]))
        for stated, count in zip(self.file["metrics"], found, strict=True):
            require_recounted(stated, count)
            share = self.file["delta"] / (self.terms["tried"] * len(metrics) * names.count(stated["name"]))
            bound = self.bound(stated, count, share, apart.get(stated["name"]))
            require(stated["bound"] <= bound if stated["name"] in AT_LEAST else stated["bound"] >= bound, "the bound")
            self.found.statements.append(count.keys | {"bound": bound, "observed": value(count.keys, count.mean)})
        return self.found

    def bound(self, stated, count, share, apart):
        share /= 2 if apart else 1
        if self.kind == "estimator":
            bound = estimator.tail(self.header, self.proof, len(self.counted), share, self.price)
        else:
            bound = value(count.keys, count.tail(share / 2**self.price, stated))
        if not apart:
            return bound
        theirs = {"examples": self.outer["examples"], "mistakes": self.outer["disagreements"]}
        return min(count.keys.get("cap", 1), bound + value(count.keys, apart.tail(share, theirs)))

    def use(self, architecture, weights):
        self.found.weights = weights
        self.run = lambda examples: of_network(architecture, weights, self.prepared(examples), self.goal.task)
        return self.run(self.examples)

    def decoded(self):
        weights = decode(self.message, self.architecture, self.reference)
        return self.use(self.architecture, with_threshold(weights, self.goal.threshold))

    def estimator(self):
        require(self.goal == Goal(choices=self.goal.choices) and not self.examples.groups, "not the ungrouped error")
        self.header, weights = estimator.parse_header(self.message, sorted(self.reference)), self.evidence.weights
        data = self.prepared(self.examples), self.examples.labels, self.proof["draws"]
        self.found.nats, self.found.loss = estimator.measure(
            self.header, self.architecture, weights, self.reference, *data
        )
        require(self.proof["nats"] >= self.found.nats and self.proof["loss"] >= self.found.loss, "nats or loss")
        return self.use(self.architecture, weights)

    def holdout(self):
        def given(examples):
            return of_given(self.evidence.model, examples, self.goal.task, self.classes)

        model, threshold = given(self.examples), self.goal.threshold
        require(model.form != "predictions" or self.outer is self.proof, "predictions cannot be carried over")
        require(self.goal.cap or not self.goal.has("mae", "rmse"), "no cap")
        self.tau, self.run = 0 if model.form == "predictions" else TAU, lambda other: given(other).shifted(threshold)
        require_pinned(self.proof["model"], model, counted := model.shifted(threshold), self.goal)
        return counted

    def replay(self):
        recipe, inputs, groups = replay.parse_recipe(self.message), self.prepared(self.examples), self.examples.groups
        self.counted, seen = replay.split(self.examples.draws(), recipe)
        if not self.terms["repeats"]:
            known = {x.tobytes() for x in stored(inputs[seen])}
            self.void = {
                n for n, x in zip(self.counted, stored(inputs[self.counted]), strict=True) if x.tobytes() in known
            }
        require((self.proof["seen"], self.proof["also_seen"]) == (len(seen), len(self.void)), "another split")
        labels, groups = self.examples.labels[seen], groups and [groups[n] for n in seen]
        if self.goal.has("mae", "rmse") and not self.goal.cap and seen:
            self.goal.cap = replay.usual_cap(labels)
        if self.builtin:
            network, weights, checksums = self.train_builtin(inputs[seen], labels, groups, recipe)
        elif not (seen and replay.trains(recipe)):
            network, weights, checksums = self.architecture, self.reference, []
        else:
            network, data = self.architecture, (inputs[seen], labels, groups, self.goal)
            weights, checksums = replay.train(network, self.reference, *data, recipe, self.terms["pretrained"])
        weights = with_threshold(weights, self.goal.threshold)
        pinned = whole_fingerprint(weights) if self.builtin else tensors.weights_fingerprint(weights, self.constants)
        require((self.proof["weights"], self.proof["checksums"]) == (pinned, checksums), "other weights")
        return self.use(network, weights)

    def train_builtin(self, inputs, labels, groups, recipe):
        require(len(labels), "nothing is seen")
        places = list(range(outputs := labels[0].size))
        if self.goal.task == "class":
            present, labels = np.unique(labels, return_inverse=True)
            outputs = max(2, len(present))
            places = [present.tolist().index(c) if c in present else outputs for c in range(self.classes)]
        body, start, usual = builtin.body(inputs, outputs, recipe)
        weights, checksums = replay.train(
            body, start, inputs, labels, groups, self.goal, usual | recipe | {"moving": "all"}
        )

        def forward(whole, x):
            scores = body.forward({name.removeprefix("body."): values for name, values in whole.items()}, x)
            return np.column_stack([scores, scores.min(1) - 1024])[:, whole["places"]]

        weights = {f"body.{name}": values for name, values in weights.items()} | {"places": np.array(places)}
        return tensors.Architecture({}, forward), weights, checksums

    def disagreement(self, goal):
        """For each metric, the count of the other model against the first."""
        first, task = self.run(self.unlabeled).answers, goal.task
        if "other" in self.outer:
            other = of_given(
                self.evidence.other, replace(self.unlabeled, inputs=self.evidence.unlabeled), task, self.classes
            )
            require_pinned(self.outer["other"], other, other, goal)
        else:
            other = of_network(self.architecture, self.evidence.weights, self.prepared(self.unlabeled), task)
        labels, scores = [answer(s, task) if s else None for s in first], list(other.answers)
        for n, label in enumerate(labels):
            if is_mistake(first[n], label, task, TAU) or (task == "class" and label >= self.classes):
                scores[n] = None
        tau = 2 * TAU if task == "number" else TAU
        wrong = [is_mistake(*pair, task, tau) for pair in zip(scores, labels, strict=True)]
        self.found.disagreements = 0 if task == "number" else sum(wrong)
        require(self.outer["examples"] == len(labels), "another number of unlabeled inputs")
        require(self.outer["disagreements"] >= self.found.disagreements, "more disagreements")
        return {metric[0]: counts(goal, metric, scores, labels, None, self.classes, tau)[0] for metric in goal.metrics}


def require_recounted(stated, count):
    found = count.keys
    require(stated.keys() - {"bound", "observed"} == found.keys(), "other kinds of counts")
    require(all(stated.get(key) == found.get(key) for key in ("name", "label", "cap")), "another statement")
    excess = {key: stated.get(key, 0) - found.get(key, 0) for key in ("examples", "mistakes", "groups", "capped")}
    require(abs(excess["groups"]) <= excess["examples"] <= excess["mistakes"] and excess["capped"] >= 0, "counts")
    if "observed" in stated and found["examples"]:
        flattery = (stated["observed"] - value(found, count.mean)) * (1 if found["name"] in AT_LEAST else -1)
        require(flattery <= (TAU * found["cap"] if "cap" in found else 2**-30), "observed")


def with_threshold(weights, threshold):
    def by_value(name):
        return re.sub(r"\b\d+\b", lambda number: number[0].zfill(9), name).split(".")

    if threshold is None:
        return weights
    names = [name for name in weights if name.endswith("bias") and weights[name].shape in [(1,), (2,)]]
    require(names, "no bias for the threshold")
    bias = weights[name := max(names, key=by_value)].copy()
    bias[-1] += np.float32(threshold)
    return weights | {name: bias}


def constants_of(file, architecture, given):
    """Which tensors come from the code, and the bits that saying so costs."""
    terms = file["terms"]
    possible = {n: t for n, t in architecture.tensors.items() if t.built is not None and n not in given}
    if file["format"] == 2:
        require(terms["constants"].keys() == possible.keys(), "the terms must list the possible constants")
        return terms["constants"], len(possible)
    unsaved = [name for name, tensor in possible.items() if not tensor.saved]
    require("unsaved" in terms or not unsaved, "the terms must say what unsaved tensors are")
    return dict.fromkeys(unsaved, terms.get("unsaved") == "built"), "unsaved" in terms
