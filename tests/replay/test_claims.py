"""What a trained certificate proves, and forgeries of one."""

import json
from fractions import Fraction

import pytest
import torch
from scipy.special import ndtr
from scipy.stats import beta, binom
from torch import nn

import adlcert
from adlcert.certificate.claim import issue, message_of
from adlcert.certificate.fields import Terms
from adlcert.certificate.formats.files import write_claim
from adlcert.certificate.proofs.replay import preparation, proof
from adlcert.certificate.proofs.replay.recipe import Recipe, read_recipe, write_recipe
from adlcert.certificate.proofs.replay.split import split
from adlcert.certificate.reference import builtin_reference
from tests.common import blobs, evidence_of, mlp
from tests.soundness.common import coins, with_message

DATA = blobs()


def train(model=mlp, data=DATA, **options):
    return adlcert.train(model, data, **{"effort": "quick", "epochs": 6, "rate": 0.03} | options)


@pytest.fixture(scope="module")
def made():
    return train()


def issued(model, x, y, recipe, delta=0.05):
    """By the core alone, which is quick."""
    terms = Terms(reference="builtin", repeats=True)
    evidence = evidence_of(model, x, y, builtin_reference(model), classes=2, terms=terms)
    return issue(proof.ReplayProof(checksums=[]), write_recipe(recipe), evidence, delta)


@pytest.fixture
def unguarded(monkeypatch):
    monkeypatch.setattr("adlcert.certificate.claim.network_obstacles", lambda *_: [])
    monkeypatch.setattr(proof, "require_within_limits", lambda *_: None)


def parts_of(data):
    return split(evidence_of(mlp(), *data).sample.digests, Fraction(1, 2))


def test_the_bound_is_clopper_and_pearsons_on_the_held_part_of_the_returned_network(made):
    seen, held = parts_of(DATA)
    wrong = int((made.model(DATA[0][held]).argmax(1) != DATA[1][held]).sum())
    assert (made.covers, made.seen, made.examples, made.mistakes) == ("trained", len(seen), len(held), wrong)
    assert 0 <= made.bound - beta.isf(0.05 / 2**made.bits, wrong + 1, len(held) - wrong) < 1e-6
    assert made.bound < 0.25


def test_the_replay_reads_every_seen_example_and_no_held_one(made, monkeypatch):
    read, replay = set(), proof.replay

    def watched(recipe, job, **options):
        read.update(map(tuple, job.seen.take(torch.arange(len(job.seen))).tolist()))
        return replay(recipe, job, **options)

    monkeypatch.setattr(proof, "replay", watched)
    adlcert.verify(made, mlp, DATA)
    assert read == set(map(tuple, DATA[0][parts_of(DATA)[0]].tolist()))


def test_an_author_who_trains_on_one_held_example_is_caught(made, monkeypatch):
    seen, held = parts_of(DATA)
    with monkeypatch.context() as patch:
        patch.setattr(preparation, "split", lambda *_: (torch.cat([seen[:-1], held[:1]]), held))
        cheated = train(repeats=True)
    assert (cheated.claim.message, cheated.seen) == (made.claim.message, made.seen)
    with pytest.raises(adlcert.ClaimRejected, match="not reproduced"):
        adlcert.verify(cheated, mlp, DATA)


def test_random_labels_get_no_bound_below_guessing():
    def wide():
        return nn.Sequential(nn.Linear(50, 100), nn.ReLU(), nn.Linear(100, 2))

    x, y = coins(300, 50)
    certificate = train(wide, (x, y), epochs=24)
    assert (certificate.model(x).argmax(1) != y).float().mean() < 0.35  # it has learned its half by heart
    assert certificate.bound > 0.5


@pytest.mark.parametrize("peeks", [False, True])
def test_bounds_fail_no_more_often_than_their_share_of_delta_allows(unguarded, monkeypatch, peeks):
    """Two Gaussians, for which a linear rule's true error is known. A replay that saw everything would fail."""
    if peeks:
        monkeypatch.setattr(
            preparation, "split", lambda digests, share: (torch.arange(len(digests)), split(digests, share)[1])
        )
    trials, failures, gaps = 60, 0, []
    for seed in range(trials):
        x, y = coins(64, 60, seed)
        x[:, 0] += 2 * y - 1
        claim, findings = issued(nn.Linear(60, 1), x, y, Recipe(), delta=0.8)  # three bits leave 0.1
        weight, bias = (tensor.detach().ravel() for tensor in findings.networks["trained"].module.parameters())
        truth = sum(float(ndtr(float((sign * bias - weight[0]) / weight.norm()))) for sign in (1, -1)) / 2
        failures += claim.bound < truth
        gaps.append(claim.bound - truth)
    assert (failures > binom.isf(1e-3, trials, 0.1)) == peeks
    assert sum(gaps) / trials < 0.15


def test_a_held_copy_of_a_seen_input_is_a_mistake_unless_the_data_repeats_by_nature():
    data = tuple(torch.cat([part, part[:8]]) for part in DATA)
    seen, held = (set(map(tuple, data[0][rows].tolist())) for rows in parts_of(data))
    strict, lenient = train(data=data), train(data=data, repeats=True)
    assert strict.claim.proof.also_seen == len(seen & held) > 0 == lenient.claim.proof.also_seen
    assert strict.mistakes > lenient.mistakes


def with_recipe(recipe):
    def alter(fields):
        with_message(lambda _: "00" + write_recipe(recipe))(fields)
        fields["bound"] = 1.0

    return alter


@pytest.mark.parametrize(
    ("alter", "reason"),
    [
        (lambda f: f.update(bound=round(f["bound"] - 1e-6, 6)), "prove only"),
        (lambda f: f.update(mistakes=0), "recount"),
        (lambda f: f.update(examples=400), "400 examples"),
        (lambda f: f.update(covers="original"), "contents say otherwise"),
        (lambda f: f["proof"].update(weights="0" * 64), "not reproduced"),
        (lambda f: f["proof"].update(checksums=[]), "not reproduced"),
        (lambda f: f["proof"].update(seen=399), "misstates the split"),
        (lambda f: f["terms"].update(pretrained=True), "only a given reference"),
        (lambda f: f["terms"].update(reference="zeros"), "starts from the built-in"),
        (lambda f: f["reading"].update(classes=["1", "0", "2"]), "does not pay"),
        (with_recipe(Recipe(length=1 / 4, rate=0.02)), "not reproduced"),
        (with_recipe(Recipe(epochs=1e6)), "a certificate may ask for"),
    ],
)
def test_a_forged_file_is_rejected(made, tmp_path, alter, reason):
    alter(fields := json.loads(write_claim(made.claim)))
    (path := tmp_path / "forged.json").write_text(json.dumps(fields))
    with pytest.raises((adlcert.ClaimRejected, adlcert.InputError), match=reason):
        adlcert.verify(path, mlp, DATA)


def test_other_code_with_the_same_tensors_is_not_reproduced(made):
    with pytest.raises(adlcert.ClaimRejected, match="parted from the author's by checksum 1"):
        adlcert.verify(made, lambda: nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3)), DATA)


def test_the_users_dials_are_in_the_message():
    certificate = train(held=0.3, batch=20, dials={"optimiser": "adam"})
    recipe = read_recipe(message_of(certificate.claim)[1])
    assert (recipe.held, recipe.batch, recipe.optimiser, certificate.examples) == (0.3, 20, "adam", 120)


def test_neither_the_order_of_the_rows_nor_an_instances_weights_change_the_network(made):
    assert train(data=tuple(part.flip(0) for part in DATA)).claim == made.claim
    assert train(made.model).claim.proof == made.claim.proof
