"""Every setting and its default. The defaults pretrain on Yelp with our recipe."""

import numbers
import os
import pathlib
import runpy

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from ppvae_jax.errors import UserError, check_types

PLUGIN_METHODS = (
    "ours",
    "ours-greedy",  # Our plugins, used as the paper uses its own: one latent, decoded once.
    "ppvae",  # Equation 5.
    "ppvae-single",  # Equation 3.
)
SEMI_SUPERVISED = ("s-vae", "ctrl-gen")  # They train on the corpus, once for each task.
METHODS = (*PLUGIN_METHODS, *SEMI_SUPERVISED, "fine-tune")


def defaults() -> ConfigDict:
    """A new config with every key at its default, for a config file to change and return.

    Example:
      def get_config():
          config = defaults()
          config.ours.beta = 2.0
          return config
    """
    config = ConfigDict()
    config.seed = 0  # Of drawn examples, plugins and samples.
    config.repeats = 1  # How many seeds, from that one up, the scores are averaged over.
    config.methods = ("ppvae", "ours")  # Any of METHODS, and on `english` the bare "prompt".
    config.samples = 10_000  # Sentences generated and scored for each condition.
    config.variety = 1.0  # Of the method ours, as `--variety` is.
    config.precision = "auto"  # float32, bfloat16, or auto: bfloat16 where it is faster.
    config.checkpoint_seconds = 180.0  # The most training that a killed run loses.
    config.mesh = {"fsdp": 1}  # Over how many devices weights and optimizer state are sharded.
    config.data = {
        "name": "yelp",  # A module of ppvae_jax.data.corpora, or custom: `file`.
        "file": placeholder(str),  # A labelled table. With no tasks, its labels are the one task.
        "text_column": placeholder(str),  # Unset, these two are found.
        "label_column": placeholder(str),
        "dir": placeholder(str),  # A folder with the corpus. Unset, it is downloaded if needed.
        "cache": "~/.cache/ppvae_jax",  # For downloads, prepared corpora and token files.
        "max_words": 15,  # Longer sentences are left out of the corpus.
        "examples": "paper",  # paper, shipped, drawn (from test), or a folder of CONDITION.txt.
        "num_examples": 200,  # The most examples that a condition uses.
    }
    config.tasks = {
        "sentiment": task(("negative", "positive"), gamma=0.1),
        "length": task(("short", "medium", "long"), gamma=0.003, word_limits=(3, 11)),
    }
    config.backbone = _backbone()
    # Other published models for `backbone.restore = "english"`, by their Hub names or folders.
    config.english = {"encoder": placeholder(str), "decoder": placeholder(str)}
    config.plugin = _plugin()  # Of the methods ppvae and ppvae-single.
    config.ours = _ours()  # Of the methods ours and ours-greedy.
    config.s_vae = _semi_supervised(
        free_nats=5.0,  # Of a sentence's KL. More is more varied, and less often on condition.
        labelled_weight=3.0,  # Of an example's bound, against that of a sentence of the corpus.
        alpha=150.0,  # The weight of the classifier's loss.
    )
    config.ctrl_gen = _semi_supervised(
        free_nats=10.0,
        warmup=0.2,  # The share of the steps that train only the base VAE and the discriminator.
        lambda_c=3.0,  # The weights of the generator's two losses on its own samples,
        lambda_z=0.1,
        lambda_u=0.1,  # of the discriminator's,
        entropy_weight=0.1,  # and of the entropy within that.
    )
    config.fine_tune = {
        "steps": 100,
        "batch_size": 32,
        "learning_rate": 5e-4,
        "scale": 0.5,  # Of the prior. Our decoder takes a shorter latent as a hint.
    }
    config.sweep = {  # One more `ppvae` plugin for each value, all in one vmapped run.
        "condition": "long",
        "beta": (),  # Table 6 has (0, 2, 5, 10).
        "gamma": (),
    }
    config.judge = {
        "seed": 0,
        "vocab_size": 10_000,
        "width": 100,  # Of the word embedding.
        "filters": 400,  # Each three words wide.
        "steps": 2_500,
        "batch_size": 256,
        "learning_rate": 2e-3,
    }
    config.fluency = {
        "model": placeholder(str),  # Such as distilbert/distilgpt2. Unset: no perplexity.
        "sentences": 500,  # The first so many of each condition are scored.
    }
    return config


