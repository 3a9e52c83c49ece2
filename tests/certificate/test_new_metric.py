"""A metric is one class and one entry in a list. The core prices it, writes it and checks it with no other change."""

import json
from dataclasses import dataclass

import pytest
import torch
from scipy.stats import beta

from adlcert.certificate.bits import natural
from adlcert.certificate.claim import audit, issue, message_of
from adlcert.certificate.fields import Terms
from adlcert.certificate.formats import v2
from adlcert.certificate.formats.files import read_claim, write_claim
from adlcert.certificate.metrics.base import Tally
from adlcert.certificate.metrics.error import ERROR
from adlcert.certificate.proofs.decoded.message import Anchor, Description, Part, write
from adlcert.certificate.proofs.decoded.proof import DecodedProof
from adlcert.certificate.tails import binomial_bound
from adlcert.errors import ClaimRejected
from tests.common import evidence_of

EXAMPLES, CLASSES, DELTA = 500, 5, 0.05
GENERATOR = torch.Generator().manual_seed(0)
LABELS = torch.randint(CLASSES, (EXAMPLES,), generator=GENERATOR)
SCORES = torch.randn(EXAMPLES, CLASSES, generator=GENERATOR) + 1.5 * torch.eye(CLASSES)[LABELS]


@dataclass(frozen=True)
class TopError:
    """The label is not surely among the `top` highest scores."""

    top: int
    name = "top error"

    def write(self):
        return natural(self.top - 1, 1)

    @classmethod
    def read(cls, reader):
        return cls(reader.natural(100, 1) + 1)

    def losses(self, scores, labels, tolerance):
        beaten = scores < scores.gather(1, labels[:, None]) - tolerance
        return scores.shape[1] - beaten.sum(1) > self.top

    def tally(self, losses):
        return Tally(len(losses), int(losses.sum()))

    def bound(self, tally, budget):
        return binomial_bound(tally.mistakes, tally.examples, budget.delta, budget.bits)


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setattr(v2, "METRICS", [*v2.METRICS, TopError])


def evidence():
    return evidence_of(torch.nn.Linear(CLASSES, CLASSES), SCORES, LABELS, classes=CLASSES, terms=Terms(tried=3))


def issued(*metrics):
    """The file of a claim about the identity, whose scores are its inputs."""
    own = write(Description({"weight": Part(Anchor.IDENTITY)}), evidence().reference)
    return json.loads(write_claim(issue(DecodedProof(), own, evidence(), DELTA, metrics)[0]))


def audited(file):
    return audit(read_claim(json.dumps(file).encode()), evidence())[0]


@pytest.mark.parametrize("metrics", [(ERROR, TopError(2)), (TopError(3), ERROR), (TopError(2),)])
def test_each_statement_gets_an_equal_share_of_delta(metrics):
    file = issued(*metrics)
    assert message_of(audited(file))[0] == list(metrics)
    share = DELTA / len(metrics) / 3 / 2 ** file["bits"]
    for stated, metric in zip([file, *file["further"]], metrics, strict=True):
        right = (SCORES.topk(getattr(metric, "top", 1)).indices == LABELS[:, None]).sum()
        k = stated["mistakes"]
        assert stated["examples"] == EXAMPLES
        assert 0 <= k - (EXAMPLES - right) <= 2  # near ties count against the claim
        assert 0 <= stated["bound"] - beta.isf(share, k + 1, EXAMPLES - k) <= 1e-6


@pytest.mark.parametrize(
    ("forge", "words"),
    [
        (lambda stated: [stated | {"bound": round(stated["bound"] - 1e-6, 6)}], "prove only"),
        (lambda stated: [stated | {"mistakes": stated["mistakes"] - 3}], "the recount is"),
        (lambda stated: [stated | {"examples": EXAMPLES + 1}], "501 examples"),
        (lambda stated: [], "one statement for each metric"),
        (lambda stated: [stated, stated], "one statement for each metric"),
    ],
)
def test_a_forged_further_statement_is_rejected(forge, words):
    file = issued(ERROR, TopError(2))
    with pytest.raises(ClaimRejected, match=words):
        audited(file | {"further": forge(*file["further"])})


def test_a_statement_holds_only_for_the_setting_in_the_message():
    file, stricter = issued(ERROR, TopError(2)), issued(ERROR, TopError(1))
    assert file["bits"] == stricter["bits"]
    with pytest.raises(ClaimRejected, match="the recount is"):
        audited(stricter | {"further": file["further"]})


def test_a_release_without_the_metric_rejects_the_claim(monkeypatch):
    file = issued(ERROR, TopError(2))
    monkeypatch.undo()
    with pytest.raises(ClaimRejected, match="does not decode"):
        audited(file)
