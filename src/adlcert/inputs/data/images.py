"""A folder of images with one subfolder for each class. No image is kept in memory."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from adlcert.errors import InputError, listed
from adlcert.inputs.data.examples import ONLY, Array, DataRequest, Examples, Fields
from adlcert.inputs.files import parsing

_SUFFIXES = {".jpg", ".jpeg", ".png", ".ppm", ".pgm", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
_FORMATS = ("PPM", "PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000")  # not all: EPS starts a program
_PARTS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def read(root: Any, request: DataRequest) -> Examples | None:
    if not isinstance(root, Path) or not (root.is_dir() or _is_image(root, request)):
        return None
    if not root.is_dir() and request.labelled:
        raise InputError(f"{root} is one image, with no label. Name a folder that has a subfolder for each class.")
    root, found = (root, _files_under(root)) if root.is_dir() else (root.parent, [root])
    paths = [path for path in found if _is_image(path, request) and not (request.labelled and path.parent == root)]
    files, size, labels, folders = tuple(path.relative_to(root).as_posix() for path in paths), request.size, None, None
    if request.labelled:
        folders = tuple(sorted(entry.name for entry in root.iterdir() if entry.is_dir() and _is_visible(entry.name)))
        if not folders:
            raise InputError(f"{root} has no subfolders. Put the images of each class in a subfolder named after it.")
        if {name.lower() for name in folders} <= _PARTS:
            raise InputError(f"{root} holds {listed(folders)}, which are not classes. Name one of those folders.")
        labels = np.array([name.partition("/")[0] for name in files])
    if not paths:
        raise InputError(f"{root} holds no images ({', '.join(_FORMATS)}).")
    others = sorted(path.name for path in set(found) - set(paths))
    unread = [f"Files left out, as no image of a class: {len(others):,} ({listed(others, 3)})."] if others else []
    how = "Every image is" + " turned upright, laid on white if it is transparent," * (request.format > 1)

    def in_mode(mode: str, word: str) -> Examples:
        def fetch(positions: Array) -> Fields:
            chosen = [paths[position] for position in positions]
            images = [_pixels(path, mode, request) for path in chosen]
            for path, image in zip(chosen, images, strict=True):
                if image.shape != images[0].shape:
                    raise InputError(
                        f"{path} is {image.shape[2]}×{image.shape[1]}, but {chosen[0]} is "
                        f"{images[0].shape[2]}×{images[0].shape[1]}. Resize the images with --preprocess."
                    )
            return {ONLY: np.stack(images)}

        decision = f"{how} converted to {word}" + (f" and resized to {size[0]}×{size[1]}." if size else ".")
        return Examples(len(paths), fetch, labels, (decision, *unread), folders=folders, files=files, slow=True)

    return replace(in_mode("RGB", "RGB"), in_grey=in_mode("L", "grey"))


def as_shown(image: Image.Image, format: int = 2) -> Image.Image:
    """As a viewer shows it: upright, and on white, or on black where white would hide the whole of a drawing."""
    if image.mode.startswith(("I", "F")) and format > 1:
        name = getattr(image, "filename", "") or "An image"
        raise InputError(f"{name} has more than 8 bits a pixel, which would be clipped. Give the data as arrays.")
    if format == 1 or not (image := ImageOps.exif_transpose(image)).has_transparency_data:
        return image
    grounds = (Image.new("RGBA", image.size, colour) for colour in ("white", "black"))
    white, black = (Image.alpha_composite(ground, image.convert("RGBA")) for ground in grounds)
    return (white if np.asarray(white).min() < 255 else black).convert("L" if image.mode[0] in "1L" else "RGB")


def pixels_of(image: Image.Image, mode: str, size: tuple[int, int] | None, format: int = 2) -> Array:
    """Bytes of shape (channels, height, width)."""
    image = as_shown(image, format)
    converted = (image.convert("RGBA") if image.mode == "P" else image).convert(mode)  # a palette may have transparency
    if size:
        converted = converted.resize(size, Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(converted)).transpose(2, 0, 1)


def _pixels(path: Path, mode: str, request: DataRequest) -> Array:
    with parsing(path, "an image"), Image.open(path, formats=_FORMATS) as image:
        return pixels_of(image, mode, request.size, request.format)


def _is_image(path: Path, request: DataRequest) -> bool:
    if path.suffix.lower() not in _SUFFIXES and request.format > 1:
        with suppress(OSError, ValueError), Image.open(path, formats=_FORMATS[1:]):  # a text may start as PPM does
            return True
    return path.suffix.lower() in _SUFFIXES


def _files_under(root: Path) -> list[Path]:
    found = []
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = filter(_is_visible, subfolders)
        found += [Path(folder, name) for name in filter(_is_visible, names)]
    return sorted(found)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
