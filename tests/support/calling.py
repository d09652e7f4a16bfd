"""Calls a command in this process, which has the networks loaded already."""

import csv
import io
from pathlib import Path

from typer.testing import CliRunner

from dupwatch.cli import app


def call(*arguments, **options):
    """Gives the standard output. A refusal is raised."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False, **options)
    assert done.exit_code == 0, done.output
    return done.stdout


def save(name, text):
    Path(name).write_text(text, encoding="utf-8", newline="")
    return name


def parsed(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def cells_of(name):
    return parsed(Path(name).read_bytes().decode("utf-8-sig"))
