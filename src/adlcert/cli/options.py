"""The options that several commands share. A parameter's name is its option's name."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[
    str, Option(help="file.py:name or package.module:name, which builds the untrained architecture; or hf:NAME.")
]
OwnModel = Annotated[
    str | None,
    Option(help="file.py:name or package.module:name, which builds the architecture; or hf:NAME. Default: built in."),
]
ModelArguments = Annotated[str | None, Option(help='JSON keywords for the model, such as {"width": 64}.')]
Weights = Annotated[str | None, Option(help="The trained weights.")]
Reference = Annotated[
    str | None, Option(help="Pretrained or initial weights, or `builtin`. Default: zeros, or an hf: model's own.")
]
Data = Annotated[str, Option(help="The training examples: a file, a folder of images, or `inputs,labels`.")]
Unlabeled = Annotated[str | None, Option(help="Fresh inputs, so that the claim covers your own weights.")]
Label = Annotated[str | None, Option(help="The column or key that holds the labels.")]
Drop = Annotated[str | None, Option(help="Columns of a table to leave out, with commas between them.")]
Classes = Annotated[str | None, Option(help="The label of each output, in order, with commas between them.")]
Preprocess = Annotated[str | None, Option(help="file.py:name of your own fixed preprocessing.")]
Pretrained = Annotated[bool, Option("--pretrained", help="State that the reference was trained on other data.")]
Delta = Annotated[float, Option(help="The probability, over the sample, that the claim is false.")]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
CertificateFile = Annotated[Path, Argument(help="The file that `train` or `certify` wrote.")]
Test = Annotated[str | None, Option(help="Fresh examples, to show the test error and the hold-out bound.")]
Tried = Annotated[int, Option(help="How many planned architectures or references you chose this one from.")]
ExtraBits = Annotated[int, Option(help="Bits that describe other choices made after seeing the data.")]
Repeats = Annotated[bool, Option("--repeats", help="State that the data repeats by nature.")]
Report = Annotated[Path | None, Option(help="An HTML file to write: one self-contained page for an auditor.")]
