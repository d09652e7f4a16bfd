"""What the pages' forms send."""

from typing import Literal

from pydantic import BaseModel, Field

from dupwatch.db.states import Origin
from dupwatch.review.pool import Candidate, Pair
from dupwatch.web.visits import RowId, Version


class ShownCandidate(BaseModel):
    """A form carries its candidate, so that an answer outlasts a restart."""

    item_id: RowId
    other_id: RowId
    origin: Literal[Origin.AUDIT, Origin.UNCERTAIN, Origin.CLUSTER]
    texts: int
    probability: float = Field(ge=0, le=1)
    model_version: Version
    overrule: bool = False  # The page showed an earlier verdict.

    @property
    def candidate(self) -> Candidate:
        return Candidate(
            Pair(self.item_id, self.other_id), self.origin, self.texts, self.probability, self.model_version
        )


class Answer(ShownCandidate):
    answer: Literal["same", "different"]
