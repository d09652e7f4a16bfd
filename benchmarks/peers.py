"""Runs the peers as their users would. It needs the packages in benchmarks/peers.txt, and not dupwatch.

    python benchmarks/peers.py distil FOLDER
    python benchmarks/peers.py mining ITEMS OUTPUT
    python benchmarks/peers.py kept ITEMS OUTPUT --model minilm_or_mpnet [--thresholds 0.9 ...]
    python benchmarks/peers.py cosines PAIRS OUTPUT --model minilm_or_mpnet
    python benchmarks/peers.py semhash ITEMS OUTPUT --model FOLDER_OR_minilm [--thresholds 0.9 ...]

OUTPUT is a Parquet file of row numbers: `left`, `right`, and the pair's `cosine` or the run's `threshold`.
"""

import argparse

import numpy as np
import pandas as pd

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = {
    "minilm": MINILM,
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
NEIGHBOURS = 64


def distil(options: argparse.Namespace) -> None:
    """A stand-in of the same shape as SemHash's default model."""
    from model2vec.distill import distill

    distill(MINILM, pca_dims=256).save_pretrained(options.paths[0])


def mining(options: argparse.Namespace) -> None:
    from sentence_transformers import SentenceTransformer, util

    items, output = options.paths
    pairs = util.paraphrase_mining(SentenceTransformer(MINILM), pd.read_parquet(items).text.tolist())
    pd.DataFrame(pairs, columns=["cosine", "left", "right"]).to_parquet(output)


def encode(texts: list[str], name: str) -> np.ndarray:
    """In bfloat16 where the processor has it. Elsewhere it is emulated, and float32 is quicker."""
    import torch
    from sentence_transformers import SentenceTransformer

    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    model = SentenceTransformer(MODELS[name], model_kwargs={"dtype": dtype})
    return model.encode(texts, batch_size=64, normalize_embeddings=True).astype(np.float32)


def kept(options: argparse.Namespace) -> None:
    """The strongest use of sentence-transformers: exact search, and each text against the kept ones only."""
    import faiss

    items, output = options.paths
    vectors = encode(pd.read_parquet(items).text.tolist(), options.model)
    cosines, nearest = faiss.knn(vectors, vectors, NEIGHBOURS, faiss.METRIC_INNER_PRODUCT)
    older = (nearest >= 0) & (nearest < np.arange(len(vectors))[:, None])
    flags = []
    for threshold in options.thresholds:
        close, is_kept = older & (cosines >= threshold), np.ones(len(vectors), bool)
        for row in np.flatnonzero(close.any(axis=1)):
            if len(matches := nearest[row, close[row] & is_kept[nearest[row]]]):
                is_kept[row] = False
                flags.append((threshold, matches[0], row))
    pd.DataFrame(flags, columns=["threshold", "left", "right"]).to_parquet(output)


def cosines(options: argparse.Namespace) -> None:
    pairs, output = pd.read_parquet(options.paths[0]), options.paths[1]
    ones, others = np.split(encode([*pairs.question1, *pairs.question2], options.model), 2)
    pd.DataFrame({"cosine": (ones * others).sum(axis=1)}).to_parquet(output)


def semhash(options: argparse.Namespace) -> None:
    from semhash import SemHash

    if options.model == "minilm":
        from sentence_transformers import SentenceTransformer as load
    else:
        from model2vec import StaticModel

        load = StaticModel.from_pretrained
    items, output = options.paths
    records = [{"text": text, "row": row} for row, text in enumerate(pd.read_parquet(items).text)]
    model = load(MINILM if options.model == "minilm" else options.model)
    lowest, *others = sorted(options.thresholds)
    result = SemHash.from_records(records, columns=["text"], model=model).self_deduplicate(lowest)
    flags = []
    for threshold in (lowest, *others):
        if threshold != lowest:
            result.rethreshold(threshold)
        flags += [(threshold, flag.duplicate_of["row"], flag.record["row"]) for flag in result.filtered]
    pd.DataFrame(flags, columns=["threshold", "left", "right"]).astype({"left": int, "right": int}).to_parquet(output)


if __name__ == "__main__":
    peers = {peer.__name__: peer for peer in (distil, mining, kept, cosines, semhash)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--model")
    parser.add_argument("--thresholds", nargs="+", type=float, default=[0.9])
    arguments = parser.parse_args()
    peers[arguments.peer](arguments)
