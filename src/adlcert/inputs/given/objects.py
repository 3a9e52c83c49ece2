"""Anything with `predict`, such as a scikit-learn pipeline, boosted trees, or the client of a service."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from adlcert.certificate.given import Form
from adlcert.errors import InputError
from adlcert.inputs.code import users_code
from adlcert.inputs.data.examples import Array
from adlcert.inputs.given.outputs import as_output
from adlcert.inputs.given.rows import Rows, Wanted

Run = Callable[[Array], Array]  # from positions to a row of output each


class Opened(NamedTuple):
    """A model before it has met its data."""

    form: Form
    wanted: Wanted
    bind: Callable[[Rows], tuple[Run, Run | None]]  # its answers, and its scores if those are separate
    classes: tuple[str, ...] = ()
    digest: str | None = None


def open_object(model: Any) -> Opened:
    columns, width, classes = (_attribute(model, name) for name in ("feature_names_in_", "n_features_in_", "classes_"))
    scoring = next(filter(None, (_attribute(model, name) for name in ("predict_proba", "decision_function"))), None)

    def bind(rows: Rows) -> tuple[Run, Run | None]:
        def run(method: Callable[[Any], Any], form: Callable[[Any], Any]) -> Run:
            def outputs(positions: Array) -> Array:
                with users_code(f"The model's `{getattr(method, '__name__', 'predict')}`"):
                    return as_output(method(form(rows.take(positions))), len(positions))

            return outputs

        few, failures = np.arange(min(3, len(rows.sample))), []
        for form in _forms(rows.take(few), by_place=columns is None and width is not None):
            try:
                run(model.predict, form)(few)
            except InputError as error:
                failures.append(error)
            else:
                return run(model.predict, form), scoring and run(scoring, form)
        raise failures[0]

    per_output = isinstance(classes, list) and np.ndim(classes[0]) > 0  # as a multi-label forest lists them
    names = () if classes is None or per_output else tuple(map(str, classes))
    return Opened("object", Wanted(None if columns is None else list(columns), width), bind, names)


def _forms(inputs: Any, by_place: bool) -> Iterator[Callable[[Any], Any]]:
    """A table as it is, as its one column, or as an array."""
    if not hasattr(inputs, "iloc"):
        yield lambda same: same
        yield lambda images: images.reshape(len(images), -1)
        return
    if not by_place:
        yield lambda table: table
    if inputs.shape[1] == 1 and not by_place:
        yield lambda table: table.iloc[:, 0]
    yield lambda table: table.to_numpy(copy=True)


def _attribute(model: Any, name: str) -> Any:
    try:
        return getattr(model, name, None)
    except Exception:  # some properties raise their library's own errors
        return None
