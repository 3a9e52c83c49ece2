"""A hub classifier, as the `Published` that the rest of adlcert sees."""

from typing import Any

from adlcert.certificate.state import State
from adlcert.inputs.data.examples import DataRequest, Examples
from adlcert.inputs.hub.checkpoints import read_fine_tuned
from adlcert.inputs.hub.classifiers import HubClassifier, ImageClassifier


class HubModel:
    def __init__(self, module: HubClassifier) -> None:
        self._module, publication = module, module.publication
        self.name, self.description = publication.name, publication.description
        self.arguments, self.outputs_stated = publication.arguments, publication.outputs_stated
        self.takes_preprocess = isinstance(module, ImageClassifier)

    def read_data(self, data: Any, request: DataRequest) -> Examples:
        return self._module.preparation.read(data, request)

    def read_checkpoint(self, source: Any) -> State:
        return read_fine_tuned(source, self._module)
