"""The Chebyshev Kolmogorov-Arnold network, in PyTorch."""

import torch
from torch import Tensor, nn

from flcgrid.learning.model import Coefficients


def _layer(x: Tensor, coefficients: Tensor) -> Tensor:
    """y_o = Σ_i Σ_d C[i, o, d]·T_d(tanh x_i)."""
    squashed = torch.tanh(x)
    doubled = 2 * squashed
    # The recurrence, because cos(d·acos x) has no gradient where tanh saturates.
    basis = [torch.ones_like(squashed), squashed]
    while len(basis) < coefficients.shape[2]:
        basis.append(doubled * basis[-1] - basis[-2])
    return torch.cat(basis, dim=1) @ coefficients.permute(2, 0, 1).flatten(0, 1)


class ChebyKAN(nn.Module):
    """Two layers, without bias or normalisation."""

    def __init__(self, coefficients: Coefficients) -> None:
        super().__init__()
        self.hidden = nn.Parameter(torch.tensor(coefficients["hidden"]))
        self.output = nn.Parameter(torch.tensor(coefficients["output"]))

    def forward(self, inputs: Tensor) -> Tensor:
        return _layer(_layer(inputs, self.hidden), self.output)[:, 0]
