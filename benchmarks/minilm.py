"""The fused all-MiniLM-L6-v2 of examples/embeddings.py, beside the model of `transformers` in eager PyTorch.

python benchmarks/minilm.py [SPEC]
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

import kernelbay as kb
from timing import race, show

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "embeddings.py"))
SIZES = ((1, 10), (8, 64))


def contest(model, peer, shape):
    tokens, mask = np.random.default_rng(0).integers(1000, 30_000, shape), np.ones(shape, bool)
    mask[1::2, shape[1] * 3 // 4 :] = False
    arrays = [kb.asarray(x, device=model.device) for x in (tokens, mask)]
    ids, present = torch.from_numpy(tokens), torch.from_numpy(mask).long()

    @torch.inference_mode()
    def eager():
        states = peer(input_ids=ids, attention_mask=present).last_hidden_state
        mean = (states * present[..., None]).sum(1) / present.sum(1, keepdim=True)
        return torch.nn.functional.normalize(mean).numpy()

    runners = {"fused": lambda: model.encode(*arrays).numpy(), "torch": eager}
    np.testing.assert_allclose(runners["fused"](), eager(), 0, 1e-5)
    seconds = race(runners, repeat=max(50 // tokens.size, 1), budget=1.5, pause=0.1)
    ours, theirs = seconds["fused"], seconds["torch"]
    return ["x".join(map(str, shape)), 1e3 * ours, 1e3 * theirs, theirs / ours]


def main(spec="cpu"):
    device, threads = kb.device(spec), kb.device("cpu").capabilities.compute_units
    torch.set_num_threads(threads)
    model = EXAMPLE["Model"](EXAMPLE["MODEL"], device)
    peer = AutoModel.from_pretrained(EXAMPLE["MODEL"], add_pooling_layer=False).eval()
    show(
        f"{EXAMPLE['MODEL']} on {device}, PyTorch on {threads} threads",
        ["tokens", "ms", "PyTorch ms", "x PyTorch"],
        [contest(model, peer, shape) for shape in SIZES],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
