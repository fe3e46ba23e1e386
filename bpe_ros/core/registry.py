"""A registry of the implementations of an interface, which are imported lazily."""

import importlib
from collections.abc import Iterator, Mapping


class Registry[Implementation](Mapping[str, Implementation]):
    """Maps names to implementations, and imports each one only when it is first used."""

    def __init__(self, references: Mapping[str, str]) -> None:
        """`references` gives each implementation as `module:attribute`."""
        self._references = dict(references)
        self._entries: dict[str, Implementation] = {}

    def register(self, name: str, implementation: Implementation) -> None:
        """Add an implementation that is defined outside this package."""
        self._entries[name] = implementation

    def __getitem__(self, name: str) -> Implementation:
        if name not in self._entries:
            module_name, _, attribute = self._references[name].partition(":")
            self._entries[name] = getattr(importlib.import_module(module_name), attribute)
        return self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._references or name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._references, *self._entries]))

    def __len__(self) -> int:
        return len(self._references.keys() | self._entries.keys())
