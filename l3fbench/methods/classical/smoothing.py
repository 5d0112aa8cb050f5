"""Edge-aware smoothing: solving (I + weighted Laplacian) x = b on a pixel grid.

The weights span seven orders of magnitude from one pixel to the next, which defeats Fourier and geometric
multigrid preconditioners. The multigrid used here merges each pixel with its most strongly coupled neighbour.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from l3fbench.errors import L3FBenchError
from l3fbench.geometry.refinement import smoothing_matrix

Vector = NDArray[np.float64]

_SOLVED_DIRECTLY_BELOW = 3000
_JACOBI_DAMPING = 0.8
# Piecewise-constant corrections fall short of smooth errors; below 2 the cycle stays positive definite.
_OVERCORRECTION = 1.5
_MAX_ITERATIONS = 300


def _cluster_by_strongest_edge(matrix: Any) -> tuple[int, NDArray[np.intp]]:
    size = matrix.shape[0]
    # Edges are negative entries, so the strongest is the minimum; an isolated node picks itself.
    strongest = np.repeat(np.minimum.reduceat(matrix.data, matrix.indptr[:-1]), np.diff(matrix.indptr))
    candidates = np.flatnonzero(matrix.data == strongest)
    partners = matrix.indices[candidates[np.searchsorted(candidates, matrix.indptr[:-1])]]
    forest = sparse.csr_array((np.ones(size), partners, np.arange(size + 1)), shape=matrix.shape)
    count, clusters = connected_components(forest, directed=False)
    return count, clusters.astype(np.intp)


class _Multigrid:
    """Approximately solves `matrix x = residual`, with a coarser `_Multigrid` on clusters of its nodes."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.coarser = matrix, None
        count = size = matrix.shape[0]
        if size > _SOLVED_DIRECTLY_BELOW:
            count, self.clusters = _cluster_by_strongest_edge(matrix)
        if count == size:
            self.direct = splu(matrix.tocsc(), permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})
            return
        spread = sparse.csr_array((np.ones(size), self.clusters, np.arange(size + 1)), shape=(size, count))
        # `merge` sums the nodes of each cluster.
        self.merge, self.relaxation = spread.T.tocsr(), _JACOBI_DAMPING / matrix.diagonal()
        self.coarser = _Multigrid(self.merge @ (matrix @ spread))

    def cycle(self, residual: Vector) -> Vector:
        if self.coarser is None:
            return self.direct.solve(residual)
        error = self.relaxation * residual
        coarse_residual = self.merge @ (residual - self.matrix @ error)
        correction = self.coarser.cycle(coarse_residual)
        if self.coarser.coarser is not None:
            correction += self.coarser.cycle(coarse_residual - self.coarser.matrix @ correction)
        error += (_OVERCORRECTION * correction)[self.clusters]
        error += self.relaxation * (residual - self.matrix @ error)
        return error


def smooth(plane: NDArray[Any], across: NDArray[Any], down: NDArray[Any], tolerance: float = 2e-4) -> Vector:
    """Minimise |x - plane|^2 + sum of weight * (difference of neighbours)^2, for a non-negative plane.

    `tolerance` bounds the estimated relative error of every pixel: dark pixels matter as much as bright ones.
    """
    matrix = smoothing_matrix(across.astype(np.float64), down.astype(np.float64)).tocsr()
    multigrid = _Multigrid(matrix)
    residual = plane.ravel().astype(np.float64)
    solution, direction, previous = np.zeros_like(residual), np.zeros_like(residual), 1.0
    floor = 1e-3 * residual.mean()
    for _ in range(_MAX_ITERATIONS):
        error = multigrid.cycle(residual)
        if (np.abs(error) <= tolerance * (solution + floor)).all():
            return (solution + error).reshape(plane.shape)
        energy = float(residual @ error)
        direction = error + (energy / previous) * direction
        response = matrix @ direction
        step = energy / float(direction @ response)
        solution += step * direction
        residual -= step * response
        previous = energy
    raise L3FBenchError(f"The illumination solver did not converge in {_MAX_ITERATIONS} iterations.")
