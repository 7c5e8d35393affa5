"""Llama-family models of two narrow layers with random weights, saved as the published ones are."""

import json
import re
import string

import ml_dtypes
import numpy as np
import safetensors.numpy
import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

from ppvae_jax.backbone.published import hub

_TEXT = [
    "Messages about a card:\n- I ask where the card is today at home.\n- Why did a fee come?\n",
    "- They want to know, you forgot: again here lately still abroad online. It's café 42!\n",
] * 3
_WIDTH, _HIDDEN, _HEADS, _KEY_HEADS, _LAYERS = 32, 48, 4, 2, 2


class Recombiner:
    """A `Completer` that takes each word from one of its prompt's examples, at the same place."""

    def __init__(self, folder, *_):
        self.tokenizer = hub.tokenizer(folder)

    def complete(self, prompts, prompt_N, uniform_NxT, *_):
        texts = self.tokenizer.decode_batch(prompts)
        lines = (self.line(texts[p], u) for p, u in zip(prompt_N, uniform_NxT, strict=True))
        return [self.tokenizer.encode(f" {line}\n").ids for line in lines]

    def line(self, prompt, uniform_T):
        topic, *listed = prompt.rpartition("Topic: ")[2].splitlines()
        examples = [line.split()[1:] for line in listed[1:-1]] or [topic.split()]
        words = []
        for place, uniform in enumerate(uniform_T):
            words += examples[int(uniform * len(examples))][place : place + 1]
            if re.search(r"[.?!]$", words[-1]):
                break
        return " ".join(words)


def write(folder):
    """Into the folder that PPVAE_WEIGHTS is to hold for the default decoder."""
    return write_model(folder / "SmolLM2-360M", rope_theta=100_000, tie_word_embeddings=True)


def write_model(
    folder, model_type="llama", text=_TEXT, spreads=(0.25, 0.25), tokenizer=None, **settings
):
    """One with these keys in its config.json, and the bfloat16 arrays that they call for.

    `spreads` are those of its blocks' weights, and of the others.
    """
    tokenizer = tokenizer or _tokenizer(text)
    settings = dict(
        model_type=model_type,
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=_WIDTH,
        intermediate_size=_HIDDEN,
        num_hidden_layers=_LAYERS,
        num_attention_heads=_HEADS,
        num_key_value_heads=_KEY_HEADS,
        max_position_embeddings=8_192,
        rms_norm_eps=1e-5,
        bos_token_id=0,
        eos_token_id=0,
        **settings,
    )
    rng = np.random.default_rng(0)
    arrays = {}
    for name, shape in _shapes(settings).items():
        mean, spread = name.endswith("norm.weight"), spreads[".layers." not in name]
        arrays[name] = rng.normal(mean, spread, shape).astype(ml_dtypes.bfloat16)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(settings))
    tokenizer.save(str(folder / "tokenizer.json"))
    safetensors.numpy.save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    return folder


def sentencepiece():
    """A tokenizer as Llama 2's: a space is part of the next word, but alone before a digit."""
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "▁a"]
    pieces += string.ascii_letters + string.digits
    vocabulary = {piece: i for i, piece in enumerate(pieces)}
    tokenizer = tokenizers.Tokenizer(models.BPE(vocabulary, [("▁", "a")], byte_fallback=True))
    tokenizer.add_special_tokens(pieces[:3])
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(left=1)])
    return tokenizer


def _tokenizer(text):
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|endoftext|>"],
        show_progress=False,
    )
    tokenizer.train_from_iterator(text, trainer)
    return tokenizer


def _shapes(settings):
    size, kind = settings.get("head_dim", _WIDTH // _HEADS), settings["model_type"]
    block = {"input_layernorm": (_WIDTH,), "post_attention_layernorm": (_WIDTH,)}
    block |= {f"self_attn.{n}_proj": (_KEY_HEADS * size, _WIDTH) for n in "kv"}
    block |= {"self_attn.q_proj": (_HEADS * size, _WIDTH)}
    block |= {"self_attn.o_proj": (_WIDTH, _HEADS * size), "mlp.down_proj": (_WIDTH, _HIDDEN)}
    block |= {f"mlp.{n}_proj": (_HIDDEN, _WIDTH) for n in ("gate", "up")}
    if kind == "qwen3":
        block |= {f"self_attn.{n}_norm": (size,) for n in "qk"}
    arrays = {f"{name}.weight": shape for name, shape in block.items()}
    for n in "qkv" if kind == "qwen2" else "qkvo" if settings.get("attention_bias") else "":
        arrays[f"self_attn.{n}_proj.bias"] = block[f"self_attn.{n}_proj"][:1]
    shapes = {f"model.layers.{i}.{n}": shape for i in range(_LAYERS) for n, shape in arrays.items()}
    shapes["model.embed_tokens.weight"] = settings["vocab_size"], _WIDTH
    shapes["model.norm.weight"] = (_WIDTH,)
    if not settings.get("tie_word_embeddings"):
        shapes["lm_head.weight"] = settings["vocab_size"], _WIDTH
    return shapes
