"""Static analysis of the user's code. Nothing here executes it."""

import ast
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from bpe_ros.core.user_code import CodeReference


def find_source_files(reference: CodeReference) -> dict[str, Path]:
    """Return the referenced file and its transitive local imports, by relative path.

    For a module of an installed package, the result is that one module.
    """
    if not reference.source:
        return {}
    if not reference.is_local:
        return _find_installed_file(reference.source)
    directory = Path(reference.source).parent
    paths: dict[str, Path] = {}
    pending_names = [Path(reference.source).name.partition(".")[0]]
    while pending_names:
        for path in _list_module_files(directory, pending_names.pop()):
            relative_path = str(path.relative_to(directory))
            if relative_path not in paths:
                paths[relative_path] = path
                pending_names += _find_imported_names(path)
    return paths


def is_class_reference(reference: CodeReference) -> bool:
    """Return whether the referenced files define a class with the referenced name."""
    return any(
        isinstance(node, ast.ClassDef) and node.name == reference.attribute
        for path in find_source_files(reference).values()
        for node in _walk_syntax_tree(path)
    )


def _find_installed_file(module_name: str) -> dict[str, Path]:
    package_name, *submodule_names = module_name.split(".")
    spec = PathFinder.find_spec(package_name)
    if spec is None or spec.origin is None:
        return {}
    path = Path(spec.origin)
    if submodule_names:
        path = path.parent.joinpath(*submodule_names).with_suffix(".py")
    if path.suffix == ".py" and path.is_file():
        return {path.name: path}
    return {}


def _list_module_files(directory: Path, module_name: str) -> list[Path]:
    """Return the files of the top-level module or package `module_name` in `directory`."""
    if module_name == "bpe_ros":
        return []
    paths = [directory / f"{module_name}.py"]
    if (directory / module_name / "__init__.py").exists():
        paths += (directory / module_name).rglob("*.py")
    return [path for path in paths if path.is_file()]


def _find_imported_names(path: Path) -> list[str]:
    """Return the top-level names of the modules that the file at `path` imports."""
    module_names = []
    for node in _walk_syntax_tree(path):
        if isinstance(node, ast.Import):
            module_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            module_names.append(node.module)
    return [name.partition(".")[0] for name in module_names]


def _walk_syntax_tree(path: Path) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse(path.read_bytes()))
    except (SyntaxError, ValueError):  # importing the file reports the error
        return iter(())
