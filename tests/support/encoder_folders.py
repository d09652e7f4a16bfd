"""Real encoders for tests."""

import json
import os
from pathlib import Path

import safetensors.numpy

from dupwatch.models.base.runtime import Runtime
from dupwatch.models.encoders.registry import pretrained

_FOLDERS = (os.environ.get(f"DUPWATCH_{network}_FOLDER") for network in ("ENCODER", "JUDGE"))
INSTALLED = Runtime(1, *(Path(folder) if folder else None for folder in _FOLDERS))


def write_folder(folder, layers=None, pooling="mean"):
    """The `accurate` encoder as a sentence-transformers folder, or its lowest layers as a new encoder."""
    bert = pretrained("accurate", INSTALLED).network(INSTALLED)
    config = {
        "model_type": "bert",
        "hidden_act": "gelu",
        "num_hidden_layers": layers or bert.layers,
        "num_attention_heads": bert.heads,
        "layer_norm_eps": bert.epsilon,
    }
    dropped = tuple(f"encoder.layer.{number}." for number in range(config["num_hidden_layers"], bert.layers))
    weights = {name: array for name, array in bert.weights.items() if not name.startswith(dropped)}
    (folder / "1_Pooling").mkdir(parents=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode": pooling}))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(bert.tokenizer_definition, encoding="utf-8")
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    return folder
