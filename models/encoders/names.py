"""The encoders that have a name. Any other is a folder."""

from typing import Literal, get_args

EncoderName = Literal["accurate", "fast", "multilingual"]
ENCODERS = get_args(EncoderName)
DEFAULT_ENCODER = "accurate"


def is_static(name: str) -> bool:
    """Whether it is a table of terms, distilled from a transformer. That is quick, and cannot be fine-tuned."""
    return name == "fast"
