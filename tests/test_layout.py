import ast
from importlib import import_module

import pytest

from tests.support.driving import ROOT

PACKAGE = ROOT / "dupwatch"
# From the lowest up. A module imports only from its own room and from those before it.
ROOMS = """
    db.states db.schema db.records db.bulk db.store db.foreign db.queries db.ledger
    models.base models.text models.search models.encoders models.judge models.pairs models.rules models.scorers
    models.tickets models.model models.clustering models.training
    worker.config worker.engine worker.readers worker.vectors worker.versions worker.clusters worker.labels
    worker.items worker.jobs worker.service
    scheduler
    terminal install lookup review reporting web commands api cli
""".split()
FOREIGN = {"db": {"celery"}, "models": {"dupwatch.db", "sqlalchemy", "celery"}, "worker": {"rich", "typer", "jinja2"}}
NOWHERE = {"torch", "pickle", "db", "models", "worker", "scheduler"}


def modules():
    for path in PACKAGE.rglob("*.py", recurse_symlinks=True):
        if "migrations" not in path.parts:
            yield ".".join(path.relative_to(ROOT).with_suffix("").parts), path


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_within(name, package):
    return f"{name}.".startswith(f"{package}.")


def height(name):
    (place,) = (place for place, room in enumerate(ROOMS) if is_within(name, f"dupwatch.{room}"))
    return place


@pytest.mark.parametrize("room", ROOMS)
def test_imports_point_only_down(room):
    own = [path for name, path in modules() if is_within(name, f"dupwatch.{room}")]
    assert own
    barred = NOWHERE | FOREIGN.get(room.partition(".")[0], set())
    for path in own:
        for name in imports(path):
            assert not any(is_within(name, package) for package in barred), (path, name)
            if is_within(name, "dupwatch") and not is_within(name, "dupwatch.db.migrations"):
                assert height(name) <= ROOMS.index(room), (path, name)


def test_every_module_is_in_a_room_of_a_size_that_can_be_taken_in():
    for name, path in modules():
        if path.stem == "__init__":
            assert import_module(name.removesuffix(".__init__")).__doc__, name
            assert len(list(path.parent.glob("*.py"))) <= 20, name
        else:
            height(name)
