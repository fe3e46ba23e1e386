"""Reads a URDF or xacro file and resolves its paths, with or without a ROS installation."""

import importlib.util
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from bpe_ros.core.errors import BpeError

MAX_URDF_BYTES = 4 * 2**20
FILE_REFERENCE_XPATH = "link//*[@filename]"  # meshes and textures


def read_urdf(location: str | Path, xacro_args: Mapping[str, str] | None = None) -> str:
    """Return the expanded URDF, with an absolute `file://` URL for every mesh that exists.

    Args:
        location: a path, or a `package://` or `file://` URL.
        xacro_args: arguments for a xacro file, which must use all of them.
    """
    path = _find_urdf(location)
    root = _parse_urdf_file(path, xacro_args)
    for element in root.iterfind(FILE_REFERENCE_XPATH):
        referenced_path = _resolve_location(element.attrib["filename"], path.parent)
        if referenced_path and referenced_path.is_file():
            element.set("filename", f"file://{referenced_path}")
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")


def relocate_urdf(
    urdf: str,
    output_directory: Path,
    source_location: str | Path,
    xacro_args: Mapping[str, str] | None = None,
) -> str:
    """Return `urdf` with portable file references, for a file in `output_directory`.

    A `package://` URL of the source is restored if it resolves to the same file from
    `output_directory`. Every other `file://` URL becomes a relative path.

    Args:
        urdf: XML text that is derived from `read_urdf(source_location, xacro_args)`.
    """
    output_directory = output_directory.resolve()
    source_path = _find_urdf(source_location)
    package_urls = {}
    for element in _parse_urdf_file(source_path, xacro_args).iterfind(FILE_REFERENCE_XPATH):
        url = element.attrib["filename"]
        if not url.startswith("package://"):
            continue
        original_path = _resolve_location(url, source_path.parent)
        relocated_path = _resolve_location(url, output_directory)
        if original_path and relocated_path and original_path.samefile(relocated_path):
            package_urls[f"file://{original_path}"] = url

    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    root = ElementTree.fromstring(urdf, parser)
    for element in root.iterfind(FILE_REFERENCE_XPATH):
        url = element.attrib["filename"]
        if url in package_urls:
            element.set("filename", package_urls[url])
        elif url.startswith("file:///"):
            path = Path(url.removeprefix("file://"))
            relative_path = os.path.relpath(path.parent.resolve() / path.name, output_directory)
            element.set("filename", relative_path)
    return f'<?xml version="1.0"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _find_urdf(location: str | Path) -> Path:
    path = _resolve_location(str(location), Path.cwd())
    if path is None or not path.is_file():
        raise BpeError(f"there is no URDF file {location}")
    return path


def _parse_urdf_file(path: Path, xacro_args: Mapping[str, str] | None) -> ElementTree.Element:
    _validate_size(path.stat().st_size, path)
    contents = path.read_bytes()
    if path.suffix == ".xacro" or b"<xacro:" in contents:
        contents = _expand_xacro(path, xacro_args or {})
        _validate_size(len(contents), path)
    elif xacro_args:
        raise BpeError(f"xacro_args would have no effect: {path} is not a xacro file")
    try:
        root = ElementTree.fromstring(contents.lstrip())
    except ElementTree.ParseError as error:
        raise BpeError(f"{path} is not valid XML: {error}") from None
    if root.tag != "robot":
        raise BpeError(f"{path} is not a URDF: its root element is <{root.tag}>, not <robot>")
    return root


def _validate_size(byte_count: int, path: Path) -> None:
    if byte_count > MAX_URDF_BYTES:
        raise BpeError(f"{path} is over the {MAX_URDF_BYTES // 2**20} MiB limit of a URDF")


def _resolve_location(location: str, base_directory: Path) -> Path | None:
    if not location.startswith("package://"):
        return base_directory / location.removeprefix("file://")
    package_name, _, relative_path = location.removeprefix("package://").partition("/")
    for package_directory in _find_package_directories(package_name, base_directory):
        if (package_directory / relative_path).exists():
            return package_directory / relative_path
    return None


def _find_package_directories(package_name: str, base_directory: Path) -> Iterator[Path]:
    """Yield candidates from ROS, from a source tree around `base_directory`, and from Python."""
    for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep):
        if prefix:
            yield Path(prefix, "share", package_name)
    name_element = f"<name>{package_name}</name>".encode()
    for directory in (base_directory, *base_directory.parents):
        manifest_path = directory / "package.xml"
        if manifest_path.is_file() and name_element in manifest_path.read_bytes():
            yield directory
        yield directory / package_name
    if package_name.isidentifier():
        module_spec = importlib.util.find_spec(package_name)
        if module_spec is not None:
            yield from map(Path, module_spec.submodule_search_locations or ())


def _expand_xacro(path: Path, arguments: Mapping[str, str]) -> bytes:
    from unittest.mock import patch

    import xacro

    def find_package(package_name: str) -> str:
        directory = _resolve_location(f"package://{package_name}/", path.parent)
        if directory is None:
            raise BpeError(f"there is no package {package_name}; source the workspace that has it")
        return str(directory)

    mappings = _TrackedArguments(arguments)
    # xacro's $(find) needs a built and sourced workspace, and has no hook for another resolver.
    with patch("xacro.substitution_args._eval_find", find_package):
        try:
            document = xacro.process_file(str(path), mappings=mappings)
        except Exception as error:  # a macro can raise any type
            cause = " ".join(str(error).split())
            raise BpeError(f"xacro cannot expand {path}: {cause}") from None
    unused_names = sorted(arguments.keys() - mappings.used_names)
    if unused_names:
        raise BpeError(f"xacro_args has {', '.join(unused_names)}, which {path} does not use")
    return document.toxml().encode()


class _TrackedArguments(dict[str, str]):
    """Records the arguments that a xacro file declares or reads."""

    def __init__(self, arguments: Mapping[str, str]) -> None:
        super().__init__(arguments)
        self.used_names: set[object] = set()

    def __contains__(self, name: object) -> bool:
        self.used_names.add(name)
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.used_names.add(name)
        return super().__getitem__(name)
