"""A float64 copy of the network, and what one step does to it."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from adlcert.certificate.generator import Stream, uniform
from adlcert.certificate.network import Inputs
from adlcert.certificate.processes import Processes
from adlcert.certificate.proofs.replay.batches import parts
from adlcert.certificate.proofs.replay.job import Job
from adlcert.certificate.proofs.replay.layers import Masks, learning_norms, round_statistics
from adlcert.certificate.proofs.replay.loss import Loss
from adlcert.certificate.proofs.replay.optimiser import Optimiser
from adlcert.certificate.proofs.replay.precision import in_float64
from adlcert.certificate.proofs.replay.settings import Settings
from adlcert.certificate.state import State, owner, plain, tensors

NUDGE = 2.0**-10  # keeps a ReLU after a zero bias off its kink, where rounding would decide the gradient
STATISTICS_EXAMPLES = 2048
CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
MATRIX_LAYERS = (nn.Linear, *CONVOLUTIONS, nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention)


class Run:
    def __init__(self, settings: Settings, job: Job, device: torch.device | str = "cpu") -> None:
        # Once it has freed so large a block, glibc keeps freed memory, and steps stop paying for page faults.
        torch.empty(31 * 2**20, dtype=torch.uint8)
        seen, pretrained = job.seen, job.pretrained
        self.settings, self.seen, self._loss = settings, seen, Loss(job.goal, seen, settings.smoothing)
        self._network = job.architecture.with_weights(job.start, device)
        module = self._network.module
        self.tensors = tensors(module)
        self.weights: dict[str, nn.Parameter] = {}
        for index, (name, tensor) in enumerate(self.tensors.items()):
            if tensor.is_floating_point():
                tensor.data = tensor.data.double()
            if isinstance(tensor, nn.Parameter) and tensor.requires_grad:
                self.weights[name] = tensor
                # A drawn bias can leave one of a convolution's few channels dead from the start.
                drawn = not pretrained and isinstance(owner(module, name)[0], CONVOLUTIONS)
                if tensor.ndim == 1 and (drawn or not tensor.any()):
                    tensor.data.copy_(torch.from_numpy(NUDGE * (1 + uniform(Stream.NUDGE, index, len(tensor)))))
        hidden = [settings.optimiser == "muon" and _is_hidden(module, name, len(seen.classes)) for name in self.weights]
        self.optimiser = Optimiser(settings, list(self.weights.values()), hidden)
        self._masks, self._norms = Masks(module), learning_norms(module, pretrained)
        for layer in self._norms:
            layer.training, layer.momentum = True, None

    def step(self, step: int, processes: Processes) -> None:
        self.differentiate(step, processes)
        self.optimiser.step(step)

    def differentiate(self, step: int, processes: Processes) -> None:
        for part in parts(self.settings, self.seen, step, processes):
            self.add_gradient(*part, processes.count / self.settings.batch)
        for gradient in self.optimiser.gradients:
            processes.average(gradient)

    def add_gradient(self, number: int, inputs: Inputs, rows: Tensor, scale: float) -> None:
        self._masks.begin(number if self.settings.dropout else None)
        with torch.enable_grad():
            (self._loss(self._scores(inputs), rows) * scale).backward()

    def finish(self) -> State:
        """BatchNorm's statistics are measured once, on the final weights, without augmentation or dropout."""
        self._masks.begin(None)
        for layer in self._norms:
            layer.reset_running_stats()
        plainly = replace(self.settings, move="none", mirror=False)
        steps = max(1, min(STATISTICS_EXAMPLES, len(self.seen)) // plainly.batch) if self._norms else 0
        with torch.no_grad():
            for step in range(steps):
                for _, inputs, _ in parts(plainly, self.seen, step, Processes()):
                    self._scores(inputs)
            for layer in self._norms:
                round_statistics(layer)
        return {name: plain(tensor) for name, tensor in self.tensors.items()}

    def memory(self) -> list[Tensor]:
        """All that one step leaves to the next."""
        return [*(weight.data for weight in self.weights.values()), *self.optimiser.means, *self.optimiser.squares]

    def _scores(self, inputs: Inputs) -> Tensor:
        with in_float64():
            return self._network.scores(inputs)


def _is_hidden(module: nn.Module, name: str, classes: int) -> bool:
    """A matrix between two layers of features: no embedding, and not of the output layer's height."""
    layer, weight = owner(module, name)[0], module.get_parameter(name)
    is_matrix = isinstance(layer, MATRIX_LAYERS) and weight.ndim > 1 and weight[0].numel() > 1
    return is_matrix and len(weight) not in (1, classes)
