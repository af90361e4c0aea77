"""Problem (4) on each inner fold, and the resulting ratios of all training instances."""

from dataclasses import dataclass, replace

import numpy as np

from mil.base import Training
from mil.kernels import Kernel
from mil.methods.base.budget import can_score
from mil.methods.base.kernel_machine import KernelExpansion
from mil.methods.svrsvm._fold_functions import FoldFunctions
from mil.methods.svrsvm.svrsvm import build_ratio_problem
from mil.solvers.kernel.dual import MAX_ITER
from mil.solvers.kernel.gram import Gram
from mil.solvers.kernel.precision import needs_double
from mil.solvers.kernel.ratio import solve_exactly
from mil.theory import bag_bound

CENTRE_COUNT = 500  # k-means centres that replace the support vectors if those are too many for scoring


@dataclass
class FoldRatios:
    """The ratio functions of the folds and their mean, with each instance's out-of-fold and mean ratio.

    `mean` may have fewer vectors than `functions`, since the coefficients of a vector can cancel across folds.
    """

    functions: FoldFunctions
    mean: KernelExpansion
    held_out: np.ndarray
    fitted: np.ndarray
    converged: bool


def fit_fold_ratios(
    data: Training, kernel: Kernel, C: float, epsilon: float, tol: float, cache_size: float
) -> FoldRatios:
    """Solve the problem of each fold exactly. `data.bags` must be an entire pool."""
    gram = Gram.from_bags(data.bags, kernel, cache_size, needs_double(tol))
    columns = gram.get_columns(data.bags)
    held_out = np.empty(data.bags.n_instances)
    solutions = []
    converged = True
    for train, test in data.folds:
        fold_data = data.take(train)
        problem = build_ratio_problem(fold_data, gram, C, epsilon, bag_bound(fold_data.positive_bags.sizes))
        fit = solve_exactly(gram.rows, problem, tol, MAX_ITER, certify=False)
        rows = data.bags.take(test).rows
        held_out[rows] = fit.solution.scores[columns[rows]]
        solutions.append(fit.solution)
        converged = converged and fit.converged

    coef = np.array([solution.coef for solution in solutions])
    intercepts = np.array([solution.intercept for solution in solutions])
    support = np.flatnonzero(coef.any(axis=0))
    functions = FoldFunctions(kernel, gram.distinct.X[support], coef.T[support], intercepts)
    mean = replace(
        solutions[0],
        Ka=np.mean([solution.Ka for solution in solutions], axis=0),
        coef=coef.mean(axis=0),
        intercept=float(intercepts.mean()),
    )
    return FoldRatios(functions, KernelExpansion.from_solution(mean, gram), held_out, mean.scores[columns], converged)


def extend_ratios(ratios: FoldRatios, data: Training, transform: str) -> FoldRatios:
    """Evaluate `ratios` on `data`, which must have the same folds, in one pass over the bags."""
    n_vectors = len(ratios.functions.coef)
    if n_vectors > CENTRE_COUNT and not can_score(data.bags, n_vectors):
        functions = ratios.functions.condense(CENTRE_COUNT)
        ratios = replace(ratios, functions=functions, mean=functions.average())
    held_out, fitted = ratios.functions.evaluate_folds(data, transform)
    return replace(ratios, held_out=held_out, fitted=fitted)
