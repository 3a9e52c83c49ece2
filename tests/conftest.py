import gc
import os
import pickle
from hashlib import sha256
from itertools import islice

import pytest
import torch
from hypothesis import settings

from adlcert.certificate.guards import data
from adlcert.certificate.guards.summary import summary_of
from adlcert.methods.decoded import beam, hyperparameters
from adlcert.methods.replay.effort import ALLOWANCES

os.environ["COLUMNS"] = "200"  # printed results wrap alike in every terminal
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the networks are tiny, and threads that wait on each other only slow them


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all that the libraries hold
    gc.set_threshold(20_000)


def once_for_equal_data(guard):
    found = {}

    def remembered(sample, *options):
        read = summary_of(sample), sample.identities, sample.labels.numpy(), sample.classes, sample.features, options
        if (key := sha256(pickle.dumps(read)).digest()) not in found:
            found[key] = list(islice(guard(sample, *options), 1))
        yield from found[key]

    return remembered


@pytest.fixture(scope="session", autouse=True)
def slow_guards_run_once():
    """Hundreds of tests share a few samples, and these two guards read nothing but the sample."""
    with pytest.MonkeyPatch.context() as patch:
        for name in "near_copies", "ordering_column":
            patch.setattr(data, name, once_for_equal_data(getattr(data, name)))
        yield


@pytest.fixture
def brief(request):
    """Short searches and no trials of other recipes, unless the test is marked `full_effort`."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("full_effort"):
            patch.setattr(hyperparameters, "RATE_SCALES", (1,))
            for effort, allowance in ALLOWANCES.items():
                patch.setitem(hyperparameters.STEPS, effort, 1000)
                patch.setitem(beam.BEAMS, effort, beam.BEAMS["quick"])
                patch.setitem(ALLOWANCES, effort, allowance._replace(with_trials=0))
        yield
