"""Exports real models for `crossref model` and `crossref bisect`.

    pip install torch timm transformers
    python examples/models/export.py FOLDER [NAME]...

ResNet-18, ViT and DistilGPT-2 get their pretrained weights from Hugging Face.
GhostNet and CaiT get seeded ones.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import transformers

Example = tuple[torch.nn.Module, torch.Tensor]

SENTENCE = (
    "A kernel is right when its error is no more than the rounding of its inputs and its sums explains."
)


class Logits(torch.nn.Module):
    """Gives a transformers model one plain output."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(x).logits
        return logits


def images(count: int = 1) -> torch.Tensor:
    """Smooth noise, which drives a trained network more like a photograph than white noise does."""
    coarse = torch.randn(count, 3, 14, 14)
    return torch.nn.functional.interpolate(coarse, size=224, mode="bicubic") + 0.2 * torch.randn(
        count, 3, 224, 224
    )


def resnet18() -> Example:
    return timm.create_model("resnet18.a1_in1k", pretrained=True), images()


def vit() -> Example:
    return Logits(
        transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    ), images()


def distilgpt2() -> Example:
    name = "distilbert/distilgpt2"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(SENTENCE, return_tensors="pt").input_ids
    return Logits(transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False)), tokens


def ghostnet() -> Example:
    model = timm.create_model("ghostnet_100")
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    # Without statistics that fit the weights, the activations would fade to nothing.
    with torch.no_grad():
        model.train()(images(8))
    return model, images()


def cait() -> Example:
    # The default layer scale, 1e-5, would keep every block from reaching the output.
    return timm.create_model("cait_xxs24_224", depth=6, init_values=0.1), images()


MODELS: dict[str, Callable[[], Example]] = {
    f.__name__: f for f in (resnet18, vit, distilgpt2, ghostnet, cait)
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Exports real models as .pt2 files.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=f"of {', '.join(MODELS)} (default: all)")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MODELS):
        parser.error(f"unknown model {min(unknown)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.names or MODELS:
        torch.manual_seed(0)
        model, x = MODELS[name]()
        path = options.folder / f"{name}.pt2"
        torch.export.save(torch.export.export(model.eval(), (x,)), path)
        print(path)


if __name__ == "__main__":
    main()
