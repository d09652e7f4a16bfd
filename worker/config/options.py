"""What a user can say about an input. The command line, schedules and Celery calls all take these."""

from dataclasses import dataclass, field
from typing import Any

FORMATS = ("csv", "tsv", "json", "jsonl", "xlsx", "parquet", "txt", "xml", "aiken", "anki")
DATE_ORDERS = ("dmy", "mdy")
QUOTINGS = ("standard", "backslash", "none")
# It keeps a job from having a worker send some other variable to a server of its choice.
PASSWORD_PREFIX = "DUPWATCH_SOURCE_"


def _option(meaning: str, default: Any = None, flag: str | None = None) -> Any:
    return field(default=default, metadata={"help": meaning, "flag": flag})


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Whatever is None is recognised from the input itself. A column named "" says that there is none."""

    id_column: str | tuple[str, ...] | None = _option("The column of ids; repeat for a key of several columns.")
    text_columns: tuple[str, ...] = _option("A column of text; repeat for more.", (), "--text-column")
    scope_column: str | None = _option("A column such as tenant or course: items match only within one.")
    created_column: str | None = _option("The column of dates that decides which item is the oldest.")
    source: str | None = _option("A name for where the items come from. Default: the file's name.")
    id_prefix: str | None = _option("Put this before each id, so that two files' ids do not clash.")
    encoding: str | None = _option("A legacy encoding, such as cp1252 or cp949.")
    format: str | None = _option("The file's format, if its name does not tell.")
    sheet: str | None = _option("The sheet of a workbook.")
    quoting: str | None = _option('standard, backslash for \\" as Spark writes it, or none if a quote is only text.')
    no_header: bool = _option("The first row is an item, and the columns are named 1, 2, 3.", False)
    date_order: str | None = _option("dmy or mdy, for dates such as 01/02/2026.")
    label_column: str | None = _option("The column that says whether a pair is a duplicate.")
    duplicate_of_column: str | None = _option("For pairs of ids: the column of the other item's id.")
    password_variable: str = _option(
        "With --query: the environment variable that holds the password.", f"{PASSWORD_PREFIX}PASSWORD"
    )

    def __post_init__(self) -> None:
        # JSON brings the tuple back as a list.
        object.__setattr__(self, "text_columns", tuple(self.text_columns or ()))
        if not isinstance(self.id_column, str | None):
            object.__setattr__(self, "id_column", tuple(self.id_column) or None)

    @property
    def id_columns(self) -> list[str]:
        names = [self.id_column] if isinstance(self.id_column, str) else self.id_column or ()
        return [name for name in names if name]


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """What an ingest does with the rows that it has read."""

    snapshot: bool = _option("Delete this source's items that the input lacks.", False)
    force: bool = _option("Let a snapshot delete over half of its source, or another file's items.", False)
    replace: bool = _option("Let the input give many stored ids an unrelated text.", False)
    then_dedup: bool = _option("Follow with a dedup.", False)


_FILE_OPTIONS = ("id_column", "text_columns", "encoding", "format", "sheet", "quoting", "no_header")
ITEM_OPTIONS = (*_FILE_OPTIONS, "scope_column", "created_column", "source", "id_prefix", "date_order")
PAIR_OPTIONS = (*_FILE_OPTIONS, "duplicate_of_column")
