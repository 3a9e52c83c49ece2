"""What the rest of adlcert may ask of a published model, such as one from the Hugging Face hub."""

from typing import Any, Protocol

from adlcert.certificate.state import State
from adlcert.inputs.data.examples import DataRequest, Examples


class Published(Protocol):
    """A model that comes with its own weights and its own preprocessing."""

    name: str  # on the hub, or the path of a folder
    description: str  # for the auditor; it holds no path
    arguments: dict[str, Any]  # with the name, they build this model again; `revision` is a commit, unless a folder
    outputs_stated: bool  # by the user; otherwise the number of outputs is the published one
    takes_preprocess: bool  # the user's preprocessing may replace its own

    def read_data(self, data: Any, request: DataRequest) -> Examples:
        """The data after the model's own preprocessing, ready for `forward`."""

    def read_checkpoint(self, source: Any) -> State:
        """Fine-tuned weights, under the names of `Model.module`."""
