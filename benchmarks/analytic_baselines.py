"""What the kernel is timed against, written from the equations."""

from typing import Any

import numpy as np
import scipy.linalg


class ExplicitInverse:
    """(a) Float64 PyTorch as ACIL's reference code has it: R Xᵀ K X R from left to right."""

    MAX_ROWS = 4096

    def __init__(self, dim: int, num_classes: int, gamma: float) -> None:
        import torch  # Here, so that the other parts run without it.

        self.torch = torch
        self.options = {
            "dtype": torch.float64,
            "device": "cuda" if torch.cuda.is_available() else "cpu",
        }
        self.memory = torch.eye(dim, **self.options) / gamma
        self.weights = torch.zeros(dim, num_classes, **self.options)

    def learn(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        torch = self.torch
        x, y = (torch.as_tensor(array, **self.options) for array in (features, targets))
        gain = torch.inverse(torch.eye(len(x), **self.options) + x @ self.memory @ x.T)
        self.memory -= self.memory @ x.T @ gain @ x @ self.memory
        self.weights += self.memory @ x.T @ (y - x @ self.weights)
        return self.weights.cpu().numpy()


class GramAndCholesky:
    """(b) SciPy: `dsyrk` into a Gram matrix and a Cholesky solve, both in reused buffers."""

    def __init__(self, dim: int, num_classes: int, gamma: float) -> None:
        self.gram = np.asfortranarray(gamma * np.eye(dim))
        self.scratch = self.gram.copy(order="F")
        self.cross = np.zeros((dim, num_classes))

    def learn(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        x = features.astype(np.float64)
        scipy.linalg.blas.dsyrk(1.0, x.T, 1.0, self.gram, lower=True, overwrite_c=True)
        self.cross += scipy.linalg.blas.dgemm(1.0, x.T, targets)
        np.copyto(self.scratch, self.gram)
        factor = scipy.linalg.cho_factor(
            self.scratch, lower=True, overwrite_a=True, check_finite=False
        )
        return scipy.linalg.cho_solve(factor, self.cross, check_finite=False)


def padasip_filter(dim: int, gamma: float, forgetting: float = 1.0) -> Any:
    """(c) padasip's RLS filter, for one target."""
    import padasip

    return padasip.filters.FilterRLS(dim, mu=forgetting, eps=gamma, w="zeros")
