"""From an estimator to Theorem 5.1 in six steps, each with a plot. Read it beside the paper.

python examples/paper_tutorial.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from adlcert import theory
from adlcert.theory import estimators

rng = np.random.default_rng(0)
folder = Path(sys.argv[1] if len(sys.argv) > 1 else "tutorial")
folder.mkdir(parents=True, exist_ok=True)


def new_plot(title, x, y, **more):
    axes = Figure(figsize=(6.5, 4)).add_subplot()
    axes.set(title=title, xlabel=x, ylabel=y, **more)
    return axes


def save(axes, name, finding):
    axes.legend(frameon=False)
    axes.figure.savefig(folder / f"{name}.png")
    print(f"{axes.get_title()}\n  {finding}\n  {folder / name}.png")


def decoded(compressor, member, copies):
    """The decoder sees only bits. The result has shape (copies, inputs, outputs)."""
    seed, code = compressor.seed(member, rng), compressor.encode(member, rng, copies)
    return compressor.decode(seed.bits, code.bits, copies)


# An estimator is a random vector that is right on average, with bounded variance in every direction. The mean of k
# independent copies divides that variance by k. The whole paper trades bits for variance at this rate.
axes = new_plot("1. Estimators (Definition 3.1)", "outcome", "density")
one = estimators.gaussian([1.0], variance=1)
for k in 1, 16:
    outcomes = estimators.mean(one, k).draw(5000, rng)[:, 0]
    axes.hist(outcomes, 50, density=True, histtype="step", label=f"mean of {k}")
save(axes, "1_estimators", f"The mean of 16 copies has variance {outcomes.var():.3f}, about 1/16.")

# A sketch names one coordinate and one whole number. The bound on its variance depends on the vector's norm
# and not on its dimension, which enters only the length, and only through a logarithm.
axes = new_plot("2. The sketch (Lemma 3.8)", "records k", "variance along w", xscale="log", yscale="log")
ks = np.array([1, 4, 16, 64])
for size in 10, 1000:
    w, sketch = rng.normal(size=size), theory.Sketch(size, radius=1)
    w /= np.linalg.norm(w)
    variances = [np.var([sketch.decode(sketch.encode(w, k, rng).bits, k) @ w for _ in range(150)]) for k in ks]
    axes.plot(ks, variances, "o-", label=f"{size} dimensions, {sketch.bits} bits a record")
axes.plot(ks, 2.25 / ks, "k--", label="the lemma: 2.25/k")
save(axes, "2_sketch", f"A record in {size} dimensions takes {sketch.bits} bits.")

# A compressor turns each function of a class into bits that decode to an estimator of it. Average enough codes and
# some outcome is within ε of the function. So the codes of that length are a cover, and a short code is a small one.
points = np.column_stack([np.cos(angles := np.linspace(0, np.pi, 24)), np.sin(angles)])
linear, member = theory.linear_class(points, outputs=1, radius=1), [theory.Weights([[0.6, -0.8]])]
axes = new_plot("3. From codes to a cover (Lemma 3.4, Theorem 3.6)", "angle of x", "⟨w, x⟩")
axes.plot(angles, linear.evaluate(member), "k", label="the function")
for radius in 0.5, 0.1:
    net = theory.Net(linear, theory.fixed_length_cover(), radius)
    element = net.encode(member, rng)
    axes.plot(angles, net.decode(element.bits), "--", label=f"ε = {radius}: {element.length} bits")
save(axes, "3_cover", f"At most 2^{element.length} functions cover the class within {radius}.")

# An activation applied to an estimator is biased, and averaging cannot mend that. The paper expands the activation
# around a rough seed, and replaces each power by a product of independent estimators. That is unbiased.
first = theory.affine(theory.inputs(points, norm=1), theory.dense(2, 1, theory.Radii(spectral=2, frobenius=2)))
member = [theory.Weights([[1.2, -1.6]])]
exact = np.tanh(first.evaluate(member))
naive = np.tanh(decoded(first, member, 2000)).mean(axis=0)
unbiased = decoded(theory.activate(first, "tanh"), member, 2000).mean(axis=0)
axes = new_plot("4. Through an activation (Lemma 4.16)", "angle of x", "mean of 2,000 decodings")
axes.plot(angles, exact, "k", label="tanh⟨w, x⟩")
axes.plot(angles, naive, "s", label="tanh of an estimator")
axes.plot(angles, unbiased, "o", label="the Taylor estimator")
misses = [np.abs(mean - exact).max() for mean in (naive, unbiased)]
save(axes, "4_activation", f"The naive mean is off by {misses[0]:.2f}, and the paper's by {misses[1]:.2f}.")
assert misses[1] < misses[0] / 5

# Those two steps, a matrix and an activation, compose into any network. The compressor declares a variance and a
# length that hold for the whole class.
architecture = theory.multilayer([2, 2, 1], "sigmoid", theory.Radii(spectral=1, frobenius=1), input_norm=1)
compressor = theory.network(architecture, points)
member = [theory.Weights([[0.6, 0], [0, -0.8]]), theory.Weights([[0.8, 0.6]])]
errors = decoded(compressor, member, 64 * 100) - compressor.evaluate(member)
measured = [np.mean(errors.reshape(-1, k, len(points)).mean(axis=1) ** 2) for k in ks]
state = compressor.state
axes = new_plot("5. A whole network (Lemma 5.4)", "bits beside the seed", "variance", xscale="log", yscale="log")
axes.plot(ks * state.code, measured, "o-", label="measured on one member")
axes.plot(ks * state.code, state.variance / ks, "k--", label="declared for the class")
save(axes, "5_network", f"A seed of up to {state.seed:,.0f} bits, then {state.code:.0f} bits a code on average.")
assert measured[0] < state.variance

# Chaining turns the covers into a bound on true loss less training loss. It needs only the declared numbers, so the
# network can be as large as you like. The examples needed grow about as the width, and the weights as its square.
axes = new_plot("6. Theorem 5.1", "examples m", "gap", xscale="log", yscale="log")
sizes, loss, needed = [10**power for power in range(6, 17, 2)], theory.Ramp(margin=1), []
for width in 100, 1000, 10_000:
    architecture = theory.multilayer([width, width, 1], "sigmoid", theory.Radii(spectral=1, frobenius=1))
    axes.plot(sizes, [theory.class_bound(architecture, m, loss).gap for m in sizes], "o-", label=f"width {width:,}")
    needed.append(f"{theory.examples_needed(architecture, 1, loss):.1e}")
axes.axhline(1, color="k", linestyle="--", label="vacuous above this")
save(axes, "6_theorem", f"Widths 100, 1,000 and 10,000 need {', '.join(needed)} examples for a gap below 1.")
