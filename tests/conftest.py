import gc
import os

import pytest
import torch
from hypothesis import settings

from adlcert.methods.decoded import hyperparameters
from adlcert.methods.replay.effort import ALLOWANCES

os.environ["COLUMNS"] = "200"  # printed results wrap alike in every terminal
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the networks are tiny, and threads that wait on each other only slow them


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all that the libraries hold
    gc.set_threshold(20_000)


@pytest.fixture
def brief(request):
    """Short searches and no trials of other recipes, unless the test is marked `full_effort`."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("full_effort"):
            patch.setattr(hyperparameters, "RATE_SCALES", (1,))
            for effort, allowance in ALLOWANCES.items():
                patch.setitem(hyperparameters.STEPS, effort, 1500)
                patch.setitem(ALLOWANCES, effort, allowance._replace(with_trials=0))
        yield
