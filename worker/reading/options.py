"""What a user can say about an input. Whatever is None is recognised from the input itself."""

from dataclasses import dataclass

FORMATS = ("csv", "tsv", "json", "jsonl", "xlsx", "parquet", "txt")
DATE_ORDERS = ("dmy", "mdy")
# It keeps a job from having a worker send some other variable to a server of its choice.
PASSWORD_PREFIX = "DUPWATCH_SOURCE_"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    id_column: str | None = None  # "" says that there is none, here and in the other columns
    text_columns: tuple[str, ...] = ()
    scope_column: str | None = None
    created_column: str | None = None
    source: str | None = None
    encoding: str | None = None
    format: str | None = None
    sheet: str | None = None
    date_order: str | None = None
    label_column: str | None = None
    duplicate_of_column: str | None = None
    password_variable: str = f"{PASSWORD_PREFIX}PASSWORD"

    def __post_init__(self) -> None:
        # JSON brings the tuple back as a list.
        object.__setattr__(self, "text_columns", tuple(self.text_columns or ()))
