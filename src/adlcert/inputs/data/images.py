"""A folder of images with one subfolder for each class. No image is kept in memory."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from adlcert.errors import InputError, listed
from adlcert.inputs.data.examples import ONLY, Array, DataRequest, Examples, Fields
from adlcert.inputs.files import parsing

_SUFFIXES = {".jpg", ".jpeg", ".png", ".ppm", ".pgm", ".bmp", ".gif", ".tif", ".tiff", ".webp"}
_FORMATS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP")  # not all that Pillow knows: EPS starts a program
_PARTS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def read(root: Any, request: DataRequest) -> Examples | None:
    if not isinstance(root, Path) or not root.is_dir():
        return None
    if not request.labelled:
        return _from_files(_images_under(root), root, request.size)
    folders = sorted(entry.name for entry in root.iterdir() if entry.is_dir() and _is_visible(entry.name))
    if not folders:
        raise InputError(f"{root} has no subfolders. Put the images of each class in a subfolder named after it.")
    if {name.lower() for name in folders} <= _PARTS:
        raise InputError(f"{root} holds {listed(folders)}, which are not classes. Name one of those folders.")
    groups = [_images_under(root / name) for name in folders]
    labels = np.repeat(folders, [len(group) for group in groups])
    return _from_files([path for group in groups for path in group], root, request.size, labels, tuple(folders))


def _from_files(
    paths: list[Path],
    root: Path,
    size: tuple[int, int] | None,
    labels: Array | None = None,
    folders: tuple[str, ...] | None = None,
) -> Examples:
    if not paths:
        raise InputError(f"{root} holds no images ({', '.join(sorted(_SUFFIXES))}).")

    def in_mode(mode: str, word: str) -> Examples:
        def fetch(positions: Array) -> Fields:
            chosen = [paths[position] for position in positions]
            images = [_pixels(path, mode, size) for path in chosen]
            for path, image in zip(chosen, images, strict=True):
                if image.shape != images[0].shape:
                    raise InputError(
                        f"{path} is {image.shape[2]}×{image.shape[1]}, but {chosen[0]} is "
                        f"{images[0].shape[2]}×{images[0].shape[1]}. Resize the images with --preprocess."
                    )
            return {ONLY: np.stack(images)}

        decision = f"Every image is converted to {word}" + (f" and resized to {size[0]}×{size[1]}." if size else ".")
        return Examples(len(paths), fetch, labels, (decision,), folders=folders, files=files, slow=True)

    files = tuple(path.relative_to(root).as_posix() for path in paths)
    return replace(in_mode("RGB", "RGB"), in_grey=in_mode("L", "grey"))


def pixels_of(image: Image.Image, mode: str, size: tuple[int, int] | None) -> Array:
    """Bytes of shape (channels, height, width)."""
    converted = (image.convert("RGBA") if image.mode == "P" else image).convert(mode)  # a palette may have transparency
    if size:
        converted = converted.resize(size, Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(converted)).transpose(2, 0, 1)


def _pixels(path: Path, mode: str, size: tuple[int, int] | None) -> Array:
    with parsing(path, "an image"), Image.open(path, formats=_FORMATS) as image:
        if image.mode.startswith(("I", "F")):
            raise InputError(f"{path} has more than 8 bits a pixel, which would be clipped. Save the data as arrays.")
        return pixels_of(image, mode, size)


def _images_under(root: Path) -> list[Path]:
    found = []
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = filter(_is_visible, subfolders)
        found += [Path(folder, name) for name in filter(_is_visible, names)]
    return sorted(path for path in found if path.suffix.lower() in _SUFFIXES)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
