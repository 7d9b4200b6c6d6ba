"""Six models from transformers, with their inputs and the ways in which programs use them.

Five have pretrained weights from Hugging Face, and Mixtral has seeded ones. The tiny form of each has the
same classes, two layers and seeded weights, and downloads nothing.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers
from torch.nn import Module

Keywords = dict[str, Any]

SENTENCES = [
    "The ferry leaves the harbour at seven, and reaches the island shortly before the market opens.",
    "Rain is expected in the north by Thursday evening.",
]
TRANSLATIONS = [
    "Die Fähre verlässt den Hafen um sieben und erreicht die Insel kurz vor Marktbeginn.",
    "Im Norden wird bis Donnerstagabend Regen erwartet.",
]
STEPS = 7  # The prefill and six decode steps.
TINY_VOCABULARY = 128
TINY_TEXT = {"vocab_size": TINY_VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
TINY_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}


@dataclass(frozen=True)
class Subject:
    """A model, and what it is called with."""

    architecture: Any  # The model's class.
    checkpoint: str | None  # Without one, the weights are seeded.
    config: Keywords  # With a checkpoint, only what differs from its own.
    inputs: Keywords
    labels: torch.Tensor | None = None
    prompts: dict[str, Keywords] = field(default_factory=dict)  # The arguments of generate(), by use.
    prompt_length: int = 0  # How many tokens the cache holds after the prefill of "generate".

    @property
    def uses(self) -> list[str]:
        return ["forward", *self.prompts, "train"]

    def load(self, dtype: torch.dtype, attention: str) -> Module:
        options = {"dtype": dtype, "attn_implementation": attention}
        if self.checkpoint:
            return self.architecture.from_pretrained(self.checkpoint, **options, **self.config)
        config = self.architecture.config_class(**self.config)
        return seeded(self.architecture._from_config(config, **options)).eval()

    def run(self, use: str, model: Module) -> Any:
        """One of `uses`, or "backward". For "train", the caller puts the model in training mode."""
        inputs = cast(self.prompts.get(use, self.inputs), model.dtype)
        if use in self.prompts:
            return model.generate(**inputs, min_new_tokens=STEPS, max_new_tokens=STEPS, do_sample=False)
        if use == "forward":
            with torch.no_grad():
                return model(**inputs)
        with torch.autocast("cpu", torch.bfloat16, enabled=use == "train"):
            if self.labels is None:
                loss = model(**inputs).last_hidden_state.float().mean(1).sub(1).square().mean()
            else:
                loss = model(**inputs, labels=self.labels).loss
        loss.backward()
        return loss


def cast(inputs: Keywords, dtype: torch.dtype) -> Keywords:
    return {k: v.to(dtype) if torch.is_tensor(v) and v.is_floating_point() else v for k, v in inputs.items()}


def seeded(model: Module) -> Module:
    """The library's initial weights are so small that attention would be uniform, and ignore positions."""
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            noise = torch.randn(weight.shape, generator=generator)
            if weight.dim() == 1:
                weight.copy_(0.1 * noise + (0 if name.endswith("bias") else 1))
            elif "embed" in name or "token" in name:
                weight.copy_(0.02 * noise)
            else:
                weight.copy_(noise / math.sqrt(weight[0].numel() if "conv" in name else weight.shape[-1]))
    return model


def tokens(checkpoint: str | None, texts: list[str], side: str = "right") -> Keywords:
    """A padded batch. A model without a checkpoint gets one token for each word."""
    if checkpoint:
        tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint, padding_side=side)
        return dict(tokenizer(texts, padding=True, return_tensors="pt"))
    rows = [[3 + zlib.crc32(word.encode()) % (TINY_VOCABULARY - 3) for word in t.split()] for t in texts]
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, padding_side=side)
    return {"input_ids": ids, "attention_mask": (ids != 0).long()}


def labels_of(batch: Keywords) -> torch.Tensor:
    return batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)


def vowels(seconds: int) -> torch.Tensor:
    """A voice at 16 kHz whose pitch falls and whose formant moves, in three syllables a second."""
    time = torch.arange(16000 * seconds) / 16000
    pitch = 160 - 40 * time / seconds
    phase = 2 * math.pi * pitch.cumsum(0) / 16000
    formant = 900 + 500 * torch.sin(2 * math.pi * 1.3 * time)
    harmonics = torch.arange(1, 25)[:, None]
    strength = torch.exp(-(((harmonics * pitch - formant) / 300) ** 2)) + 0.5 / harmonics
    return 0.1 * (strength * torch.sin(harmonics * phase)).sum(0) * torch.sin(3 * math.pi * time) ** 2