def task(
    conditions: tuple[str, ...], gamma: float, word_limits: tuple[int, ...] = ()
) -> ConfigDict:
    """Conditions that exclude each other, and so are each other's negatives.

    Args:
      conditions: Their names.
      gamma: The weight of the negatives in Equation 5.
      word_limits: The most words of each condition but the last. With these, a sentence's condition
        is counted. Without, a judge learns conditions that are labels of the corpus. Any others
        get every score but accuracy.

    Example:
      config.tasks.length = task(("short", "long"), gamma=0.003, word_limits=(5,))
    """
    check_types(tuple | list, conditions=conditions, word_limits=word_limits)
    check_types(numbers.Real, gamma=gamma)
    return ConfigDict({"conditions": conditions, "gamma": gamma, "word_limits": word_limits})


def _backbone() -> ConfigDict:
    config = ConfigDict()
    config.restore = placeholder(str)  # A model folder or a shipped model's name. Unset: pretrain.
    config.seed = 0
    config.subwords = True  # Or whole words, with one token for all that are unknown.
    config.vocab_size = 8_000
    config.max_tokens = 23  # The longest sentence that it trains on, and that it writes.
    config.model = {
        "width": 192,  # Of the embedding and of attention.
        "latent_size": 128,  # The paper's d_g.
        "sphere": True,  # Scale every posterior mean to the same length.
        "gru_units": 128,  # In each direction.
        "layers": 3,
        "heads": 4,
        "mlp_width": 768,  # 0: one dense layer in place of the MLP.
        "concat_latent": False,  # Append z before each block, as the authors do, or add it.
        "post_norm": False,  # Normalise after each residual branch, or before it.
        "authors_layers": False,  # The layers of the authors' code, as `PretrainVAE` lists them.
    }
    config.loss = {
        "critic_weight": 0.0,  # Equation 2's lambda. At 0 there is no critic.
        "critic_steps": 3,  # Its updates for each of the autoencoder's.
        "critic_k": 2.0,  # The Wasserstein divergence's coefficient,
        "critic_p": 6.0,  # and its power.
        "kl_weight": 0.002,  # Of a sentence's KL, against the mean loss of a token.
        "word_mask": 0.1,  # The share of words hidden from the encoder.
        "blur_share": 0.6,  # The share of latents that reach the decoder through noise.
        "softmax_samples": 1_024,  # Words that stand in for the vocabulary in training. 0: all.
    }
    config.optimizer = "muon"  # muon (with warm-up and decay) or adam (constant, beta_1 = 0).
    config.learning_rate = 4e-3
    config.batch_size = 256  # Sentences, on average, over all devices.
    config.steps = 18_000
    config.log_every = 10  # Steps that run as one program. A signal may wait for two programs.
    config.eval_every = 1_000  # Steps between measurements on dev.
    config.eval_sentences = 2_000
    return config


def _plugin() -> ConfigDict:
    """Section 5.4."""
    config = ConfigDict()
    config.latent_size = 20  # The paper's d_c.
    config.beta = 5.0  # The KL to aim for, in nats.
    config.objective = "capped"  # Or uncapped, printed, single, or MODULE:FUNCTION.
    config.learning_rate = 3e-4
    config.batch_size = 128
    config.steps = 20_000
    config.per_device = 32  # The most plugins that a device trains at once. More wait their turn.
    return config


def _ours() -> ConfigDict:
    """A key that is unset takes the model's own value, or else that of `tuning.OURS`."""
    config = ConfigDict()
    config.latent_size = 20
    config.beta = 5.0
    config.gate_noise = placeholder(float)  # On all that a gate with up to two rivals learns from.
    config.self_training = placeholder(float)  # The weight of its verdicts on unlabelled latents.
    config.learning_rate = 5e-3
    config.batch_size = placeholder(int)
    config.steps = placeholder(int)
    config.per_device = 32
    config.sampling = {
        "scale": placeholder(float),  # Of the latent. More is surer to be on condition.
        "most_scale": placeholder(float),  # An unset scale grows with many rivals, up to this.
        "noise": placeholder(float),  # Added to the latent. More is more varied, and less fluent.
        "drafts": placeholder(int),  # The most texts that are written for each that is kept.
        "strictness": placeholder(float),  # The share of its examples under a gate's margin,
        "margin_share": placeholder(float),  # and the share of that which a draft must reach.
        "temperature": placeholder(float),  # Above 0, each token is drawn,
        "min_p": placeholder(float),  # from those at least this share as likely as the likeliest.
        "opening_heat": placeholder(float),  # The first two tokens' is higher by this share.
        # Nats for a token that ends a phrase of the corpus. Above 0, pretraining keeps the phrases
        # in the model, which helps with 100,000 texts or more, and lets parts of them be read.
        "phrase_bonus": placeholder(float),
    }
    return config


