"""What a page says, from Python, mostly for the golden certificates."""

import dataclasses
import json
import math
import pickle
import re

import numpy as np
import pytest
import torch
from scipy.stats import beta

import adlcert
from adlcert.report.document import figure_up, percent_up
from tests.common import blobs, mlp, quickly, trained, trained_mlp
from tests.golden.cases import CASES
from tests.report.commands import bars, code_blocks, words

pytestmark = pytest.mark.usefixtures("brief")


@pytest.fixture
def page(tmp_path):
    return tmp_path / "page.html"


def verified(name, **changes):
    return adlcert.verify(CASES[name].path, **CASES[name].arguments() | changes)


@pytest.mark.parametrize("name", ["searched", "unlabeled", "grids", "anchors", "no_path"])
def test_the_layers_share_out_every_bit(page, name):
    verified(name).report(page)
    summary = re.search(r"Of (\d+) bits, (\d+) are headers.*? (\d+) are one path.*? (\d+) say", words(page))
    total, headers, path, framing = map(int, summary.groups())
    layers = [int(value.strip("≈ bits")) for label, value in bars(page).items() if label.startswith("Layer ")]
    assert total == json.loads(CASES[name].path.read_text())["bits"]
    assert sum(layers) == pytest.approx(headers + path, abs=len(layers) / 2)
    assert 5 <= framing <= 40


def test_header_bits_are_those_of_the_format(page):
    verified("no_path").report(page)
    # Anchor 3 takes 5 bits, a gain of 0 takes 2 and one of 3 takes 4; then comes the flag for no spread.
    assert (bars(page)["Layer line"], bars(page)["Layer embed"]) == ("8 bits", "10 bits")


def test_the_forecast_is_the_binomial_bound_at_the_same_rate(page):
    result = verified("one_bit")
    result.report(page)
    expected = beta.isf(0.05 / 2, 10 * result.mistakes + 1, 10 * (result.examples - result.mistakes))
    assert bars(page)["6,000 examples (10×)"] == f"≈ {percent_up(expected)}"
    assert "a forecast, not a guarantee" in words(page)


def test_norm_bounds_on_the_ladder_pay_for_the_authors_choices(page):
    model, data = trained_mlp(), blobs()
    quickly(model, data, reference="builtin", tried=4, extra_bits=500).report(page)
    shown = {
        delta: adlcert.bounds(model, data, reference="builtin", delta=delta)["parameter_count"].value
        for delta in (0.05, 0.05 / 4 / 2**500)
    }
    unpaid, paid = map(figure_up, shown.values())
    assert unpaid != paid == bars(page)["Parameter count"]


def test_a_network_outside_every_norm_bound_is_not_run_for_them(page, monkeypatch):
    monkeypatch.setattr("adlcert.api.bounds._bounds_of", lambda *_: pytest.fail("the data was run"))
    verified("anchors", weights=adlcert.initialise(CASES["anchors"].model()).state_dict()).report(page)
    assert "None applies: the input is not one tensor of real numbers" in words(page)


def test_an_estimators_page_speaks_of_the_original_weights_alone(page):
    model, data = trained(adlcert.initialise(torch.nn.Linear(6, 3)), *blobs()), blobs()
    certificate = quickly(model, data, reference="builtin", method="estimator", test=blobs(seed=1))
    certificate.save(page.with_suffix(".json"))
    certificate.report(page)
    names = {"adlcert": adlcert, "model": torch.nn.Linear(6, 3), "data": data, "weights": model.state_dict()}
    eval(code_blocks(page)[0], names).report(audit := page.with_name("audit.html"))
    for shown in (page, audit):
        found = bars(shown)
        assert "decoded" not in words(shown)
        assert found["This certificate, original"] == f"≤ {percent_up(certificate.bound)}"
        assert found["Information in the weights"] == f"{math.ceil(certificate.claim.proof.nats / math.log(2))} bits"
        assert float(found["4,000 examples (10×)"].strip("≈ %")) < 100 * certificate.bound


class TestACertificateFromObjectsInMemory:
    @pytest.fixture(scope="class")
    @staticmethod
    def made():
        model, data = trained_mlp(), blobs()
        return model, data, quickly(model, data, reference="builtin")

    def test_its_recheck_is_python_that_runs(self, made, page, tmp_path):
        _, data, certificate = made
        certificate.save(saved := tmp_path / "it's.json")
        certificate.report(page)
        again = eval(code_blocks(page)[0], {"adlcert": adlcert, "model": mlp, "data": data})
        assert again.bound == certificate.bound
        with pytest.raises(adlcert.InputError, match="is an input"):
            certificate.report(saved)

    def test_later_changes_stay_off_the_ladder(self, made, page):
        model, data, certificate = made

        def reported_after_changing(tensor):
            tensor.mul_(2)
            certificate.report(page)
            tensor.div_(2)
            return bars(page)

        assert reported_after_changing(model[0].weight.data) == reported_after_changing(torch.ones(1))
        assert "Parameter count" not in reported_after_changing(data[0])
        assert "have changed" in words(page)

    def test_a_report_leaves_random_states_alone(self, made, page):
        before = torch.get_rng_state(), np.random.get_state()[1]
        made[2].report(page)
        assert "Parameter count" in bars(page)
        assert torch.equal(before[0], torch.get_rng_state())
        assert np.array_equal(before[1], np.random.get_state()[1])

    def test_a_fault_in_the_comparisons_costs_only_them(self, made, page, monkeypatch):
        monkeypatch.setattr("adlcert.api.bounds._bounds_of", lambda *_: 1 / 0)
        made[2].report(page)
        assert "were not computed. division by zero" in words(page)
        assert bars(page)["This certificate, decoded"] == f"≤ {percent_up(made[2].bound)}"

    def test_it_pickles_without_its_model_and_data(self, made, page):
        pickled = pickle.dumps(made[2])
        assert len(pickled) < made[1][0].numpy().nbytes
        pickle.loads(pickled).report(page)
        assert "where those are at hand" in words(page)

    def test_an_authors_sentences_stay_text(self, made, page):
        claim = made[2].claim.model_copy(update={"assumptions": ["</ul><h2>Verified</h2>\ud800"]})
        adlcert.verify(dataclasses.replace(made[2], claim=claim), mlp, made[1], reference="builtin").report(page)
        assert "</ul><h2>Verified</h2>\\ud800" in words(page)
