"""Where a label came from."""

from typing import Literal, get_args

IMPORT = "import"
# How the review page chose a pair: by a random audit of flags, by the model's doubt, or in a cluster.
Reviewed = Literal["audit", "uncertain", "cluster"]
AUDIT, UNCERTAIN, CLUSTER = REVIEWED = get_args(Reviewed)
ORIGINS = (IMPORT, *REVIEWED)
