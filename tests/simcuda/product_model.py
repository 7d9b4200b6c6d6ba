"""A model of products on tensor cores, with the faults that the accuracy rule must tell from them.

As a program under `crossref simulate`, it prints the margins that docs/tensor-cores.md gives.
"""

import re
from dataclasses import dataclass

import torch
from torch_crossref import CheckFailed, assert_close

K = 16384


@dataclass(frozen=True)
class Cores:
    dtype: torch.dtype
    bits: int
    group: int
    run: int = K
    setting: str = ""

    def product(self, a, b):
        """a @ b in float64. Each term keeps `bits` fraction bits of the running sum."""
        a, b = (each.double() for each in (a, b))
        if self.dtype == torch.float32:
            a, b = (_cut(each, _exponent(each) - 10) for each in (a, b))
        run = min(self.run, a.shape[1])
        a, b = a[:, None].unflatten(2, (-1, run)), b.T[None].unflatten(2, (-1, run))
        terms, exponents = a * b, _exponent(a) + _exponent(b)
        total = torch.zeros_like(terms[..., :1])
        for some, theirs in zip(terms.split(self.group, -1), exponents.split(self.group, -1)):
            last = torch.maximum(theirs.amax(-1, True), _exponent(total)) - self.bits
            total = _cut(some, last).sum(-1, True) + _cut(total, last)
            total = _cut(total, _exponent(total) - min(self.bits, 23))
        return total.sum((-2, -1))

    def failure(self, result, a, b, dtype=torch.float32):
        """The message with which a result from a GPU fails, or None."""
        try:
            settings = {self.setting: True} if self.setting else None
            assert_close(result.to(dtype).cuda(), in_float32, a, b, settings=settings)
        except CheckFailed as error:
            return str(error)
        return None


def in_float32(a, b):
    return a.float() @ b.float()


def _exponent(x):
    return torch.where(x == 0, -400, torch.frexp(x).exponent - 1)


def _cut(x, exponent):
    unit = torch.exp2(exponent.double())
    return (x / unit).trunc() * unit


# The coarsest architecture for each type.
CORES = {
    "TF32, sm_80": Cores(torch.float32, 24, 4, setting="tf32"),
    "float16, sm_80": Cores(torch.float16, 24, 8),
    "bfloat16, sm_80": Cores(torch.bfloat16, 24, 8),
    "e4m3, sm_89": Cores(torch.float8_e4m3fn, 13, 16, 128),
}


def factors(dtype, one_sign, side=4, k=K):
    draw, generator = torch.rand if one_sign else torch.randn, torch.Generator().manual_seed(0)
    return [draw(sizes, generator=generator).to(dtype) for sizes in ((side, k), (k, side))]


def tile(a, b, terms):
    """What a kernel loses if it drops this many terms."""
    return a[:, -terms:].double() @ b[-terms:].double()


def in_half_type(a, b, dtype):
    """The product with an accumulator that is rounded after every 32 terms."""
    total = torch.zeros(len(a), b.shape[1], dtype=dtype)
    for left, right in zip(a.double().split(32, 1), b.double().split(32)):
        total = (total + left @ right).to(dtype)
    return total


def _share_of_limit(cores, result, a, b):
    """Finds by how much the error could grow. With TF32, only the error of the sum does."""
    exact = Cores(cores.dtype, 52, K).product(a, b)
    low, high = 0.0, 1.0
    for _ in range(7):
        middle = (low + high) / 2
        passes = cores.failure(exact + (result - exact) / middle, a, b) is None
        low, high = (low, middle) if passes else (middle, high)
    return f"{high:.2f}"


def _times_limit(message):
    found = re.search(r"the RMSE is \S+ \((\S+) noise units", message or "")
    return f"{float(found[1]) / 3:.3g}" if found else "fails" if message else "passes"


def main():
    print("cores, signs, output: sound; 32, 64 and 128 terms dropped; float16 and bfloat16 accumulators")
    for name, cores in CORES.items():
        for one_sign in (False, True):
            a, b = factors(cores.dtype, one_sign)
            sound = cores.product(a, b)
            faulty = [sound - tile(a, b, terms) for terms in (32, 64, 128)]
            faulty += [in_half_type(a, b, dtype) for dtype in (torch.float16, torch.bfloat16)]
            for dtype in (torch.float32, torch.float16, torch.bfloat16):
                first = _times_limit(cores.failure(sound, a, b, dtype))
                if dtype == torch.float32 and first == "passes":
                    first = _share_of_limit(cores, sound, a, b)
                rest = [_times_limit(cores.failure(each, a, b, dtype)) for each in faulty]
                print(f"{name}, {'one sign' if one_sign else 'mixed'}, {dtype}:", first, *rest, flush=True)


if __name__ == "__main__":
    main()
