"""Options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from functools import wraps
from typing import Annotated, Any, get_args

from typer import Argument, Option

Collection = Annotated[str, Option("--collection", help="The collection to work on.")]
AnyCollection = Annotated[str | None, Option("--collection", help="Only this collection.")]
Json = Annotated[bool, Option("--json", help="Report as JSON.")]
Wait = Annotated[bool, Option("--wait", help="With a broker: follow the queued job to its end.")]
File = Annotated[str, Argument(help="A file, a folder of Parquet parts, or - for standard input.")]


class Fields:
    """As in `Annotated[SomeDataclass, Fields("a", "b")]`: the fields that a command offers as options."""

    def __init__(self, *names: str) -> None:
        self.names = names


def with_fields(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer an option for each of the `Fields`, and hands the command their dataclass."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for parameter in inspect.signature(command).parameters.values():
        match get_args(parameter.annotation):
            case kind, Fields(names=names):
                groups[parameter.name] = kind, names
                parameters += [_as_option(field) for field in fields(kind) if field.name in names]
            case _:
                parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))

    @wraps(command)
    def call(**given: Any) -> None:
        for name, (kind, names) in groups.items():
            given[name] = kind(**{field: given.pop(field) for field in names})
        command(**given)

    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return call


def _as_option(field: Field[Any]) -> inspect.Parameter:
    option = Option(field.metadata["flag"] or f"--{field.name.replace('_', '-')}", help=field.metadata["help"])
    repeats = tuple[str, ...] in (field.type, *get_args(field.type))
    kind, default = (list[str] | None, None) if repeats else (field.type, field.default)
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )
