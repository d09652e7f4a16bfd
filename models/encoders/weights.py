"""Where pretrained weights come from: a folder that the user names, or one download."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock

from dupwatch.models.base.runtime import EncoderUnavailable, Runtime
from dupwatch.models.encoders.bert import FILES, Bert, read_bert

_SECONDS_TO_ANSWER = 10
_VARIABLE = "DUPWATCH_ENCODER_FOLDER"
_loading = Lock()
_folders: dict[Pretrained, Path] = {}

log = logging.getLogger("dupwatch.notices")


@dataclass(frozen=True)
class Pretrained:
    digest: str
    repository: str = ""
    revision: str = ""
    folder: str = ""  # For the user's own encoder, which has no repository.


PUBLISHED = {
    "accurate": Pretrained(
        digest="60d7489f13eb2b480b462a58bbb8b103127e33edc243137187b35d76c0bc68dc",
        repository="sentence-transformers/all-MiniLM-L6-v2",
        revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ),
    "multilingual": Pretrained(
        digest="74ad9d3a2923bb1224e8b118ceee057e344fa7dbe4b3618f30996681c391856b",
        repository="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        revision="e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
}
_MEGABYTES = {PUBLISHED["accurate"].repository: 90, PUBLISHED["multilingual"].repository: 480}


def load_folder(folder: Path) -> Bert:
    """Read once per process, and again if the weights' file is replaced."""
    try:
        changed = (folder / "model.safetensors").stat().st_mtime_ns
    except OSError:
        changed = None  # Reading will say what is wrong.
    with _loading:
        return _read_once(folder.absolute(), changed)


@lru_cache(maxsize=4)
def _read_once(folder: Path, changed: int | None) -> Bert:
    return read_bert(folder)


def load(source: Pretrained, runtime: Runtime) -> Bert:
    """The very weights that the source names: other ones would silently spoil every stored vector."""
    if runtime.encoder_folder is not None:
        bert = load_folder(runtime.encoder_folder)
        if bert.digest == source.digest:
            return bert
        # One setting serves all collections, so it may well hold another collection's encoder.
        if source.repository and bert.digest not in {known.digest for known in PUBLISHED.values()}:
            raise EncoderUnavailable(
                f"The encoder folder {runtime.encoder_folder} does not hold {source.repository}. "
                f"{_how_to_copy(source)} To use an encoder of your own, pass its folder to --encoder."
            )
    if not source.repository:
        return _verified(source, Path(source.folder))
    what = f"the encoder ({_MEGABYTES[source.repository]} MB)"
    return downloaded(source, FILES, partial(_verified, source), what, _VARIABLE)


def downloaded[Network](
    source: Pretrained, files: tuple[str, ...], read: Callable[[Path], Network], what: str, variable: str
) -> Network:
    """From the hub's cache. Files that are missing there, or damaged, are fetched."""
    if (folder := _cached(source, files)) is not None:
        with suppress(EncoderUnavailable):
            return read(folder)
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        # A download retries for minutes. One plain request first tells at once that there is no network.
        get_hf_file_metadata(
            hf_hub_url(source.repository, files[0], revision=source.revision), timeout=_SECONDS_TO_ANSWER
        )
        log.warning("Downloading %s, once: %s", what, source.repository)
        fetch = partial(hf_hub_download, source.repository, revision=source.revision, force_download=folder is not None)
        paths = list(map(fetch, files))
    except Exception as error:  # The hub's client raises those of whichever HTTP library it uses.
        raise EncoderUnavailable(
            f"Cannot download {what}, {source.repository}: {error}. "
            f"Try again with a network, or copy it here. {_how_to_copy(source, files, variable)}"
        ) from error
    return read(Path(paths[0]).parent)


def _cached(source: Pretrained, files: tuple[str, ...]) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    if source not in _folders:
        paths = [try_to_load_from_cache(source.repository, name, revision=source.revision) for name in files]
        if all(isinstance(path, str) for path in paths):
            _folders[source] = Path(str(paths[0])).parent
    return _folders.get(source)


def _verified(source: Pretrained, folder: Path) -> Bert:
    bert = load_folder(folder)
    if bert.digest != source.digest:
        raise EncoderUnavailable(
            f"The weights in {folder} are not those that this model was made with. Put the original "
            "files back, or set DUPWATCH_ENCODER_FOLDER to a copy of them."
        )
    return bert


def _how_to_copy(source: Pretrained, files: tuple[str, ...] = FILES, variable: str = _VARIABLE) -> str:
    return (
        f"On a machine with a network, run `hf download {source.repository} {' '.join(files)} "
        f"--revision {source.revision} --local-dir FOLDER`, then set {variable} to that folder."
    )