def landscape(size: int) -> torch.Tensor:
    """A sun in a graded sky, over a striped field, with some grain."""
    y, x = torch.meshgrid(torch.linspace(0, 1, size), torch.linspace(0, 1, size), indexing="ij")
    sky = torch.stack([0.3 + 0.5 * y, 0.5 + 0.4 * y, 1 - 0.1 * y])
    ground = torch.tensor([0.3, 0.5, 0.1])[:, None, None] * (1 + 0.4 * torch.sin(40 * (x - 0.5) / (y + 0.1)))
    image = torch.where(y > 0.6 + 0.05 * torch.sin(7 * x), ground, sky)
    image = torch.where(
        torch.hypot(x - 0.7, y - 0.25) < 0.12, torch.tensor([1, 0.9, 0.3])[:, None, None], image
    )
    grain = torch.randn(image.shape, generator=torch.Generator().manual_seed(0))
    return ((image + 0.02 * grain - 0.45) / 0.225)[None]


def language_model(architecture: Any, checkpoint: str | None, config: Keywords) -> Subject:
    batch, prompt = tokens(checkpoint, SENTENCES), tokens(checkpoint, SENTENCES[1:])
    return Subject(
        architecture,
        checkpoint,
        config | {"attention_dropout": 0.1},
        batch,
        labels_of(batch),
        {"generate": prompt, "generate-padded": tokens(checkpoint, SENTENCES, "left")},
        prompt["input_ids"].shape[1],
    )


def smollm2(tiny: bool) -> Subject:
    if not tiny:
        return language_model(transformers.LlamaForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct", {})
    config = {"intermediate_size": 64, "num_key_value_heads": 2, "rms_norm_eps": 1e-5, "rope_theta": 1e5}
    return language_model(transformers.LlamaForCausalLM, None, TINY_TEXT | TINY_SIZES | config)


def mixtral(tiny: bool) -> Subject:
    width = 32 if tiny else 128
    config = {
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 2 if tiny else 4,
        "num_key_value_heads": 2,
        "num_local_experts": 4 if tiny else 8,
        "sliding_window": 12,
    }
    return language_model(transformers.MixtralForCausalLM, None, TINY_TEXT | TINY_SIZES | config)


def t5(tiny: bool) -> Subject:
    checkpoint = None if tiny else "google-t5/t5-small"
    config = {
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 64,
        "num_layers": 2,
        "num_heads": 4,
        "decoder_start_token_id": 0,
    }
    source = tokens(checkpoint, [f"translate English to German: {text}" for text in SENTENCES])
    target = tokens(checkpoint, TRANSLATIONS)
    return Subject(
        transformers.T5ForConditionalGeneration,
        checkpoint,
        TINY_TEXT | config if tiny else {},
        source | {"decoder_input_ids": torch.nn.functional.pad(target["input_ids"], (1, -1))},
        labels_of(target),
        {"generate": source},
        1,
    )


def whisper(tiny: bool) -> Subject:
    checkpoint = None if tiny else "openai/whisper-tiny"
    config: Keywords = {"dropout": 0.1}
    if tiny:
        config |= TINY_TEXT | {"d_model": 32, "max_source_positions": 50, "decoder_start_token_id": 1}
        config |= {"begin_suppress_tokens": None}
        for part in ("encoder", "decoder"):
            config |= {f"{part}_layers": 2, f"{part}_attention_heads": 4, f"{part}_ffn_dim": 64}
    extractor = transformers.WhisperFeatureExtractor(chunk_length=1 if tiny else 30)
    sound = dict(extractor(vowels(1 if tiny else 4).numpy(), sampling_rate=16000, return_tensors="pt"))
    text = tokens(checkpoint, SENTENCES[1:])["input_ids"]
    return Subject(
        transformers.WhisperForConditionalGeneration,
        checkpoint,
        config,
        sound | {"decoder_input_ids": text[:, :-1]},
        text[:, 1:],
        {"generate": sound if tiny else sound | {"language": "en", "task": "transcribe"}},
        1 if tiny else 4,
    )


def minilm(tiny: bool) -> Subject:
    checkpoint = None if tiny else "sentence-transformers/all-MiniLM-L6-v2"
    config = TINY_TEXT | TINY_SIZES | {"intermediate_size": 64} if tiny else {}
    return Subject(transformers.BertModel, checkpoint, config, tokens(checkpoint, SENTENCES))


def dinov2(tiny: bool) -> Subject:
    return Subject(
        transformers.Dinov2Model,
        None if tiny else "facebook/dinov2-small",
        {"hidden_dropout_prob": 0.1} | (TINY_SIZES | {"image_size": 70} if tiny else {}),
        {"pixel_values": landscape(56 if tiny else 224)},
    )


SUBJECTS: dict[str, Callable[[bool], Subject]] = {
    f.__name__: f for f in (smollm2, t5, whisper, minilm, dinov2, mixtral)
}
