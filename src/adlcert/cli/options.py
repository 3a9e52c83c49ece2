"""The options that several commands share. A parameter's name is its option's name."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

CODE = "file.py:name or package.module:name"
FORMS = "a table such as a CSV file, an .npz file, a folder with a subfolder of images for each class, or two files as "
FORMS += "`inputs,labels`"
ANY_MODEL = "file.py:name of a function that returns a torch module or anything with `predict`; an ONNX file; or "
ANY_MODEL += "hf:NAME from Hugging Face."
ARCHITECTURE = f"{CODE} of a class or function that builds the untrained torch network, or hf:NAME from Hugging Face."

Model = Annotated[str, Option(help=ARCHITECTURE)]
OwnModel = Annotated[str | None, Option(help=f"{ARCHITECTURE} Leave it out for a built-in network.")]
ModelArguments = Annotated[str | None, Option(help='JSON keywords for the code of --model, such as {"width": 64}.')]
Weights = Annotated[str | None, Option(help="A file of trained weights for --model, such as safetensors or .pt.")]
Reference = Annotated[
    str | None,
    Option(
        help="A file of weights that never saw the data, such as pretrained ones (add --pretrained), or `builtin` for "
        "fixed random ones. Default: an hf: model's own, or else zeros for `certify` and `builtin` for `train`."
    ),
]
Data = Annotated[str, Option(help=f"The labeled examples: {FORMS}.")]
Label = Annotated[str | None, Option(help="The column or key of the labels; for hamming, several, with commas.")]
Metrics = Annotated[
    str | None,
    Option(
        help="What to bound, with commas between. For classes: error (the default), top-5-error and the like, "
        "sensitivity, specificity, recall, precision, balanced-error, auc, log-loss. For numbers: mae, rmse, "
        "beyond-2.5 and the like (how often it is off by more). For several labels at once: hamming."
    ),
]
Group = Annotated[
    str | None,
    Option(help="The column or key that says which examples belong together, such as a patient's. Each counts once."),
]
Positive = Annotated[
    str | None, Option(help="Which of two classes is the positive one, for sensitivity. Default: the last.")
]
Cap = Annotated[float | None, Option(help="The most that one example's error counts in mae, rmse or log-loss.")]
MinSensitivity = Annotated[
    float | None,
    Option(help="Move the decision threshold until the certified sensitivity is at least this, such as 0.9."),
]
Effort = Annotated[str, Option(help="How long to work for a lower bound: quick, normal or thorough.")]
Predictions = Annotated[
    str | None, Option(help="In place of --model: a file of its answers, or of its scores, in the data's order.")
]
OtherWeights = Annotated[str | None, Option(help="A file of trained weights for --other.")]
OtherArguments = Annotated[str | None, Option(help="JSON keywords for the code of --other.")]
OtherClasses = Annotated[str | None, Option(help="The label of each output of --other, in order, with commas.")]
OtherPreprocess = Annotated[str | None, Option(help="file.py:name of the preprocessing of --other, if it differs.")]
Out = Annotated[Path, Option(help="Where to write the certificate, a JSON file.")]
Drop = Annotated[str | None, Option(help="Columns of a table to leave out, with commas between them.")]
Classes = Annotated[str | None, Option(help="The label of each output of --model, in order, with commas between.")]
Preprocess = Annotated[
    str | None,
    Option(help="file.py:name of a function that prepares inputs for --model. It must not be fitted to them."),
]
Pretrained = Annotated[
    bool, Option("--pretrained", help="Vouch that --reference, or the hf: model, was trained on other data.")
]
Delta = Annotated[float, Option(help="The chance that the bound is wrong: 0.05 gives 95% confidence.")]
Device = Annotated[str, Option(help="Where to compute: cpu, cuda, or auto for a GPU if there is one.")]
CertificateFile = Annotated[Path, Argument(help="The certificate's JSON file.")]
Test = Annotated[str | None, Option(help="Further labeled examples, to show a test result beside the bound.")]
Tried = Annotated[
    int,
    Option(help="If you picked this architecture or reference by its results, from how many. It loosens the bound."),
]
ExtraBits = Annotated[
    int, Option(help="Pay for other choices that you made after seeing the data: n bits cover one out of 2^n.")
]
Repeats = Annotated[
    bool, Option("--repeats", help="Vouch that equal or similar examples occur by nature, and are not copies.")
]
Report = Annotated[Path | None, Option(help="Also write the result as one HTML page, to this file.")]

# Only `train`.
Save = Annotated[Path | None, Option(help="Where to write the trained weights, as safetensors. `predict` needs them.")]
Held = Annotated[
    float | None, Option(help="The share of the data to hold out for the bound. Default: 0.5, or less of large data.")
]
Epochs = Annotated[float | None, Option(help="Passes over the training part. Default: chosen to suit --effort.")]
Rate = Annotated[float | None, Option(help="The highest learning rate. Default: chosen for you.")]
Batch = Annotated[int | None, Option(help="The examples in one training step. Default: by the data's size.")]
Dials = Annotated[
    str | None,
    Option(
        help='JSON for more training settings, such as {"move": "shift", "mirror": true} to augment images, '
        '{"decay": 0.5} for weight decay, or {"moving": "head"} to train only the last layer.'
    ),
]

# Only `certify`.
METHOD = (
    "code (the default) bounds a compressed copy of the network. estimator bounds --weights themselves, but only for "
    "a linear network, or one with a single hidden layer of erf units."
)
SEED = "Seeds the search for the compressed copy."
Unlabeled = Annotated[
    str | None, Option(help="New inputs, which need no labels. The bound then covers --weights, not a compressed copy.")
]
Moving = Annotated[
    str | None,
    Option(help="What may differ from --reference: all layers, or head for the last. Default: head if --pretrained."),
]
AllowChance = Annotated[bool, Option("--allow-chance", help="Go on although --weights are no better than guessing.")]

# For the commands that read a certificate.
SameData = Annotated[
    str, Option(help="The examples that the certificate was made from: all the data, or the test set of `holdout`.")
]
SameModel = Annotated[
    str | None,
    Option(help="The --model that the certificate was made with, if any: file.py:name, hf:NAME or an ONNX file."),
]
SameReference = Annotated[str | None, Option(help="The file given as --reference when the certificate was made.")]
SamePreprocess = Annotated[str | None, Option(help="The --preprocess that the certificate was made with, if any.")]
SameArguments = Annotated[
    str | None, Option(help="JSON keywords for the code of --model. Default: those in the certificate.")
]
SameLabel = Annotated[str | None, Option(help="The column or key of the labels. Default: that in the certificate.")]
SameClasses = Annotated[
    str | None, Option(help="The label of each output, in order, with commas. Default: those in the certificate.")
]
