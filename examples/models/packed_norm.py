"""Exports a model that LibTorch 2.14.1 runs right and 2.10.0 does not, to try `crossref bisect --baseline`.

python examples/models/packed_norm.py net.pt2
"""

import sys

import torch


class PackedNorm(torch.nn.Module):
    """A group norm whose weight and bias are the columns of one parameter, and so are strided."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.affine = torch.nn.Parameter(torch.randn(channels, 2))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, channels, height, width = x.shape
        weight, bias = self.affine.unbind(1)
        return torch.native_group_norm(x, weight, bias, batch, channels, height * width, 2, 1e-5)[0]


if __name__ == "__main__":
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 8, 3), PackedNorm(8), torch.nn.SiLU(), torch.nn.Conv2d(8, 4, 3)]
    program = torch.export.export(torch.nn.Sequential(*layers).eval(), (torch.randn(2, 3, 16, 16),))
    torch.export.save(program, sys.argv[1])
