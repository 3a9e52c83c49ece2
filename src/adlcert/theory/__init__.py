"""Daniely and Granot's constructions, in NumPy.

examples/paper_tutorial.py goes from an estimator to Theorem 5.1, and docs/paper.md maps each numbered result to its
module. The main names are here.
"""

from adlcert.theory.activations import Activation, Entrywise, custom_activation, entrywise, lipschitz_activation
from adlcert.theory.bound import ClassBound, class_bound, direct_gap, examples_needed
from adlcert.theory.calculus import activate, add, affine, inputs, network
from adlcert.theory.compressors import Compressor, Net
from adlcert.theory.covers import Cover, fixed_length_cover
from adlcert.theory.estimators import Estimator
from adlcert.theory.layers import (
    Architecture,
    Radii,
    Residual,
    average_pool,
    convolution,
    dense,
    fixed_matrix,
    multilayer,
)
from adlcert.theory.losses import Lipschitz, Ramp
from adlcert.theory.measurement import measure
from adlcert.theory.members import Weights, enclosing_class
from adlcert.theory.rules import LiteralRules, TunedRules
from adlcert.theory.shattering import PointSet
from adlcert.theory.simplified import linear_class, polynomial_network
from adlcert.theory.sketch import Sketch
from adlcert.theory.state import State
from adlcert.theory.windows import Window

__all__ = [
    "Activation",
    "Architecture",
    "ClassBound",
    "Compressor",
    "Cover",
    "Entrywise",
    "Estimator",
    "Lipschitz",
    "LiteralRules",
    "Net",
    "PointSet",
    "Radii",
    "Ramp",
    "Residual",
    "Sketch",
    "State",
    "TunedRules",
    "Weights",
    "Window",
    "activate",
    "add",
    "affine",
    "average_pool",
    "class_bound",
    "convolution",
    "custom_activation",
    "dense",
    "direct_gap",
    "enclosing_class",
    "entrywise",
    "examples_needed",
    "fixed_length_cover",
    "fixed_matrix",
    "inputs",
    "linear_class",
    "lipschitz_activation",
    "measure",
    "multilayer",
    "network",
    "polynomial_network",
]
