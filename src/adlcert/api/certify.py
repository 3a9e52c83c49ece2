"""`certify` and `check`: a bound for a trained network, from its training data alone."""

from adlcert.api.authoring import as_author, certificate_by, obstacles
from adlcert.api.reading import Read, read_for_author
from adlcert.api.request import CertifyRequest, taking
from adlcert.api.results import Certificate, setting_of
from adlcert.certificate.assumptions import assumptions
from adlcert.certificate.budget import budget_of
from adlcert.certificate.evidence import Evidence
from adlcert.certificate.mistakes import plain_error
from adlcert.errors import refuse
from adlcert.methods.decoded.method import DecodedMethod
from adlcert.methods.estimator.method import EstimatorMethod
from adlcert.methods.structure import flops_per_example
from adlcert.report.checkup import Checkup
from adlcert.report.claims import Measured

MOST_FLOPS_FOR_DISPLAY = 1e12  # past this, the original's training error is measured on part of the sample


@taking(CertifyRequest)
def certify(request: CertifyRequest) -> Certificate:
    """Prove an upper bound on the true error of a network of this architecture, from its training data alone.

    By default the claim is about the network that the certificate's message decodes to, which `export` returns.
    """
    method, read, error, found = _prepare(request)
    refuse(found)
    return certificate_by(method, read, request, error)


@taking(CertifyRequest)
def check(request: CertifyRequest) -> Checkup:
    """Read everything as `certify` would, without searching. The result lists every obstacle, and is false if any."""
    method, (evidence, _, options, _), error, found = _prepare(request)
    described, seconds = method.forecast(evidence, budget_of(request.delta, evidence.terms), timed=not found)
    shapes = {name: tuple(tensor.shape) for name, tensor in evidence.reference.items()}
    return Checkup(
        setting=setting_of(evidence.sample),
        shapes={name: tuple(shape) for name, shape in (options.layout or {}).items()},
        described={name: shape for name, shape in shapes.items() if name in described},
        kept={name: shape for name, shape in shapes.items() if name not in described},
        reference=evidence.terms.reference,
        error=error,
        seconds=seconds,
        assumptions=assumptions(evidence, method.proof, options),
        obstacles=found,
    )


def _prepare(request: CertifyRequest) -> tuple[DecodedMethod | EstimatorMethod, Read, Measured | None, list[str]]:
    moving = request.moving or ("head" if request.pretrained else "all")
    methods: dict[str, DecodedMethod | EstimatorMethod] = {
        "code": DecodedMethod(request.effort, moving, imitates=request.unlabeled is not None),
        "estimator": EstimatorMethod(request.effort),
    }
    method = methods[request.method]
    read = read_for_author(request, request.word(), method.proof)
    read = as_author(read, request.seed)
    found, error = obstacles(method, read), _original_error(read.evidence)
    if error and not request.allow_chance:
        guess = read.evidence.sample.few(error.examples).guessing_error
        if error.error >= guess - 2 * (guess * (1 - guess) / error.examples) ** 0.5 and error.error > guess / 2:
            found.append(
                f"The trained model is wrong on {error.error:.1%} of this data, and guessing the commonest class on "
                f"{guess:.1%}. Check that the inputs are prepared as in training (--preprocess) and that the labels "
                "are in the model's order (--classes). To go on all the same, pass --allow-chance."
            )
    return method, read, error, found


def _original_error(evidence: Evidence) -> Measured | None:
    weights, sample = evidence.weights, evidence.sample
    if weights is None:
        return None
    if not evidence.terms.pretrained and all(t.equal(evidence.reference[name]) for name, t in weights.items()):
        return None
    network = evidence.architecture.with_weights(weights, evidence.device)
    few = sample.few(max(512, int(MOST_FLOPS_FOR_DISPLAY / flops_per_example(network, sample))))
    return Measured(plain_error(network, few), len(few))
