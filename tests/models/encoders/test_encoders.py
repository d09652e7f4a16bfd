import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import safetensors.numpy

from dupwatch.models.base import graphs
from dupwatch.models.base.runtime import EncoderUnavailable, Runtime
from dupwatch.models.encoders.bert import WORDS
from dupwatch.models.encoders.int8 import Int8Bert
from dupwatch.models.encoders.registry import pretrained, restore
from dupwatch.models.encoders.windows import MOST_WINDOWS, split_into_windows
from tests.support.driving import ROOT
from tests.support.encoder_folders import INSTALLED, write_folder

TEXTS = [
    "How do I reset my password?",
    "I forgot my password and cannot log in",
    "What is the capital of Australia?",
    "Why is the sky blue?",
]


@pytest.fixture(scope="module")
def accurate():
    return pretrained("accurate", INSTALLED)


def test_vectors_match_the_published_float_model(accurate):
    # From the float32 ONNX export Xenova/all-MiniLM-L6-v2.
    vectors = accurate.encode(TEXTS, INSTALLED)
    assert vectors[0, :6] == pytest.approx([0.007, -0.063, -0.072, -0.032, -0.043, 0.070], abs=0.012)
    assert vectors @ vectors[0] == pytest.approx([1, 0.805, 0.051, 0.095], abs=0.015)


def test_a_vector_ignores_its_batch_mates_and_the_threads(accurate):
    random = np.random.default_rng(0)
    words = " ".join(TEXTS).split() + ["10²", "😀", "비밀번호", "[SEP]", "\0"]
    texts = ["", "word " * 300] + [" ".join(random.choice(words, random.integers(1, 6))) for _ in range(80)]
    together = accurate.encode(texts, Runtime(2, INSTALLED.encoder_folder))
    with ThreadPoolExecutor(4) as pool:
        alone = np.concatenate(list(pool.map(lambda text: accurate.encode([text], INSTALLED), texts)))
    assert np.array_equal(together, alone)
    assert np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-5)


def test_processors_without_vnni_get_the_same_vectors(accurate, monkeypatch):
    bert = accurate.network(INSTALLED)
    ids = np.array([bert.tokenizer.encode(TEXTS[0]).ids])

    def vector():
        return Int8Bert(bert).pooled(np.array([ids.size]), lambda _: bert.embed(ids), threads=1)

    native = vector()
    monkeypatch.setattr(graphs, "signed_products_are_exact", lambda: False)
    assert vector() == pytest.approx(native, abs=1e-5)


def test_no_texts_give_no_rows(accurate):
    assert accurate.encode([], INSTALLED).shape == (0, accurate.dimensions) == (0, 384)


@pytest.mark.parametrize("repeats", [40, 5000])
def test_the_end_of_a_long_text_counts(accurate, repeats):
    start = "The server wrote this line to its log. " * repeats
    ends = ["Then the disk filled up. " * 45, "My invoice shows the wrong currency. " * 45]
    one, other = accurate.encode([start + end for end in ends], INSTALLED)
    assert one @ other < 0.96  # Reading only the start would give 1.


def test_windows_cover_a_text_or_sample_it_to_its_last_token(accurate):
    sizes = [0, 1, 254, 255, 508, 1015, 1016, 1017, 40_000]
    windows = split_into_windows(accurate.network(INSTALLED), ["a " * size for size in sizes], 1)
    last = np.append(windows.first_of_text[1:], len(windows.starts)) - 1
    assert list(windows.starts[last] + windows.lengths[last]) == list(np.cumsum(sizes))
    read = np.add.reduceat(windows.lengths, windows.first_of_text)
    assert list(read) == [min(size, 254 * MOST_WINDOWS) for size in sizes]


def test_a_restored_encoder_is_the_same_and_carries_no_weights(accurate):
    files = accurate.files()
    assert sum(map(len, files.values())) < 1000
    assert restore(files).digest == accurate.digest
    assert np.array_equal(restore(files).encode(TEXTS, INSTALLED), accurate.encode(TEXTS, INSTALLED))


def test_a_copy_of_the_weights_serves_as_the_encoder_folder(accurate, tmp_path):
    runtime = Runtime(encoder_folder=write_folder(tmp_path / "copy"))
    assert pretrained("accurate", runtime).digest == accurate.digest
    assert np.array_equal(accurate.encode(TEXTS, runtime), accurate.encode(TEXTS, INSTALLED))


def test_an_encoder_folder_with_other_weights_is_refused(tmp_path):
    with pytest.raises(EncoderUnavailable, match="does not hold sentence-transformers/all-MiniLM-L6-v2"):
        pretrained("accurate", Runtime(encoder_folder=write_folder(tmp_path / "own", layers=1)))


def test_an_own_encoder_may_move_but_not_change(accurate, tmp_path):
    folder = write_folder(tmp_path / "own", layers=1)
    own = pretrained(folder, Runtime())
    vectors = own.encode(TEXTS, Runtime())
    assert own.digest != accurate.digest
    moved = Runtime(encoder_folder=shutil.copytree(folder, tmp_path / "moved"))

    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    safetensors.numpy.save_file(weights | {WORDS: weights[WORDS] * 2}, folder / "model.safetensors")
    with pytest.raises(EncoderUnavailable, match="not those that this model was made with"):
        restore(own.files()).encode(TEXTS, Runtime())
    assert np.array_equal(restore(own.files()).encode(TEXTS, moved), vectors)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.safetensors", None, "lacks model.safetensors"),
        ("model.safetensors", "cut short", "header"),
        ("tokenizer.json", "{}", "Cannot use"),
        ("config.json", json.dumps({"model_type": "roberta"}), "model_type is 'roberta'"),
        ("1_Pooling/config.json", json.dumps({"pooling_mode_max_tokens": True}), "pools by"),
    ],
)
def test_an_unusable_folder_is_explained(tmp_path, name, content, cause):
    folder = write_folder(tmp_path / "own", layers=1)
    (folder / name).unlink()
    if content:
        (folder / name).write_text(content)
    with pytest.raises(EncoderUnavailable, match=cause):
        pretrained(folder, Runtime())


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(EncoderUnavailable, match="accurate, fast, multilingual"):
        pretrained("acurate", Runtime())


@pytest.fixture
def broken_hub():
    """Loads `accurate` in a new process whose hub is out of order. Gives its errors and its requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            self.send_error(503)

        do_GET = do_HEAD

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def load(**variables):
        script = "from dupwatch.models.encoders.registry import *; pretrained('accurate', Runtime())"
        environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"} | variables
        options = {"env": environment, "cwd": ROOT, "capture_output": True, "text": True}
        return subprocess.run([sys.executable, "-c", script], **options).stderr, requests

    yield load
    server.shutdown()
    server.server_close()


@pytest.mark.skipif(INSTALLED.encoder_folder is not None, reason="the encoder is not in the download cache")
def test_a_cached_encoder_makes_no_request(accurate, broken_hub):
    errors, requests = broken_hub()
    assert "Traceback" not in errors
    assert requests == []


def test_a_failed_download_says_what_to_do_without_retrying(broken_hub, tmp_path):
    errors, requests = broken_hub(HF_HUB_CACHE=str(tmp_path))
    assert "EncoderUnavailable: Cannot download" in errors
    assert "DUPWATCH_ENCODER_FOLDER" in errors
    assert len([path for path in requests if "MiniLM" in path]) <= 1
