"""From texts to vectors, scores and clusters: arrays in, arrays out."""

import os

# Each library reads this as it loads, and all that use them are in this package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
