"""The encoders that have a name. Any other is a folder."""

from typing import Literal, get_args

EncoderName = Literal["accurate", "fast", "multilingual"]
ENCODERS = get_args(EncoderName)
DEFAULT_ENCODER = "accurate"
