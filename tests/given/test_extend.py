"""`extend`, around every proof."""

import json

import numpy as np
import pytest
from safetensors.torch import save_file
from scipy.stats import beta, binom, norm
from sklearn.linear_model import LinearRegression, LogisticRegression

import adlcert
from adlcert.certificate.proofs.disagreement import DisagreementProof
from tests.common import blobs, trained_mlp
from tests.given.common import boosted, customers, pipeline
from tests.given.test_holdout import Answering
from tests.golden.cases import CASES, DIGITS, ROWS
from tests.metrics.common import edited, prices, quickly, visits

pytestmark = pytest.mark.usefixtures("brief")
TABLE, FRESH = customers(seed=1), customers(1500, seed=2).iloc[:, :-1]


def upper(wrong, count, delta):
    return beta.isf(delta, wrong + 1, count - wrong)


@pytest.fixture(scope="module")
def trained():
    return quickly(TABLE, epochs=3, rate=0.01)


def test_the_bound_is_the_sum_of_two_halves(trained, tmp_path):
    made = adlcert.extend(trained, data=TABLE, unlabeled=FRESH, other=pipeline())
    apart = (trained.model.predict(FRESH) != pipeline().predict(FRESH)).sum()
    assert apart <= made.unlabeled["disagreements"] <= apart + 5
    halves = upper(trained.mistakes, 400, 0.025 / 2**made.bits) + upper(made.unlabeled["disagreements"], 1500, 0.025)
    assert (made.covers, made.bits) == ("original", trained.bits)
    assert 0 <= made.bound - halves < 2e-6
    assert np.array_equal(adlcert.predict(made, FRESH), pipeline().predict(FRESH))
    given = {"data": TABLE, "unlabeled": FRESH, "other": pipeline}
    assert adlcert.verify(made, **given).verified
    for wrong in {"other": pipeline(21)}, {"unlabeled": FRESH[1:]}:
        with pytest.raises(adlcert.ClaimRejected):
            adlcert.verify(made, **given | wrong)
    for key in "disagreements", "inner":
        forged = {"disagreements": int(apart) - 1, "inner": made.claim.proof.inner.model_dump() | {"weights": "0" * 64}}
        with pytest.raises(adlcert.ClaimRejected):
            adlcert.verify(
                edited(made, tmp_path, lambda file, k=key, f=forged: file["proof"].update({k: f[k]})), **given
            )
    again = adlcert.extend(made, data=TABLE, unlabeled=FRESH, other=boosted())
    assert again.bound == adlcert.extend(trained, data=TABLE, unlabeled=FRESH, other=boosted()).bound < 0.6


def test_refusals(trained, tmp_path):
    with pytest.raises(adlcert.InputError, match="also in the training data"):
        adlcert.extend(trained, data=TABLE, unlabeled=TABLE, other=pipeline())
    with pytest.raises(adlcert.InputError, match="data is not the certificate's"):
        adlcert.extend(trained, data=TABLE[1:], unlabeled=FRESH, other=pipeline())
    with pytest.raises(adlcert.ClaimRejected):
        adlcert.extend(
            edited(trained, tmp_path, lambda f: f.update(bound=0.01)), data=TABLE, unlabeled=FRESH, other=pipeline()
        )
    with pytest.raises(adlcert.InputError, match="none of them is certified"):
        adlcert.extend(quickly(TABLE, metrics="recall"), data=TABLE, unlabeled=FRESH, other=pipeline())
    with pytest.raises(adlcert.InputError, match="over groups"):
        adlcert.extend(
            quickly(visits(40, 3), group="patient_id"), data=visits(40, 3), unlabeled=FRESH, other=pipeline()
        )


def test_a_mean_error_carries_over():
    table, fresh = prices(), prices(4000, 1)
    line = LinearRegression().fit(table.iloc[:, :3], table.price + 10_000)
    first = quickly(table, metrics="beyond-9000,rmse,mae", cap=60_000, epochs=12)
    made = adlcert.extend(first, data=table, unlabeled=prices(seed=2).iloc[:, :3], other=line)
    errors = np.abs(line.predict(fresh.iloc[:, :3]) - fresh.price)
    assert [each["name"] for each in made.metrics] == ["rmse", "mae"]
    assert errors.mean() < made.metrics[1]["bound"] < 2.5 * errors.mean()
    assert np.sqrt((errors**2).mean()) < made.bound
    assert adlcert.verify(made, table, unlabeled=prices(seed=2).iloc[:, :3], other=line).verified


@pytest.mark.parametrize("name", ["one_bit", "unlabeled", "format2/unchanged"])
def test_certificates_of_certify(name):
    case, other = CASES[name], LogisticRegression(max_iter=300).fit(ROWS[:600], DIGITS[:600])
    given = case.arguments() | {"unlabeled": ROWS[1200:], "other": other}
    if case.preprocess:
        given["unlabeled"] = (16 * ROWS[1200:]).astype(np.uint8).reshape(-1, 8, 8)
    made = adlcert.extend(case.path, **given)
    assert (other.predict(ROWS[1200:]) != DIGITS[1200:]).mean() < made.bound
    assert adlcert.verify(made, **given).verified


def test_the_command_line(run, tmp_path):
    np.save("fresh.npy", blobs(900, seed=3)[0])
    save_file(trained_mlp().state_dict(), "other.safetensors")
    assert run("train --data train.npz --effort quick --out c.json")[0] == 0
    given = "--data train.npz --unlabeled fresh.npy --other nets.py:mlp"
    status, out, err = run(
        f"extend c.json {given} --other-weights other.safetensors --out o.json --json --report r.html"
    )
    assert (status, json.loads(out)["bound"] < 0.35) == (0, True), err
    assert "--other-weights other.safetensors" in (tmp_path / "r.html").read_text()
    statuses = [
        run(f"verify o.json {given} {more}")[0]
        for more in ("--other-weights other.safetensors", "--weights other.safetensors", "")
    ]
    assert statuses == [0, 0, 1]


def test_it_is_calibrated_and_would_not_be_without_the_disagreement(monkeypatch):
    """The other model errs wherever the first does, and where they disagree, so the triangle inequality is tight."""

    def failures(delta):
        failed = 0
        for seed in range(30):
            x, fresh = np.random.default_rng(seed).normal(size=(2, 300, 1))
            labels, first, other = (
                (x[:, 0] > 0).astype(int),
                *(Answering(lambda x, t=t: 1 * (x[:, 0] > t)) for t in (0.4, 0.9)),
            )
            held = adlcert.holdout(first, (x, labels), delta=delta, repeats=True)
            failed += adlcert.extend(held, first, (x, labels), unlabeled=fresh, other=other).bound < norm.cdf(0.9) - 0.5
        return failed

    assert failures(0.5) <= binom.ppf(0.9, 30, 0.5)
    monkeypatch.setattr(DisagreementProof, "bound", lambda proof, *given: proof.inner.bound(*given))
    assert failures(0.5) > binom.ppf(0.9, 30, 0.5)
