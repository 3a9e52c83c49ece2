"""The pages' rules that no golden certificate reaches, on claims that are issued here."""

import random
from dataclasses import replace

import numpy as np
import pytest

import adlcert
from adlcert.certificate import bits, goal
from adlcert.certificate.formats.files import write_claim
from tests.golden import networks
from tests.golden.cases import (
    CASES,
    DIGITS,
    FITTED,
    IMAGES,
    INK,
    LEFT,
    POINTS,
    ROWS,
    TRAITS,
    extended,
    held_out,
    trained,
)
from tests.golden.make import HEADER, estimated, made
from tests.second_verifier import goals, messages
from tests.second_verifier.comparing import assert_agree, naive

pytestmark = pytest.mark.usefixtures("without_guards")

X, GROUPS = INK[:160], [n * n % 61 for n in range(160)]
RNG = np.random.default_rng(0)
BY_CLASS = "error,recall,precision,balanced-error,log-loss"
# Each has ties, and the last class is never the answer.
SCORES = {
    "classes": (
        DIGITS[:160] % 4,
        (RNG.normal(size=(160, 4)) + 2 * np.eye(4)[DIGITS[:160] % 4] - [0, 0, 0, 9]).round(1),
    ),
    "two": (TRAITS[:160, 0], (0.3 * TRAITS[:160, 0] + RNG.uniform(0, 0.7, 160)).round(2)),
    "number": (LEFT[:160], LEFT[:160] + RNG.normal(0, 20, 160).round()),
    "labels": (TRAITS[:160], (TRAITS[:160] + RNG.normal(-0.5, 0.6, (160, 3))).round(1)),
}
GOALS = {
    "classes": {"metrics": f"{BY_CLASS},top-2-error", "tried": 3},
    "two": {"metrics": "precision,sensitivity,specificity", "positive": 1},
    "number": {"metrics": "mae,rmse,beyond-20,beyond-1e-05", "cap": 30},
    "labels": {"metrics": "hamming", "delta": 0.001},
}


class Logits(networks.Line):
    def predict(self, inputs):
        return inputs @ self.weight.T


def small_weights(outputs):
    return {name: RNG.normal(size=t.shape).astype("f") for name, t in networks.small(outputs).state_dict().items()}


def pretrained(name, labels, weights, **authors):
    return replace(trained(name, networks.small, X, labels, pretrained=True, **authors), reference=weights)


NEW_HEAD = small_weights(1) | {"2.weight": np.zeros((1, 12), "f")}
ANY = {"epochs": 2, "fineness": 12}  # on so fine a grid, a small difference in the rules parts the runs
FRESH = [
    *(
        held_out(f"{name}, {kind}", None, X, labels, predictions=scores, group=group, **GOALS[name])
        for name, (labels, scores) in SCORES.items()
        for kind, group in [("rows", None), ("groups", GROUPS)]
    ),
    held_out(
        "auc", None, X, SCORES["two"][0], predictions=SCORES["two"][1], metrics="auc,precision", min_sensitivity=0.4
    ),
    trained("absolute error", networks.small, X, LEFT[:160], metrics="mae", cap=90, dials=ANY),
    trained("built-in regression", None, X, LEFT[:160], metrics="rmse", dials=ANY | {"width": 4, "part": 11}),
    trained("an unseen class", None, X, np.r_[0, 1 + TRAITS[1:160, 0]], metrics=BY_CLASS, held=0.8, dials=ANY),
    trained("warps", None, IMAGES[:80], DIGITS[:80], dials=ANY | {"width": 2, "move": "warp", "mirror": True}),
    replace(trained("groups in regression", networks.small, X, LEFT[:160], metrics="mae", dials=ANY), group=GROUPS),
    pretrained("the head alone", LEFT[:160], small_weights(1), metrics="mae", dials=ANY | {"moving": "head"}),
    pretrained("a new head", TRAITS[:160, 0], NEW_HEAD, dials=ANY),
    pretrained("a new head in regression", LEFT[:160], NEW_HEAD, metrics="rmse", dials=ANY),
    extended("around an object", CASES["format2/object"], ROWS[1500:], networks.Line(FITTED["weight"][[1, 8]])),
    extended("around the estimator", CASES["format2/erf"], POINTS[:200] - 1 / 8, networks.Line(np.eye(3, 6))),
    extended("several labels", CASES["format2/labels"], INK[1500:], Logits(RNG.integers(-3, 4, (3, 8)))),
]


def assert_both_accept(case, claim, folder):
    (path := folder / "claim.json").write_bytes(write_claim(claim))
    assert_agree(naive(case, path.read_text()), adlcert.verify(path, **case.arguments()))


@pytest.mark.parametrize("case", FRESH, ids=lambda case: case.name.removeprefix("format2/"))
def test_same_counts_and_bounds(case, tmp_path):
    assert_both_accept(case, made(case), tmp_path)


def test_no_training(tmp_path):
    test_same_counts_and_bounds(pretrained("no training", TRAITS[:160, 0], small_weights(1), epochs=0), tmp_path)


def test_the_estimator_with_columns_and_a_tensor_that_stays(tmp_path):
    columns, case = ((1, 0), (0, 1), (-1, -2)) * 2, CASES["format2/erf"]
    header = replace(HEADER, moving=("0.bias", "0.weight", "2.weight"), grid=(1, 1), columns=columns, scales=(-40, -48))
    assert_both_accept(case, estimated(case, header), tmp_path)


def test_same_strings_are_goals():
    generator, kinds = random.Random(0), set()
    for _ in range(3000):
        string = "".join(generator.choices("01", [2, 3], k=300))
        try:
            theirs, has_choices = goal.read_goal(reader := bits.Reader(string))
        except bits.MessageError:
            with pytest.raises(messages.Rejected):
                goals.parse_goal(messages.Reader(string))
            continue
        if not has_choices:
            ours = goals.parse_goal(naive_reader := messages.Reader(string))
            assert string[naive_reader.position :] == reader.rest()
            numbers = [
                (m.pattern, getattr(m, "k", None) or (m.limit if not m.capped and m.unit else None))
                for m in theirs.asked
            ]
            assert [(kind, number and float(number)) for kind, number in ours.metrics] == numbers
            assert {float(ours.cap or 0)} >= {m.cap or 0 for m in theirs.metrics if m.capped}
            assert (ours.positive, ours.threshold) == (theirs.positive, theirs.shift)
            kinds |= set(dict(numbers))
    assert kinds == set(" ".join(goals.TASKS.values()).split())
