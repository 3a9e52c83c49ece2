"""`certify`: a bound for a trained network, from its training data alone."""

from dataclasses import replace

from adlcert.api.authoring import as_author, certificate_by, obstacles
from adlcert.api.reading import read_for_author
from adlcert.api.recording import Read
from adlcert.api.request import CertifyRequest, taking
from adlcert.api.results import Certificate, setting_of
from adlcert.api.sources import model_and_data
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.goal import PLAIN
from adlcert.certificate.mistakes import plain_error
from adlcert.certificate.proofs.base import NO_CAP
from adlcert.certificate.sample import Sample
from adlcert.errors import refuse
from adlcert.methods.decoded.method import DecodedMethod
from adlcert.methods.estimator.method import EstimatorMethod
from adlcert.methods.structure import flops_per_example
from adlcert.report.claims import Measured

MOST_FLOPS_FOR_DISPLAY = 1e12  # past this, the original's training error is measured on part of the sample


@taking(CertifyRequest)
def certify(request: CertifyRequest) -> Certificate:
    """Prove an upper bound on the true error of a network of this architecture, from its training data alone.

    By default the claim is about the network that the certificate's message decodes to, which `export` returns.
    """
    model, data = model_and_data(request.model, request.data)
    method, read, error, found = prepare_to_certify(request := replace(request, model=model, data=data))
    refuse(found)
    return certificate_by(method, read, request, error)


def prepare_to_certify(
    request: CertifyRequest,
) -> tuple[DecodedMethod | EstimatorMethod, Read, Measured | None, list[str]]:
    moving = request.moving or ("head" if request.pretrained else "all")
    methods: dict[str, DecodedMethod | EstimatorMethod] = {
        "code": DecodedMethod(request.effort, moving, imitates=request.unlabeled is not None),
        "estimator": EstimatorMethod(request.effort),
    }
    method = methods[request.method]
    read = read_for_author(request, request.word(), method.proof, request.goal().task)
    read = as_author(read, request, request.seed)
    found, error = obstacles(method, read, request), _original_error(read.evidence)
    if read.evidence.goal.lacks_cap:
        found.append(NO_CAP)
    if error and not request.allow_chance and _is_guessing(error, few := read.evidence.sample.few(error.examples)):
        setting = setting_of(few)
        found.append(
            f"The trained model's error on this data is {setting.error_in_words(error.error)}. {setting.guessing()}. "
            "Check that the inputs are prepared as in training (--preprocess), and that the labels are in the model's "
            "order (--classes) and units. To go on all the same, pass --allow-chance."
        )
    return method, read, error, found


def _is_guessing(found: Measured, sample: Sample) -> bool:
    """A model that weighs its classes may err more often than the commonest class, but not on every class alike."""
    guess = sample.guessing_error
    if sample.task != "classification":
        return found.error > 1.5 * guess
    totals = {label: count for label, count in enumerate(sample.labels.bincount().tolist()) if count}
    recalls = sum(found.confusion.get((label, label), 0) / count for label, count in totals.items())
    luck = 3 * sum(1 / count for count in totals.values()) ** 0.5 * min(0.5, len(totals) ** -0.5)
    near_guess = found.error >= guess - 2 * (guess * (1 - guess) / found.examples) ** 0.5 and found.error > guess / 2
    return near_guess and recalls <= 1 + luck


def _original_error(evidence: Evidence) -> Measured | None:
    weights, sample = evidence.weights, evidence.sample
    if weights is None:
        return None
    if not evidence.terms.pretrained and all(t.equal(evidence.reference[name]) for name, t in weights.items()):
        return None
    network = evidence.architecture.with_weights(weights, evidence.device)
    few = sample.few(max(512, int(MOST_FLOPS_FOR_DISPLAY / flops_per_example(network, sample))))
    if few.task != "classification":
        return Measured(plain_error(network, few), len(few))
    confusion = evidence.count(network, few, PLAIN).confusion()
    return Measured(
        sum(n for (label, answer), n in confusion.items() if label != answer) / len(few), len(few), confusion
    )
