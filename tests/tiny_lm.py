"""A BERT, a GPT-2 and a Llama of two narrow, random layers, saved as the published ones are."""

import json

import numpy as np
import safetensors.numpy
import tokenizers
from tokenizers import models, pre_tokenizers, trainers

from tests import tiny_llama

WIDTH = 32
_TEXT = [
    "I ask where the card is today at home. We wonder why a fee came now at the ATM!\n\n",
    "They want to know, you forgot: again here lately still abroad online. It's café 42?\n\n",
] * 3


def write(folder):
    """Into the folders that PPVAE_WEIGHTS is to hold."""
    rng = np.random.default_rng(0)
    _bert(folder / "all-MiniLM-L6-v2", rng)
    _gpt2(folder / "distilgpt2", rng)
    # With larger blocks or a smaller embedding, adapters could make no token likely.
    tiny_llama.write_model(folder / "SmolLM2-135M", text=_TEXT, spreads=(0.12, 0.45))


def _bert(folder, rng):
    tokenizer = tokenizers.Tokenizer(models.WordLevel(unk_token="[UNK]"))
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    trainer = trainers.WordLevelTrainer(special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(_TEXT, trainer)
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_padding(length=128)
    size = tokenizer.get_vocab_size()
    shapes = {"embeddings.LayerNorm": (WIDTH,), "embeddings.word_embeddings": (size, WIDTH)}
    shapes |= {"embeddings.position_embeddings": (64, WIDTH)}
    shapes |= {"embeddings.token_type_embeddings": (2, WIDTH)}
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            shapes[f"{layer}.attention.{name}"] = WIDTH, WIDTH
        shapes[f"{layer}.intermediate.dense"] = 48, WIDTH
        shapes[f"{layer}.output.dense"] = WIDTH, 48
        shapes[f"{layer}.attention.output.LayerNorm"] = shapes[f"{layer}.output.LayerNorm"] = (
            WIDTH,
        )
    settings = dict(model_type="bert", vocab_size=size, hidden_size=WIDTH, intermediate_size=48)
    settings |= dict(num_hidden_layers=2, num_attention_heads=4, layer_norm_eps=1e-12)
    _save(folder, settings | {"max_position_embeddings": 64}, tokenizer, _draw(shapes, 0, rng))


def _gpt2(folder, rng):
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(_TEXT, trainer)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    size = tokenizer.get_vocab_size()
    shapes = {"wte": (size, WIDTH), "wpe": (160, WIDTH), "ln_f": (WIDTH,)}
    for h in ("h.0", "h.1"):
        shapes |= {f"{h}.ln_1": (WIDTH,), f"{h}.attn.c_attn": (WIDTH, 3 * WIDTH)}
        shapes |= {f"{h}.ln_2": (WIDTH,), f"{h}.attn.c_proj": (WIDTH, WIDTH)}
        shapes |= {f"{h}.mlp.c_fc": (WIDTH, 4 * WIDTH), f"{h}.mlp.c_proj": (4 * WIDTH, WIDTH)}
    arrays = {f"transformer.{name}": x for name, x in _draw(shapes, -1, rng).items()}
    arrays["transformer.wte.weight"] *= 3  # Or no token could get likely.
    settings = dict(model_type="gpt2", vocab_size=size, n_positions=160, n_embd=WIDTH)
    settings |= dict(n_layer=2, n_head=2, bos_token_id=size - 1, eos_token_id=size - 1)
    _save(folder, settings, tokenizer, arrays)


def _draw(shapes, output_axis, rng):
    arrays = {}
    for name, shape in shapes.items():
        arrays[f"{name}.weight"] = np.float32(rng.normal(len(shape) == 1, 0.15, shape))
        if not name.endswith(("_embeddings", "wte", "wpe")):
            arrays[f"{name}.bias"] = np.float32(rng.normal(0, 0.1, shape[output_axis]))
    return arrays


def _save(folder, settings, tokenizer, arrays):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(settings))
    tokenizer.save(str(folder / "tokenizer.json"))
    safetensors.numpy.save_file(arrays, folder / "model.safetensors", {"format": "pt"})
