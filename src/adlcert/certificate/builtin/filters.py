"""Layers that hold no weights: each is a textbook formula of a few small integers."""

import math
from functools import cache

import torch
from torch import Tensor, nn


class Morlet(nn.Module):
    """One step of a scattering transform (Mallat, 2012): each channel's local mean, and its wavelets' moduli."""

    def __init__(self, angles: int, radius: int, stride: int, wavelength: int, width: int, slant: int, gain: int):
        """The wavelength and the width are in half pixels. The slant and the local mean's gain are in quarters."""
        super().__init__()
        self.angles, self.radius, self.stride = angles, radius, stride
        self.shape = wavelength / 2, width / 2, slant / 4, gain / 4

    def forward(self, x: Tensor) -> Tensor:
        bank = _bank(self.angles, self.radius, *self.shape).to(x.device)
        filtered = nn.functional.conv2d(x.flatten(0, 1)[:, None], bank, None, self.stride, self.radius)
        mean, real, imaginary = filtered.split([1, self.angles, self.angles], 1)
        moduli = real.square().addcmul_(imaginary, imaginary).sqrt_()
        return torch.cat([mean, moduli], 1).view(len(x), -1, *filtered.shape[2:])


@cache
def _bank(angles: int, radius: int, wavelength: float, width: float, slant: float, gain: float) -> Tensor:
    x = torch.arange(-radius, radius + 1, dtype=torch.float64)
    y, angle = x[:, None], torch.arange(angles, dtype=torch.float64).view(-1, 1, 1) * math.pi / angles
    along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()

    def window(squared_distance: Tensor) -> Tensor:
        bell = (-squared_distance / (2 * width**2)).exp()
        return bell / bell.sum((-2, -1), keepdim=True)

    envelope = window(along**2 + (slant * across) ** 2)
    waves = envelope * (2j * math.pi * along / wavelength).exp()
    waves -= envelope * waves.sum((1, 2), keepdim=True)
    return torch.cat([gain * window(x**2 + y**2)[None], waves.real, waves.imag])[:, None].float()


class Root(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.abs().sqrt().copysign(x)


class RMS(nn.Module):
    """At each place, divides the channels by their root mean square, with 2 to the −`digits` added to the mean."""

    def __init__(self, digits: int):
        super().__init__()
        self.digits = digits

    def forward(self, x: Tensor) -> Tensor:
        return x * (x.square().mean(1, keepdim=True) + 2.0**-self.digits).rsqrt()