def _semi_supervised(**own: float) -> ConfigDict:
    config = ConfigDict(own)
    config.latent_size = 32
    config.learning_rate = 3e-4  # Of the backbone's weights,
    config.new_learning_rate = 1e-2  # and of the layers that are added to it.
    config.batch_size = 64  # Sentences of the corpus. About a third as many examples join them.
    config.steps = 300
    return config


def use_paper_recipe(config: ConfigDict, critic_weight: float, words: int) -> None:
    """Sections 5.3 and 5.4, and the authors' code where they are silent.

    Args:
      config: It is changed in place.
      critic_weight: Equation 2's lambda.
      words: The size of the vocabulary.

    Example:
      use_paper_recipe(config, critic_weight=20.0, words=8_900)  # As for Yelp.
    """
    check_types(ConfigDict, config=config)
    check_types(numbers.Real, critic_weight=critic_weight)
    check_types(numbers.Integral, words=words)
    config.methods = (*SEMI_SUPERVISED, "ppvae-single", "ppvae")
    config.precision, config.fine_tune.scale = "float32", 1.0
    backbone = config.backbone
    backbone.update(subwords=False, vocab_size=words, max_tokens=config.data.max_words)
    # The paper says 256 GRU units. The code has 150, with which the paper's 6.5M parameters hold.
    backbone.model.update(width=256, latent_size=128, gru_units=150, layers=3, heads=8)
    backbone.model.update(mlp_width=0, sphere=False, concat_latent=True, post_norm=True)
    backbone.model.authors_layers = True
    backbone.loss.update(critic_weight=critic_weight, kl_weight=0.0)
    backbone.loss.update(word_mask=0.0, blur_share=0.0, softmax_samples=0)
    backbone.update(optimizer="adam", learning_rate=5e-4, batch_size=512, steps=300_000)


def use_small_backbone(backbone: ConfigDict) -> None:
    """For some thousands of sentences, or a quarter of an hour on a CPU.

    Args:
      backbone: A config's `backbone`. It is changed in place.

    Example:
      use_small_backbone(config.backbone)
    """
    check_types(ConfigDict, backbone=backbone)
    backbone.model.update(width=128, latent_size=64, layers=2, mlp_width=512)
    backbone.batch_size = 128


def use_language_model(config: ConfigDict) -> None:
    """The second kind of backbone, for English: two pretrained models, joined by the latent.

    Args:
      config: Its `backbone` is replaced.

    Example:
      use_language_model(config)
      config.backbone.base.decoder = "HuggingFaceTB/SmolLM2-360M"
    """
    check_types(ConfigDict, config=config)
    backbone = ConfigDict({"restore": placeholder(str), "seed": 0})
    backbone.base = {  # Each is a model on the Hugging Face Hub, or a folder.
        "encoder": "sentence-transformers/all-MiniLM-L6-v2",  # A BERT.
        "decoder": "HuggingFaceTB/SmolLM2-135M",  # A Llama, Qwen2, Qwen3 or GPT-2.
    }
    backbone.vocab_size = 14_000  # The decoder's first so many tokens are kept, and the corpus's.
    backbone.max_tokens = 32
    backbone.model = {"latent_size": 64, "rank": 16}  # The rank is of the decoder's adapters.
    backbone.loss = {"blur_share": 0.3}
    backbone.update(learning_rate=1e-3, batch_size=16, steps=2_000)
    backbone.update(log_every=5, eval_every=500, eval_sentences=64)
    with config.ignore_type():
        config.backbone = backbone


def load(path: str | os.PathLike[str]) -> ConfigDict:
    """The config that a file defines.

    Args:
      path: A Python file with a `get_config()`. configs/NAME.py may name a shipped one.

    Example:
      config = load("configs/yelp.py")
    """
    if not (isinstance(path, str | os.PathLike) and os.path.isfile(locate(path))):
        raise UserError(
            f"path is {path!r:.80}, but must be a config's file, as configs/yelp.py is."
        )
    return runpy.run_path(locate(path))["get_config"]()


def locate(path: str | os.PathLike[str]) -> str:
    """Where there is no such file, configs/NAME.py means the shipped config."""
    file, package = pathlib.Path(path), pathlib.Path(__file__).parent
    if file.parent == pathlib.Path("configs"):
        for place in (file, package / file, package.parent / file):  # A wheel's, a checkout's.
            if place.is_file():
                return os.fspath(place)
    return os.fspath(path)
