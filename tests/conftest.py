import os

import torch
from hypothesis import settings

os.environ["COLUMNS"] = "200"  # printed results wrap alike in every terminal
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the networks are tiny, and threads that wait on each other only slow them
