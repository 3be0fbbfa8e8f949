import ast
import graphlib
import pathlib

import stepseal


def modules_imported_by(file):
    """Imports inside functions and for type checking count too."""
    for statement in ast.walk(ast.parse(file.read_text())):
        if isinstance(statement, ast.ImportFrom) and statement.level:
            yield from [statement.module] if statement.module else [name.name for name in statement.names]


def test_the_package_has_no_import_cycle():
    files = pathlib.Path(stepseal.__file__).parent.glob("*.py")
    imports = {file.stem: set(modules_imported_by(file)) for file in files}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("_native") < order.index("_log") < order.index("__init__")
