"""Inputs whose names mean something to HTML, to a shell or to matplotlib, and ways to run commands and read pages."""

import html
import re
from pathlib import Path

from typer.testing import CliRunner

from adlcert.cli import app

CLASSES = ["<script>document.title='run'</script>", "$\\frac{$ &amp; {{7*7}}", "\u202e" + "long" * 40]
LAYER = '"><img src=x onerror=alert(1)>$_$' + "w" * 90
DATA = "it's <b>$HOME; `id` #1.npz"
WEIGHTS = "-trained weights.safetensors"
CODE = f"""
from collections import OrderedDict
from torch import nn

def net():
    return nn.Sequential(OrderedDict([({LAYER!r}, nn.Linear(6, 8)), ("act", nn.Sigmoid()), ("out", nn.Linear(8, 3))]))
"""
READING = ["--model", "nets.py:net", "--reference", "builtin", "--data", DATA, "--classes", ",".join(CLASSES)]


def run(*words):
    return CliRunner().invoke(app, words)


def bars(path):
    """Each bar's label and its value."""
    found = re.findall(r'"label">(.*?)(?: <small>.*?)?</div>\s*<div class="value">(.*?)</div>', Path(path).read_text())
    return {html.unescape(label): value for label, value in found}


def code_blocks(path):
    return [html.unescape(text) for text in re.findall("<pre>(.*?)</pre>", Path(path).read_text(), re.DOTALL)]


def words(path):
    return html.unescape(re.sub("<[^>]*>", "", Path(path).read_text().partition("<main")[2]))
