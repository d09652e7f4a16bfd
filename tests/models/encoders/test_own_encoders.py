"""Published encoders of other shapes and scales, given as folders."""

import csv

import ml_dtypes
import numpy as np
import safetensors.numpy
from huggingface_hub import snapshot_download

from dupwatch.models.base.vectors import unit
from dupwatch.models.clustering.pipeline import find_duplicates
from dupwatch.models.encoders.bert import FILES
from dupwatch.models.encoders.calibration import offset_for
from dupwatch.models.encoders.registry import pretrained
from dupwatch.models.model import fit_builtin
from tests.support.driving import EXAMPLE
from tests.support.encoder_folders import INSTALLED, write_folder

TEXTS = ["the dog chased the cat", "the cat chased the dog", "how do i reset my password", "i cannot log in"]
MPNET = ("sentence-transformers/all-mpnet-base-v2", "e8c3b32edf5434bc2275fc9bab85f82640a19130")
E5 = ("intfloat/e5-small-v2", "ffb93f3bd4047442299a41ebb6fa998a38507c52")


def folder_of(repository, revision):
    return snapshot_download(repository, revision=revision, allow_patterns=list(FILES))


def cosines(folder):
    vectors = unit(pretrained(folder, INSTALLED).encode(TEXTS, INSTALLED))
    return (vectors @ vectors.T)[np.triu_indices(len(TEXTS), 1)]


def test_mpnet_gives_the_cosines_that_sentence_transformers_gives():
    np.testing.assert_allclose(cosines(folder_of(*MPNET)), [0.970, 0.060, -0.033, 0.069, -0.016, 0.476], atol=0.02)


def test_bfloat16_weights_give_the_same_cosines(tmp_path):
    folder = write_folder(tmp_path / "own")
    before, file = cosines(folder), folder / "model.safetensors"
    weights = safetensors.numpy.load_file(file)
    safetensors.numpy.save_file({name: array.astype(ml_dtypes.bfloat16) for name, array in weights.items()}, file)
    np.testing.assert_allclose(cosines(folder), before, atol=0.02)


def test_the_default_encoder_is_on_the_usual_scale():
    assert np.linalg.norm(offset_for(pretrained("accurate", INSTALLED), INSTALLED)) < 0.01


def test_an_encoder_whose_cosines_are_all_high_flags_much_the_same():
    with EXAMPLE.open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]

    def flagged(name):
        model = fit_builtin(texts, pretrained(name, INSTALLED), INSTALLED)
        return set(np.flatnonzero(find_duplicates(model, texts, INSTALLED).canonical != np.arange(len(texts))))

    usual, own = flagged("accurate"), flagged(folder_of(*E5))
    assert cosines(folder_of(*E5)).min() > 0.6
    assert len(usual & own) / len(usual | own) > 0.7
