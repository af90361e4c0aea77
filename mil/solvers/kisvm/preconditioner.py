"""A low-rank approximation of the matrix Q + diag(ridge) of KI-SVM, used as a preconditioner.

    M = blockdiag(P, diag(D)) + [G; Z][G; Z]'

G and Z are the signed coordinates of the positive bags and the negative instances in the span of the landmarks
(Nystroem method). P and D make M exact between the bags and on the diagonal. Eliminating the free negative instances,
those not at the bound 0, leaves two small matrices:

    N = I + Z' diag(free / D) Z        S = P + G N^-1 G'
"""

import numpy as np
from numba import njit
from scipy.linalg import LinAlgError
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from mil.solvers.kisvm.kernels import KeyKernels

MIN_LANDMARKS, MAX_LANDMARKS = 48, 256
NEGATIVES_PER_LANDMARK = 20
MAX_ACTIVE_SET_STEPS = 12


class Landmarks:
    """The coordinates `Z` of the negative instances, which are independent of C and of the key assignment."""

    def __init__(self, kernels: KeyKernels, weights: np.ndarray) -> None:
        n = len(kernels.negatives)
        # Sample in proportion to the costs. Greedy pivoting would depend on rounding errors.
        order = np.argsort(np.random.default_rng(0).exponential(size=n) / weights, kind="stable")
        self._indices = order[: min(max(n // NEGATIVES_PER_LANDMARK, MIN_LANDMARKS), MAX_LANDMARKS)]
        rows = kernels.get_instance_block(kernels.negatives[self._indices], kernels.negatives)
        block = rows[:, self._indices]
        L = _factorise_cholesky(block + 1e-5 * (block.trace() or 1.0) * np.eye(len(block)))
        self._whiten = dtrtri(L, lower=True)[0].T
        self.Z = rows.T.astype(np.float32) @ self._whiten.astype(np.float32)
        self.squared_norms = np.einsum("ij,ij->i", self.Z, self.Z)

    def compute_coordinates(self, rows: np.ndarray) -> np.ndarray:
        """Return the coordinates of other examples, given their kernel values with the negative instances."""
        return rows[:, self._indices] @ self._whiten


class Preconditioner:
    """The matrix M for one fit. Call `set_bags` whenever the kernel weights change.

    `diagonal` is the diagonal of Q + ridge at the negative instances. The active set persists between calls.
    """

    def __init__(self, landmarks: Landmarks, diagonal: np.ndarray, p: int) -> None:
        self._Z, self._D, self._p = landmarks.Z, diagonal - landmarks.squared_norms, p
        self._free, self._free_bags = np.ones(len(diagonal), bool), np.ones(p, bool)
        scaled = self._Z / np.sqrt(self._D, dtype=np.float32)[:, None]
        self._N = np.eye(scaled.shape[1]) + scaled.T @ scaled
        self._N_factor = _factorise_cholesky(self._N)

    def set_bags(self, block: np.ndarray, G: np.ndarray) -> None:
        """Set the bags' block of Q + ridge, and their coordinates `G`."""
        self._P, self._G = block - G @ G.T, G
        self._update_schur_complement()

    def compute_step(self, a: np.ndarray, g: np.ndarray) -> np.ndarray:
        """Minimise d'Md / 2 - g.d subject to a + d >= 0, by an active-set method."""
        p, d = self._p, np.empty(len(a))
        for _ in range(MAX_ACTIVE_SET_STEPS):
            c = _project_diagonal_step(self._Z, self._D, self._free, a, g)
            d[:p] = self._compute_bag_step(a[:p], g[:p] - c @ self._solved_G)
            u = dpotrs(self._N_factor, c + d[:p] @ self._G, 1)[0]
            changed = _fill_negative_step(self._Z, self._D, self._free, a, g, u, d)
            if not len(changed):
                break
            self._free[changed] ^= True
            rows = self._Z[changed].astype(float)
            self._N += (rows.T * ((2.0 * self._free[changed] - 1) / self._D[changed])) @ rows
            self._N_factor = _factorise_cholesky(self._N)
            self._update_schur_complement()
        return d

    def compute_hessian(self, V: np.ndarray) -> np.ndarray:
        """Return V M^-1 V' over the examples that were free in the last step."""
        p, scaled = self._p, V[:, self._p :] * (self._free / self._D)
        C = (scaled.astype(np.float32) @ self._Z).astype(float)
        Y = (V[:, :p] - C @ self._solved_G) * self._free_bags
        negative_block = scaled @ V[:, p:].T - C @ dpotrs(self._N_factor, C.T, 1)[0]
        return negative_block + Y @ dpotrs(self._S_factor, Y.T, 1)[0]

    def _update_schur_complement(self) -> None:
        self._solved_G = dpotrs(self._N_factor, self._G.T, 1)[0]
        self._S = self._P + self._G @ self._solved_G
        self._S_factor = _factorise_cholesky(_restrict_to_free(self._S, self._free_bags))

    def _compute_bag_step(self, a: np.ndarray, g: np.ndarray) -> np.ndarray:
        """Solve the same problem for the bags alone, with the Schur complement S."""
        for _ in range(MAX_ACTIVE_SET_STEPS):
            d, converged = _solve_bags(self._S, self._S_factor, self._free_bags, a, g)
            if converged:
                break
            self._S_factor = _factorise_cholesky(_restrict_to_free(self._S, self._free_bags))
        return d


def _factorise_cholesky(A: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor. LAPACK is called directly, since SciPy's checks dominate at this size."""
    L, failed = dpotrf(A.T, 1)
    if failed:
        raise LinAlgError("The kernel approximation is not positive definite.")
    return L


@njit(cache=True)
def _restrict_to_free(S: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Return S with identity rows and columns for the bags that are not free."""
    restricted_S = np.empty(S.shape)
    for i in range(len(S)):
        for j in range(len(S)):
            restricted_S[i, j] = S[i, j] if free[i] and free[j] else 1.0 * (i == j)
    return restricted_S


@njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _solve_bags(
    S: np.ndarray, L: np.ndarray, free: np.ndarray, a: np.ndarray, g: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return the clipped step for the active set `free`, and whether that set was optimal. Update `free`."""
    p, U, d, converged = len(a), L.T, np.empty(len(a)), True
    for i in range(p):
        bound_term = 0.0
        for j in range(p):
            bound_term += S[i, j] * (0.0 if free[j] else a[j])
        d[i] = g[i] + bound_term if free[i] else -a[i]
    for i in range(p):
        d[i] = value = d[i] / U[i, i]
        row, tail = U[i, i + 1 :], d[i + 1 :]
        for j in range(len(tail)):
            tail[j] -= row[j] * value
    for i in range(p - 1, -1, -1):
        row, tail, total = U[i, i + 1 :], d[i + 1 :], d[i]
        for j in range(len(tail)):
            total -= row[j] * tail[j]
        d[i] = total / U[i, i]
    for i in range(p):
        slack = a[i] + d[i]
        if not free[i]:
            slack = g[i]
            for j in range(p):
                slack -= S[i, j] * d[j]
        if (slack > 0) != free[i]:
            free[i], converged = slack > 0, False
    for i in range(p):
        d[i] = max(d[i], -a[i])
    return d, converged


@njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _project_diagonal_step(Z: np.ndarray, D: np.ndarray, free: np.ndarray, a: np.ndarray, g: np.ndarray) -> np.ndarray:
    """Return Z'd for the step of the negative instances under the diagonal approximation."""
    p, c = len(a) - len(D), np.zeros(Z.shape[1])
    for i in range(len(D)):
        step = g[p + i] / D[i] if free[i] else -a[p + i]
        for k in range(len(c)):
            c[k] += step * Z[i, k]
    return c


@njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _fill_negative_step(
    Z: np.ndarray, D: np.ndarray, free: np.ndarray, a: np.ndarray, g: np.ndarray, u: np.ndarray, d: np.ndarray
) -> np.ndarray:
    """Fill the negative instances' part of `d`, given u = [G; Z]'d. Return the indices to toggle in `free`."""
    p, toggled, count, error, size = len(a) - len(D), np.empty(len(D), np.int64), 0, 0.0, 0.0
    for i in range(len(D)):
        best = g[p + i]
        for k in range(len(u)):
            best -= Z[i, k] * u[k]
        best /= D[i]
        slack = best + a[p + i]
        if (slack > 0) != free[i]:
            toggled[count], count, error = i, count + 1, error + D[i] * slack * slack
        d[p + i] = max(best, -a[p + i])
        size += D[i] * d[p + i] * d[p + i]
    return toggled[: count if error > 1e-3 * size else 0]
