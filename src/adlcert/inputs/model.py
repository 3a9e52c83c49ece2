"""The user's model and its weights, whatever their forms."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from adlcert.certificate.network import Network
from adlcert.certificate.origin import Origin
from adlcert.certificate.state import State
from adlcert.errors import InputError, listed
from adlcert.inputs.checkpoints.matching import materialise, read_checkpoint
from adlcert.inputs.code import random_states_kept
from adlcert.inputs.hub.checkpoints import HubModel, loaded_classifier
from adlcert.inputs.hub.classifiers import HubClassifier
from adlcert.inputs.hub.loading import load_published
from adlcert.inputs.hub.settings import PREFIX, read_settings
from adlcert.inputs.models.architecture import Model, lazy_tensors, own_state, read_architecture, read_keywords


def read_model(
    model: Any, arguments: dict[str, Any] | str | None = None, *, has_reference: bool = False, format: int = 2
) -> Model:
    """`model` is `hf:NAME`, or anything that `read_architecture` takes.

    A transformers classifier with no reference stands for the published model that it was loaded from, and only its
    tensors are used. With a reference it is a module like any other.
    """
    if not has_reference and (loaded := loaded_classifier(model)) is not None:
        if Path(name := loaded.name_or_path).is_dir():
            raise InputError(
                f"The model was loaded from the folder {name}, which may hold weights that saw the sample. "
                f'Name the published model that you started from: ("{PREFIX}NAME", data, weights=model).'
            )
        keywords = {"num_labels": loaded.config.num_labels} | read_keywords(arguments)
        return replace(read_model(PREFIX + name, keywords), fine_tuned=model)
    if isinstance(model, str) and model.startswith(PREFIX):
        settings = read_settings(read_keywords(arguments))
        with random_states_kept(seed=0):
            loaded = load_published(model.removeprefix(PREFIX), settings)
        architecture = replace(read_architecture(loaded), built=True)
    else:
        architecture = read_architecture(model, arguments, format)
    if isinstance(architecture.module, HubClassifier):
        published = HubModel(architecture.module)
        return replace(architecture, published=published, origin=Origin(published=published.name))
    return architecture


def read_weights(architecture: Model, source: Any = None) -> State | None:
    """The user's trained weights: those of `source`, or else of the model that they passed. None if that was code.

    A tensor that a checkpoint need not hold, and does not, keeps the module's value. Call `read_task` first.
    """
    source = architecture.fine_tuned if source is None else source
    if source is None:
        return None if architecture.built else own_state(architecture.module)
    return own_state(architecture.module) | read_saved_tensors(architecture, source)


def read_saved_tensors(architecture: Model, source: Any) -> State:
    """Only the tensors that a checkpoint holds, under the module's names."""
    if architecture.published:
        return architecture.published.read_checkpoint(source)
    return read_checkpoint(source, architecture.module)


def read_network(architecture: Model, shapes_from: Any = None) -> Network:
    """The network without data, for its tensors alone: nothing is run, so `probabilities` is not looked for.

    Lazy layers take their shapes from the checkpoint `shapes_from`.
    """
    if shapes_from is not None:
        materialise(architecture.module, shapes_from)
    if lazy := lazy_tensors(architecture.module):
        raise InputError(
            f"The lazy tensors {listed(lazy)} have no shape without data. "
            "Run one batch through the model in the function that builds it."
        )
    return Network(architecture.module)
