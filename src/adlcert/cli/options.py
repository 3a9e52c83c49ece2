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
Label = Annotated[str | None, Option(help="The column or key of the labels; for hamming, several, with commas.")]
Metrics = Annotated[
    str | None,
    Option(
        help="What to bound, with commas between: error (the default), top-K-error, sensitivity, specificity, recall, "
        "precision, balanced-error, auc, log-loss; for numbers mae, rmse, beyond-EPS; for several labels hamming."
    ),
]
Group = Annotated[str | None, Option(help="The column or key that names groups of examples, such as patients.")]
Positive = Annotated[str | None, Option(help="The class whose recall is the sensitivity. Default: the last.")]
Cap = Annotated[float | None, Option(help="The most that one example's error counts in mae, rmse or log-loss.")]
MinSensitivity = Annotated[
    float | None, Option(help="Move the threshold until the certified sensitivity is at least this, such as 0.9.")
]
ANY_MODEL = "file.py:name, which returns a torch module or anything with `predict`; an ONNX file; or hf:NAME."
Predictions = Annotated[
    str | None, Option(help="In place of a model: a file of its answers, or of its scores, in the data's order.")
]
OtherWeights = Annotated[str | None, Option(help="The trained weights of --other.")]
OtherArguments = Annotated[str | None, Option(help="JSON keywords for --other.")]
OtherClasses = Annotated[str | None, Option(help="The label of each output of --other, in order, with commas.")]
OtherPreprocess = Annotated[str | None, Option(help="file.py:name of the preprocessing of --other, if it differs.")]
Out = Annotated[Path, Option(help="Where to write the certificate.")]
Drop = Annotated[str | None, Option(help="Columns of a table to leave out, with commas between them.")]
Classes = Annotated[str | None, Option(help="The label of each output, in order, with commas between them.")]
Preprocess = Annotated[str | None, Option(help="file.py:name of your own fixed preprocessing.")]
Pretrained = Annotated[bool, Option("--pretrained", help="State that the reference was trained on other data.")]
Delta = Annotated[float, Option(help="The probability, over the sample, that the claim is false.")]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
CertificateFile = Annotated[Path, Argument(help="The certificate's file.")]
Test = Annotated[str | None, Option(help="Fresh examples, to show the test error and the hold-out bound.")]
Tried = Annotated[int, Option(help="How many planned architectures or references you chose this one from.")]
ExtraBits = Annotated[int, Option(help="Bits that describe other choices made after seeing the data.")]
Repeats = Annotated[bool, Option("--repeats", help="State that the data repeats by nature.")]
Report = Annotated[Path | None, Option(help="An HTML file to write: one self-contained page for an auditor.")]
