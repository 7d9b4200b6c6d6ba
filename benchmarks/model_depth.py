"""Measures `crossref bisect` on one model at two depths. Its blocks share their weights.

python benchmarks/model_depth.py build/bin/crossref
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import torch

WIDTH = 64
ROWS = 8192


class Deep(torch.nn.Module):
    def __init__(self, depth: int) -> None:
        super().__init__()
        self.depth = depth
        self.norm = torch.nn.LayerNorm(WIDTH)
        self.linear = torch.nn.Linear(WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for _ in range(self.depth):
            x = x + self.linear(self.norm(x)).tanh()
        return x


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures bisect's time and memory against depth.")
    parser.add_argument("crossref")
    program = parser.parse_args().crossref
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "deep.pt2"
        for depth in (10, 100):
            torch.export.save(torch.export.export(Deep(depth), (torch.randn(ROWS, WIDTH),)), path)
            # A child of this process would count PyTorch's memory as its own, so GNU time stands between.
            figures = f"{depth} blocks: %e s, largest process %M KiB"
            subprocess.run(
                ["time", "-f", figures, program, "bisect", path], check=True, stdout=subprocess.DEVNULL
            )


if __name__ == "__main__":
    main()
