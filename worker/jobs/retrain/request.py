"""What may be asked of a retrain."""

from pathlib import Path

from dupwatch.models.base.settings import MOST_MINUTES
from dupwatch.models.encoders.names import ENCODERS
from dupwatch.models.scorers.registry import TRAINED
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.engine.messages import RetrainParams


def located(encoder: str | None) -> str | None:
    """An encoder's folder as a worker, which has another current folder, can find it."""
    if encoder and encoder not in ENCODERS and Path(encoder).expanduser().is_dir():
        return str(Path(encoder).expanduser().absolute())
    return encoder


def check_request(params: RetrainParams) -> None:
    kind, encoder, budget = params.model, params.encoder, params.budget
    if kind is not None and kind not in TRAINED:
        raise Refused(f"there is no kind of model {kind!r}: choose from {', '.join(TRAINED)}")
    if encoder is not None and encoder not in ENCODERS and not (encoder and Path(encoder).is_dir()):
        raise Refused(f"there is no encoder {encoder!r}: choose from {', '.join(ENCODERS)}, or give a folder")
    if budget is not None and not 0 < budget <= MOST_MINUTES:
        raise Refused(f"the budget must be more than 0 minutes, and at most {MOST_MINUTES}")
