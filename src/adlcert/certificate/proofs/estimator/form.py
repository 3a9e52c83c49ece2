"""Reading the record of a run as W·u + b, or as V·erf((W·u + b)/√2) + c, where u are the fixed features."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from adlcert.certificate.network import Inputs, Network, on_device, raw_output
from adlcert.certificate.proofs.estimator.symbols import ARITHMETIC, ENDINGS, RESHAPES, FormError, Symbol


class Layer(NamedTuple):
    weight: Tensor  # (outputs, inputs); while it is diagonal, only the diagonal
    bias: Tensor


@dataclass(frozen=True)
class Form:
    """One row of `features` for each example, and one or two layers with erf(z/√2) between them."""

    features: Tensor
    layers: tuple[Layer, ...]

    def first_outputs(self) -> Tensor:
        return torch.addmm(self.layers[0].bias, self.features, self.layers[0].weight.T)

    def outputs(self) -> Tensor:
        first, (weight, bias) = self.first_outputs(), self.layers[-1]
        return torch.addmm(bias, (first / math.sqrt(2)).erf(), weight.T) if self.layers[1:] else first


def trace(symbolic: Network, inputs: Inputs) -> Symbol:
    """The scores as a symbol, without a final softmax or sigmoid, since those keep the prediction."""
    try:
        with torch.no_grad():
            output: Any = raw_output(symbolic.module, on_device(inputs, symbolic.device))
    except (RuntimeError, TypeError) as error:
        raise FormError(f"it uses trained values in a way that cannot be followed ({error})") from None
    if not isinstance(output, Symbol):
        raise FormError("its output does not depend on any tensor that differs from the reference")
    rows = len(next(iter(inputs.values())) if isinstance(inputs, dict) else inputs)
    while output.function is not None and output.operation in RESHAPES:
        output = output.arguments[0]
    ending = output.operation if output.function is not None and output.operation in ENDINGS else None
    if symbolic.probabilities != (ending in ("sigmoid", "_softmax")):
        raise FormError("it is unclear whether its outputs are scores or probabilities")
    if ending is None:
        return output
    single = output.numel() == rows
    if ending == "sigmoid":
        keeps_prediction = single
    else:
        keeps_prediction = not single and output.shape[:-1] == (rows,) and output.arguments[1] in (1, -1)
    if not keeps_prediction:
        raise FormError(f"its final `{ending.strip('_')}` may change the prediction")
    return output.arguments[0]


def read_form(scores: Symbol, values: Mapping[str, Tensor], rows: int) -> Form:
    """Put in values for the trained tensors, all of one floating type, and multiply out. This is differentiable."""
    form = _evaluate(scores, values)
    if not isinstance(form, Form) or len(form.features) != rows:
        raise FormError("it does not give one row of scores for each example")
    return Form(form.features, tuple(Layer(_dense(w), b) for w, b in form.layers))


def _evaluate(symbol: Symbol, values: Mapping[str, Tensor]) -> Form | Tensor:
    """A tensor if the symbol is made from trained tensors alone, and a form once a plain tensor has joined them."""
    if symbol.function is None:
        return values[symbol.operation]
    operation, raw, like = symbol.operation, symbol.arguments, next(iter(values.values()))
    given: list[Any] = [a.to(like) if _is_plain(a) else a for a in raw]
    given = [_evaluate(a, values) if isinstance(a, Symbol) else a for a in given]
    if not any(isinstance(value, Form) for value in given):
        plain = [n for n, a in enumerate(raw) if _is_plain(a) and a.ndim]
        if not plain and operation != "index":
            return given[0].reshape(symbol.shape) if operation in RESHAPES else symbol.function(*given)
        start = 1 if operation == "addmm" else plain[0] if plain else 0
        if start not in plain:
            raise FormError(f"its `{operation}` does not take the features where a linear layer does")
        given[start] = Form(features := given[start].reshape(len(given[start]), -1), (_identity(features[0]),))
    (place, form), *others = [(n, value) for n, value in enumerate(given) if isinstance(value, Form)]
    if others:
        raise FormError(f"its `{operation}` joins two paths that both depend on the input")
    (rows, _), width, shape = form.features.shape, len(form.layers[-1].bias), raw[place].shape
    if operation in RESHAPES:
        return form
    if operation in ("mm", "addmm") and place == len(given) - 2 and shape == (rows, width):
        form = _multiplied(form, given[-1].T)
        return _shifted(form, _for_each_row(given[0], symbol.shape, form)) if operation == "addmm" else form
    if operation == "neg":
        return _scaled(form, like.new_tensor(-1))
    in_order = place == 0 or operation in ("add", "mul")
    if operation in ARITHMETIC and len(given) == 2 and symbol.shape == shape and in_order:
        beside = raw[1 - place]
        if operation == "add" and _is_plain(beside) and beside.shape == shape == (rows, width) and not form.layers[1:]:
            return _with_more_features(form, given[1 - place])
        other = _for_each_row(given[1 - place], shape, form)
        if operation in ("mul", "div"):
            return _scaled(form, other if operation == "mul" else 1 / other)
        return _shifted(form, other if operation == "add" else -other)
    if operation == "erf" and len(form.layers) == 1:
        hidden = _scaled(form, like.new_tensor(math.sqrt(2))).layers[0]
        return Form(form.features, (hidden, _identity(hidden.bias)))
    if operation == "index" and place == 0 and shape[len(raw[1]) :] == (width,) and symbol.ndim == 2:
        # A language model scores every token, and then picks one for each example.
        picks = raw[1]
        if all(type(pick) is Tensor and pick.dtype == torch.int64 for pick in picks):
            every = form.features.reshape(*shape[:-1], -1)
            return replace(form, features=every[tuple(pick.to(every.device) for pick in picks)])
    raise FormError("it has a second erf layer" if operation == "erf" else f"its `{operation}` is not a linear layer")


def _for_each_row(value: Any, shape: torch.Size, form: Form) -> Tensor:
    """What broadcasting against `shape` applies to one example, which must be the same for all."""
    constant, rows = torch.as_tensor(value, dtype=form.features.dtype, device=form.features.device), len(form.features)
    if rows > 1 and (shape[0] != rows or (constant.ndim == len(shape) and len(constant) > 1)):
        raise FormError("it combines trained values with a tensor that differs from one example to the next")
    return constant.expand(shape).reshape(rows, -1)[0]


def _is_plain(value: Any) -> bool:
    return isinstance(value, Tensor) and not isinstance(value, Symbol)


def _with_more_features(form: Form, added: Tensor) -> Form:
    """Scores from a frozen path are further features, whose weights are the identity."""
    (weight, bias), features = form.layers[0], torch.cat([form.features, added], dim=1)
    return Form(features, (Layer(torch.cat([_dense(weight), torch.ones_like(bias).diag()], dim=1), bias),))


def _dense(weight: Tensor) -> Tensor:
    return weight.diag() if weight.ndim == 1 else weight


def _identity(like: Tensor) -> Layer:
    return Layer(torch.ones_like(like), torch.zeros_like(like))


def _scaled(form: Form, factor: Tensor) -> Form:
    weight, bias = form.layers[-1]
    return _ending_in(form, weight * (factor if weight.ndim == 1 else factor.reshape(-1, 1)), bias * factor)


def _shifted(form: Form, shift: Tensor) -> Form:
    return _ending_in(form, form.layers[-1].weight, form.layers[-1].bias + shift)


def _multiplied(form: Form, matrix: Tensor) -> Form:
    weight, bias = form.layers[-1]
    return _ending_in(form, matrix * weight if weight.ndim == 1 else matrix @ weight, matrix @ bias)


def _ending_in(form: Form, weight: Tensor, bias: Tensor) -> Form:
    return Form(form.features, (*form.layers[:-1], Layer(weight, bias)))
