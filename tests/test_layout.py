"""Rules of the source that import-linter cannot check."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text())
SOURCES = {
    str(path.relative_to(ROOT)): path.read_text()
    for folder in ("reeflog", "services")
    for path in (ROOT / folder).rglob("*.py")
}


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def third_party():
    ours = {*sys.stdlib_module_names, "reeflog"}
    return {
        name
        for path, source in SOURCES.items()
        for name in imported(source)
        if name.partition(".")[0] not in ours and not path.endswith("_pb2.py")
    } | {"google.protobuf"}  # All that the generated code imports.


def distribution(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_every_import_is_declared_and_public():
    project, names, provider = CONFIG["project"], third_party(), packages_distributions()
    extras = [each for extra in project["optional-dependencies"].values() for each in extra]
    declared = set(map(distribution, project["dependencies"] + extras))
    providers = {top: provider[top] for top in {name.partition(".")[0] for name in names}}
    assert [
        top for top in providers if declared.isdisjoint(map(distribution, providers[top]))
    ] == []
    assert [name for name in names if "._" in name] == []


def test_only_the_journal_has_sql_on_the_journal():
    sql = re.compile(r"""["'](SELECT|INSERT|UPDATE|DELETE|REPLACE|PRAGMA) |\.pragma\(""")
    with_sql = {path for path, source in SOURCES.items() if sql.search(source)}
    assert {path for path in with_sql if not path.startswith("reeflog/journal/")} == {
        "reeflog/delivery/postgres/store.py",
        "reeflog/fence/__init__.py",  # The fence has a file of its own.
        "reeflog/fence/file.py",
        "reeflog/pipeline/addresses/edit.py",  # It sorts a list in a scratch file.
    }
