"""Embed sentences with all-MiniLM-L6-v2, and find the two that are nearest in meaning.

    pip install '.[onnx]' huggingface_hub 'tokenizers<1'
    python examples/sentences.py ["A sentence." "Another one." ...]

The first run downloads the model, 90 MB, from the Hugging Face hub.
"""

import sys
from collections.abc import Sequence

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from opreg.onnx import backend

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
SENTENCES = (
    "The cat is asleep on the sofa.",
    "Interest rates rose again this spring.",
    "We hiked up the mountain before dawn.",
    "A kitten naps on the couch.",
    "The compiler rejected my program.",
)


def embed(sentences: Sequence[str]) -> np.ndarray:
    """A unit vector for each sentence: the mean of its tokens' vectors."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    encoded = tokenizer.encode_batch(list(sentences))
    ids = np.array([each.ids for each in encoded], np.int64)
    mask = np.array([each.attention_mask for each in encoded], np.int64)

    model = backend.prepare(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    tokens = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
    totals = (tokens * mask[..., None]).sum(1)
    return totals / np.linalg.norm(totals, axis=1, keepdims=True)


def main(sentences: Sequence[str]) -> None:
    if len(sentences) < 2:
        sys.exit("Give at least two sentences, or none.")
    vectors = embed(sentences)
    cosines = vectors @ vectors.T
    np.fill_diagonal(cosines, -np.inf)
    first, second = sorted(np.unravel_index(cosines.argmax(), cosines.shape))
    print(f"Nearest, with a cosine of {cosines[first, second]:.2f}:\n  {sentences[first]}\n  {sentences[second]}")


if __name__ == "__main__":
    main(sys.argv[1:] or SENTENCES)
