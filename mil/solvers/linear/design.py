"""The design matrix of the linear solver: matrix-vector products, and the Newton system on a subset of rows."""

import numpy as np
from numba import njit
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from mil.bags import Matrix, to_dense
from mil.kernels import check_norm_overflow, compute_squared_norms, iter_row_slices

MAX_CHOLESKY_COLUMNS = 512  # up to this many columns, Cholesky is faster than conjugate gradients
ROWS_PER_COLUMN = 100  # sampled rows per column; the Hessian's relative error is about 0.2
CG_TOL, CG_MAX_ITER = 1e-3, 500


class DesignMatrix:
    """The implicit matrix Z = [X - centre, 1]. `X` is sparse, or dense in float32 or float64.

    Centring only reparameterises the intercept, and keeps the system well conditioned for data far from the origin.
    """

    def __init__(self, X: Matrix) -> None:
        self.n, self.n_features = X.shape
        self.is_sparse = sparse.issparse(X)
        self.active_columns: np.ndarray | slice = slice(None)
        if self.is_sparse:  # all-zero columns have weight 0 and are dropped
            self.active_columns = np.flatnonzero(np.bincount(X.indices, minlength=self.n_features))
            X = X if len(self.active_columns) == self.n_features else X[:, self.active_columns]
        self.X, self.d = X, X.shape[1]
        with np.errstate(over="ignore"):
            check_norm_overflow(compute_squared_norms(X).sum(dtype=float))
        self.centre = np.zeros(self.d) if self.is_sparse else X.mean(axis=0, dtype=float)
        self.use_cholesky = self.d <= MAX_CHOLESKY_COLUMNS or 4 * self.d**2 <= X.size

    def dot(self, theta: np.ndarray) -> np.ndarray:
        """Compute Z theta."""
        w = theta[:-1]
        return (self.X @ w if self.is_sparse else _dot(self.X, self.centre, w)) + theta[-1]

    def dot_transposed(self, a: np.ndarray) -> np.ndarray:
        """Compute Z'a."""
        return np.append(a @ self.X if self.is_sparse else _dot_transposed(self.X, self.centre, a), a.sum())

    def unpack_weights(self, theta: np.ndarray) -> tuple[np.ndarray, float]:
        """Convert `theta` to the weights and the intercept for the original features."""
        w = np.zeros(self.n_features)
        w[self.active_columns] = theta[:-1]
        return w, float(theta[-1] - self.centre @ theta[:-1])

    def solve_newton_system(self, G: Matrix, rhs: np.ndarray, damping: float, allow_sampling: bool) -> np.ndarray:
        """Solve (diag(1, ..., 1, damping) + Z'G'GZ) x = rhs, for a sparse G.

        With `allow_sampling`, the Hessian may be estimated from a sample of the rows of G.
        """
        diagonal = np.append(np.ones(self.d), damping)
        if not self.use_cholesky:
            return self._solve_by_cg(self._multiply_left(G), diagonal, rhs)
        if allow_sampling and not self.is_sparse and (m := G.shape[0]) > (size := ROWS_PER_COLUMN * max(self.d, 100)):
            G = G[np.sort(np.random.default_rng(m).choice(m, size, replace=False))] * np.sqrt(m / size)
        H = np.zeros((self.d + 1, self.d + 1))
        for batch in iter_row_slices(G.shape[0], self.d):
            rows = self._multiply_left(G[batch])
            H += to_dense(rows.T @ rows)
        # The relative term keeps H positive definite when the identity is lost to rounding.
        np.fill_diagonal(H, H.diagonal() * (1 + 1e-13) + diagonal)
        return linalg.cho_solve(linalg.cho_factor(H, check_finite=False), rhs, check_finite=False)

    def _multiply_left(self, G: Matrix) -> Matrix:
        """Compute GZ."""
        if self.is_sparse:
            return sparse.hstack((G @ self.X, sparse.csr_array(G.sum(axis=1)[:, None])), format="csr")
        return _multiply_sparse(self.X, self.centre, G.indptr, G.indices, G.data)

    def _solve_by_cg(self, rows: Matrix, diagonal: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        columns = rows.T
        H = LinearOperator((self.d + 1,) * 2, lambda v: diagonal * v + columns @ (rows @ v), dtype=float)
        # With fewer rows than columns most eigenvalues are 1, and diagonal preconditioning would spread them.
        M = sparse.diags_array(1 / (diagonal + compute_squared_norms(columns))) if rows.shape[0] > self.d else None
        # An unconverged solve still gives a descent direction. Convergence is decided by the duality gap.
        return cg(H, rhs, rtol=CG_TOL, maxiter=CG_MAX_ITER, M=M)[0]


# BLAS would either accumulate float32 features in float32, or copy the whole matrix to float64.
@njit(cache=True, fastmath=True)
def _dot(X: np.ndarray, centre: np.ndarray, w: np.ndarray) -> np.ndarray:
    out = np.empty(len(X))
    for i in range(len(X)):
        total = 0.0
        for k in range(len(w)):
            total += (X[i, k] - centre[k]) * w[k]
        out[i] = total
    return out


@njit(cache=True, fastmath=True)
def _dot_transposed(X: np.ndarray, centre: np.ndarray, a: np.ndarray) -> np.ndarray:
    out = np.zeros(len(centre))
    for i in range(len(X)):
        factor = a[i]
        if factor != 0:
            for k in range(len(out)):
                out[k] += factor * (X[i, k] - centre[k])
    return out


@njit(cache=True, fastmath=True)
def _multiply_sparse(
    X: np.ndarray, centre: np.ndarray, indptr: np.ndarray, indices: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    out = np.zeros((len(indptr) - 1, len(centre) + 1))
    for i in range(len(out)):
        row = out[i]
        for j in range(indptr[i], indptr[i + 1]):
            x, factor = X[indices[j]], factors[j]
            for k in range(len(centre)):
                row[k] += factor * (x[k] - centre[k])
            row[-1] += factor
    return out
