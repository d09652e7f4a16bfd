"""Options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Collection = Annotated[str, Option("--collection", help="The collection to work on.")]
AnyCollection = Annotated[str | None, Option("--collection", help="Only this collection.")]
Json = Annotated[bool, Option("--json", help="Report as JSON.")]
Wait = Annotated[bool, Option("--wait", help="With a broker: follow the queued job to its end.")]

File = Annotated[str, Argument(help="A file, a folder of Parquet parts, or - for standard input.")]
IdColumn = Annotated[str | None, Option(help="The column of ids.")]
TextColumns = Annotated[list[str] | None, Option("--text-column", help="A column of text; repeat for more.")]
Format = Annotated[str | None, Option("--format", help="The file's format, if its name does not tell.")]
Encoding = Annotated[str | None, Option(help="A legacy encoding, such as cp1252 or cp949.")]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook.")]
ScopeColumn = Annotated[
    str | None, Option(help="A column such as tenant or course: items match only within one.")
]
CreatedColumn = Annotated[
    str | None, Option(help="The column of dates that decides which item is the oldest.")
]
DateOrder = Annotated[str | None, Option(help="dmy or mdy, for dates such as 01/02/2026.")]
Source = Annotated[str | None, Option(help="A name for where the items come from. Default: the file's name.")]
Snapshot = Annotated[bool, Option("--snapshot", help="Delete this source's items that the input lacks.")]
Force = Annotated[bool, Option("--force", help="Let a snapshot delete more than half of its source.")]
