"""Encoders by name, and back from their files."""

import json
from pathlib import Path

from dupwatch.models.base.runtime import EncoderUnavailable, Runtime
from dupwatch.models.encoders.base import MANIFEST, Encoder
from dupwatch.models.encoders.bert import WORDS
from dupwatch.models.encoders.names import ENCODERS
from dupwatch.models.encoders.transformer import TransformerEncoder
from dupwatch.models.encoders.weights import PUBLISHED, Pretrained, load, load_folder

# English vocabularies have about 30,000 tokens, and those that cover many languages over 100,000.
_MULTILINGUAL_VOCABULARY = 100_000


def pretrained(name_or_folder: str | Path, runtime: Runtime) -> TransformerEncoder:
    """`accurate`, `multilingual`, or the folder of a BERT-shaped sentence-transformers model."""
    if name_or_folder in PUBLISHED:
        name = str(name_or_folder)
        source = PUBLISHED[name]
        bert = load(source, runtime)
    else:
        folder = Path(name_or_folder).expanduser().absolute()
        if not folder.is_dir():
            raise EncoderUnavailable(
                f"There is no encoder {str(name_or_folder)!r}. Choose from {', '.join(ENCODERS)}, "
                "or give the folder of a sentence-transformers model."
            )
        bert = load_folder(folder)
        name, source = str(folder), Pretrained(bert.digest, folder=str(folder))
    return TransformerEncoder(name, source, bert.width, len(bert.weights[WORDS]) > _MULTILINGUAL_VOCABULARY)


def restore(files: dict[str, bytes]) -> Encoder:
    """The encoder whose `files()` these are. It reads no pretrained weights until it is used."""
    if json.loads(files[MANIFEST])["kind"] == "table":
        from dupwatch.models.encoders.table import TableEncoder

        return TableEncoder.restore(files)
    return TransformerEncoder.restore(files)
