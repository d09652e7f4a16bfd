import ast

import pytest

from tests.support.driving import ROOT

FORBIDDEN = {
    "dupwatch": {"torch", "pickle"},
    "scheduler": {"dupwatch", "torch", "pickle"},
    "worker": {"dupwatch", "scheduler", "rich", "typer", "jinja2", "torch", "pickle"},
    "models": {"dupwatch", "scheduler", "worker", "db", "sqlalchemy", "celery", "torch", "pickle"},
    "db": {"dupwatch", "scheduler", "worker", "models", "celery", "torch", "pickle"},
}


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.split(".")[0]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_point_only_down(package):
    files = list((ROOT / package).rglob("*.py"))
    assert files
    assert [
        (path.name, name) for path in files for name in imported_packages(path) if name in FORBIDDEN[package]
    ] == []
