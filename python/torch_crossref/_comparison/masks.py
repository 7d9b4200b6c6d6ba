"""Attention masks, and the padded positions that they mark. Correct kernels differ at those."""

from collections.abc import Mapping, Sequence

import torch

from .recording import Call
from .store import Stored

#: How the names of a decoder's arguments start, in transformers and in nn.Transformer.
_OF_DECODERS = ("decoder_", "tgt")


def padding_in(name: str, tensor: torch.Tensor) -> torch.Tensor | None:
    """If the argument is a mask that marks padding, which tokens of each sequence are real."""
    if name in ("attention_mask", "decoder_attention_mask") and tensor.dim() == 2:
        real = tensor != 0 if ((tensor == 0) | (tensor == 1)).all() else torch.tensor(True)
    elif name in ("src_key_padding_mask", "tgt_key_padding_mask") and tensor.dim() == 2:
        real = tensor == 0
    elif "mask" in name and tensor.dim() == 4 and (mask := visible(tensor)) is not None and mask.shape[2] > 1:
        # A query that may attend to nothing has no right result.
        real = mask.any(3).any(1)
    else:
        return None
    return None if real.all() or not real.any() else real


def without_padding(shape: Sequence[int], padding: torch.Tensor | None) -> torch.Tensor | None:
    """Which elements belong to real tokens, as a mask that broadcasts."""
    if padding is None or not shape:
        return None
    real = padding != 0
    batch, length = real.shape
    if len(shape) == 4 and shape[0] == batch and (shape[2] == length or shape[1] != length):
        # A static cache is longer than the tokens so far, and one with a sliding window keeps the last.
        if shape[2] >= length:
            return torch.cat([real, real.new_ones(batch, shape[2] - length)], 1)[:, None, :, None]
        return real[:, None, length - shape[2] :, None] if real[:, -1].all() else None
    if len(shape) > 2 and tuple(shape[:2]) == (batch, length):
        return real.view(batch, length, *[1] * (len(shape) - 2))
    return real.view(-1, 1) if len(shape) == 2 and shape[0] == batch * length else None


def visible(mask: torch.Tensor) -> torch.Tensor | None:
    """An attention mask as booleans, from either of its usual forms. None for any other tensor."""
    if mask.dtype is torch.bool:
        return mask
    if not mask.is_floating_point() or mask.dtype.itemsize < 2:
        return None
    return mask == 0 if ((mask == 0) | (mask <= -1e4 * 0.99)).all() else None


def is_implied(mask: torch.Tensor) -> bool:
    """Whether passing no mask may mean the same: all is visible, or all that is not in the future."""
    rows, columns = mask.shape[-2:]
    seen = int(mask[..., -1, :].sum(-1).max())
    causal = torch.ones(rows, columns, dtype=torch.bool).tril(seen - rows)
    return bool(mask.all() or (mask == causal).all())


def assign_padding(calls: Sequence[Call], found: Mapping[str, Stored]) -> None:
    """Takes an outermost call with those inside it, and their masks' padding by name, the outermost first."""
    names = {name for call in calls for name in call.inputs}
    usual = next((each for name, each in found.items() if not name.startswith(_OF_DECODERS)), None)
    if not any(name.startswith(("encoder_", *_OF_DECODERS)) for name in names):
        for call in calls:
            call.padding = usual
        return
    # The decoder's sequences may be as long as the encoder's, and are padded in another way.
    of_decoder = next((each for name, each in found.items() if name.startswith(_OF_DECODERS)), None)
    for call in calls:
        call.padding = usual if "encoder" in call.path.split(".") else of_decoder
        call.encoder_padding = usual
