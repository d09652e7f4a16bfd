"""What the API takes and gives."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from dupwatch.db.states import JobState
from dupwatch.models.encoders.names import EncoderName
from dupwatch.models.scorers.registry import TRAINED
from dupwatch.worker.readers.limits import TEXT_CHARACTERS

MOST_RECORDS = 10_000


def _storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


Name = Annotated[str, Field(max_length=1000), AfterValidator(_storable)]
Text = Annotated[str, Field(max_length=TEXT_CHARACTERS), AfterValidator(_storable), AfterValidator(_not_blank)]


def _example(**fields: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [fields]})


class Sent(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Addressed(Sent):
    collection: Name | None = Field(None, description="If left out, the one that the server was started with.")


class Check(Addressed):
    model_config = _example(text="How do I reset my password?", limit=3)

    text: Text = Field(description="The new text, or its title.")
    body: Annotated[str, Field(max_length=TEXT_CHARACTERS), AfterValidator(_storable)] | None = None
    scope: Name = Field("", description="Only items of this scope match.")
    limit: int = Field(10, ge=1, le=100)


class Match(BaseModel):
    item_id: str
    text: str
    probability: float
    flagged: bool = Field(description="Whether the probability reaches the threshold.")
    reason: str
    cluster_id: int | None


class Matches(BaseModel):
    duplicate: bool = Field(description="Whether any match is flagged.")
    complete: bool = Field(description="False while many new items wait for a run, and go unsearched.")
    matches: list[Match] = Field(description="The likeliest first.")


class Item(Sent):
    id: Name = Field(description="Your own id. An item that has it already is updated.")
    text: Text = Field(description="The text, or its title.")
    body: str | None = None
    scope: Name = ""
    created_at: datetime | None = Field(None, description="The oldest item of a cluster is its canonical.")


class Items(Addressed):
    model_config = _example(items=[{"id": "Q-1", "text": "How do I reset my password?"}])

    items: list[Item] = Field(min_length=1, max_length=MOST_RECORDS)
    dedup: bool = Field(True, description="Run a dedup once they are loaded.")


class Label(Sent):
    item_id: Name | None = Field(None, description="Give two ids, or else two texts.")
    duplicate_of: Name | None = None
    question1: Text | None = None
    question2: Text | None = None
    is_duplicate: bool

    @model_validator(mode="after")
    def _is_one_pair(self) -> Self:
        given = [side is not None for side in (self.item_id, self.duplicate_of, self.question1, self.question2)]
        if given not in ([True, True, False, False], [False, False, True, True]):
            raise ValueError("give item_id and duplicate_of, or else question1 and question2")
        return self


class Labels(Addressed):
    model_config = _example(labels=[{"item_id": "Q-2", "duplicate_of": "Q-1", "is_duplicate": True}])

    labels: list[Label] = Field(min_length=1, max_length=MOST_RECORDS)


class Labelled(BaseModel):
    added: int
    changed: int = Field(description="These replaced an earlier label.")
    known: int = Field(description="An earlier label says the same.")
    overruled: int = Field(description="A reviewer's verdict says otherwise, and stands.")
    repeated: int
    reversed: int
    contradictory: int
    unusable: int = Field(description="An item is unknown, or paired with itself.")
    unknown_ids: list[str]


class NewJob(Addressed):
    model_config = _example(kind="retrain", model="xgboost")

    kind: Literal["dedup", "retrain"]
    full: bool = Field(False, description="For a dedup: redo everything.")
    model: str | None = Field(None, description=f"For a retrain: {', '.join(TRAINED)}.")
    encoder: EncoderName | None = Field(None, description="For a retrain.")

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if (self.model or self.encoder) if self.kind == "dedup" else self.full:
            raise ValueError("a dedup takes full, and a retrain takes model and encoder")
        return self


class Job(BaseModel):
    job_id: int
    collection: str
    kind: str
    state: JobState
    progress: str | None = Field(description="In words, until the job ends.")
    error: str | None
    result: dict[str, Any] | None
    queued_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class Error(BaseModel):
    detail: str = Field(description="What went wrong, in a sentence.")
