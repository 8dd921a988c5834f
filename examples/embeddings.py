"""Rank sentences by how close their meaning is to a query, with all-MiniLM-L6-v2 as one fused function.

    python examples/embeddings.py [QUERY [SENTENCE ...]] [--model NAME_OR_FOLDER] [--device SPEC]

The model is downloaded from the Hugging Face hub (90 MB), unless --model is a folder with its config.json,
tokenizer.json and model.safetensors. Needs huggingface_hub, safetensors and tokenizers.
"""

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import kernelbay as kb
import kernelbay_array_api as xp

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MOST_TOKENS = 256  # as the model's own sentence_bert_config.json says
QUERY = "How do I make my program run faster?"
SENTENCES = [
    "The cat slept on the warm windowsill all afternoon.",
    "Profile the code first, and then optimise its slowest loop.",
    "She ran the marathon in under four hours.",
    "Add the flour and stir until the sauce thickens.",
]


def encoder(weights: dict[str, kb.Array], config: dict) -> Callable[..., kb.Array]:
    """Return BERT as a function from token numbers and their mask to a unit vector for each sentence."""

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def layer_norm(x, name):
        centred = x - xp.mean(x, axis=-1, keepdims=True)
        deviation = xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + config["layer_norm_eps"])
        return centred / deviation * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def attention(x, mask, name):
        def heads(part):
            split = xp.reshape(linear(x, f"{name}.{part}"), (*x.shape[:2], config["num_attention_heads"], -1))
            return xp.permute_dims(split, (0, 2, 1, 3))

        query, key, value = heads("query"), heads("key"), heads("value")
        scores = xp.where(mask[:, None, None, :], query @ key.mT / math.sqrt(key.shape[-1]), -math.inf)
        shares = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
        mixed = shares / xp.sum(shares, axis=-1, keepdims=True) @ value
        return xp.reshape(xp.permute_dims(mixed, (0, 2, 1, 3)), x.shape)

    def layer(x, mask, name):
        attended = linear(attention(x, mask, f"{name}.attention.self"), f"{name}.attention.output.dense")
        x = layer_norm(x + attended, f"{name}.attention.output.LayerNorm")
        hidden = linear(x, f"{name}.intermediate.dense")
        hidden = 0.5 * hidden * (1 + kb.erf(hidden * math.sqrt(0.5)))  # GELU; the standard has no erf
        return layer_norm(x + linear(hidden, f"{name}.output.dense"), f"{name}.output.LayerNorm")

    @kb.fuse
    def encode(tokens, mask):
        words, places, kinds = (
            weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        x = xp.reshape(xp.take(words, xp.reshape(tokens, (-1,)), axis=0), (*tokens.shape, -1))
        x = layer_norm(x + kinds[0, :] + places[: tokens.shape[1], :], "embeddings.LayerNorm")
        for number in range(config["num_hidden_layers"]):
            x = layer(x, mask, f"encoder.layer.{number}")
        present = xp.astype(mask, x.dtype)[:, :, None]
        mean = xp.sum(x * present, axis=1) / xp.sum(present, axis=1)
        return mean / xp.sqrt(xp.sum(mean * mean, axis=-1, keepdims=True))

    return encode


class Model:
    def __init__(self, source: str, device: kb.Device) -> None:
        def file(name: str) -> str:
            return str(Path(source, name)) if Path(source).is_dir() else hf_hub_download(source, name)

        config = json.loads(Path(file("config.json")).read_bytes())
        if (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError(f"{source} is not a BERT model with GELU, which is all that this example runs")
        weights = {
            name: kb.asarray(x, device=device) for name, x in load_file(file("model.safetensors")).items()
        }
        self.device, self.encode = device, encoder(weights, config)
        self.tokenizer = Tokenizer.from_file(file("tokenizer.json"))
        self.tokenizer.enable_truncation(MOST_TOKENS)
        self.tokenizer.enable_padding(pad_to_multiple_of=8)  # each new length is traced anew

    def embed(self, sentences: list[str]) -> np.ndarray:
        batch = self.tokenizer.encode_batch(sentences)
        tokens = kb.asarray(np.array([each.ids for each in batch], np.int32), device=self.device)
        mask = kb.asarray(np.array([each.attention_mask for each in batch], bool), device=self.device)
        return self.encode(tokens, mask).numpy()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--device", default="auto", help="a device, such as cpu, opencl or cuda:1")
    arguments = parser.parse_args(argv)
    try:
        model = Model(arguments.model, kb.device(arguments.device))
    except (kb.DeviceNotFoundError, OSError, ValueError) as error:
        parser.error(str(error))

    query, *others = model.embed([arguments.query, *arguments.sentences])
    print(f"Cosine similarity to {arguments.query!r}, on {model.device}")
    for similarity, sentence in sorted(zip(others @ query, arguments.sentences, strict=True), reverse=True):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
