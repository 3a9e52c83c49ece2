"""Proved upper bounds on the spectral norms of matrices.

Lanczos approaches the top eigenvalue of the Gram matrix G from below, so it only proposes a level λ. A Cholesky
factorisation of λI − G that runs to its end is the proof: ‖W‖² ≤ λ, up to rounding that is added afterwards.
"""

import math
from collections.abc import Iterable
from typing import SupportsFloat

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs, get_lapack_funcs
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

ROUNDOFF = 2.0**-53
HEADROOM = 2e-4  # how far above the estimate the level is set; the norm is then 0.01% too high
BATCHED_SIDE = 24  # Gram matrices up to this side are quicker as one stack than one at a time
LANCZOS_SIDE = 128  # and up to this side, a full eigendecomposition is quicker than Lanczos


def upward(value: SupportsFloat) -> float:
    """Above the exact value of a float64 sum or product of up to ten million non-negative terms."""
    return float(value) * (1 + 2e-9)


def largest_norm(stacks: Iterable[NDArray]) -> float:
    """An upper bound on the spectral norm of every matrix, given stacks of shape (matrices, rows, columns).

    Entries are finite, and float64 or complex128 of a size that float32 weights can produce, so nothing underflows.
    """
    level, rounding = 0.0, 0.0
    for stack in stacks:
        short, long = sorted(stack.shape[1:])
        for gram in [_small_grams(stack)] if short <= BATCHED_SIDE else map(_gram, stack):
            level = _proved_level(gram, level)
        # Forming G errs by at most `long` roundoffs of its trace, and factorising by `short` + 1 (Higham, Accuracy
        # and Stability of Numerical Algorithms, Theorem 10.3). Both traces are at most short·λ. The 8 covers
        # complex arithmetic, the subtraction from λI and the terms of second order.
        rounding = max(rounding, 8 * (long + short + 2) * short * ROUNDOFF)
    return upward(math.sqrt(level * (1 + rounding)))


def _proved_level(gram: NDArray, level: float) -> float:
    """`level` if it is above every eigenvalue, and otherwise a little more than the largest."""
    if not gram.diagonal(axis1=-2, axis2=-1).any() or (level > 0 and _is_above(level, gram)):
        return level
    level = max(level, _lanczos_estimate(gram)) * (1 + HEADROOM)
    while not _is_above(level, gram):
        level = max(level, _top_eigenvalue(gram)) * (1 + HEADROOM)
    return level


def _small_grams(stack: NDArray) -> NDArray:
    adjoint = stack.conj().swapaxes(1, 2)
    return stack @ adjoint if stack.shape[1] <= stack.shape[2] else adjoint @ stack


def _gram(matrix: NDArray) -> NDArray:
    """The lower triangle of the smaller Gram matrix. BLAS reads the transpose, whose norm is the same, in place."""
    product = get_blas_funcs("herk" if np.iscomplexobj(matrix) else "syrk", [matrix])
    return product(1.0, matrix.T, trans=2 if matrix.shape[0] <= matrix.shape[1] else 0, lower=1)


def _is_above(level: float, gram: NDArray) -> bool:
    shifted = -gram
    diagonal = np.arange(gram.shape[-1])
    shifted[..., diagonal, diagonal] += level
    if gram.ndim == 2:
        return get_lapack_funcs("potrf", [gram])(shifted, lower=1, clean=0, overwrite_a=1)[1] == 0
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return False
    return True


def _top_eigenvalue(gram: NDArray) -> float:
    return float(np.linalg.eigvalsh(gram, UPLO="L").max())


def _lanczos_estimate(gram: NDArray) -> float:
    side = gram.shape[-1]
    if side <= LANCZOS_SIDE:
        return _top_eigenvalue(gram)
    multiply = get_blas_funcs("hemv" if np.iscomplexobj(gram) else "symv", [gram])
    # ARPACK's stopping rule is relative only for eigenvalues that are not tiny.
    scale = float(gram.diagonal().real.max())
    operator = LinearOperator(gram.shape, lambda v: multiply(1 / scale, gram, v, lower=1), dtype=gram.dtype)
    start = np.random.default_rng(0).standard_normal((side,)).astype(gram.dtype)
    try:
        return scale * float(eigsh(operator, k=1, which="LA", v0=start, tol=HEADROOM, return_eigenvectors=False)[0])
    except ArpackError:
        return _top_eigenvalue(gram)
