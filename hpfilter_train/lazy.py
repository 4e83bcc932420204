"""Imports that wait: for the first use of a name, or for another library."""

import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """A module-level `__getattr__` for `package`. `homes` gives the module that defines each name."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(homes[name]), name)

    return find


def import_after(library: str, module: str) -> None:
    """Import `module` as soon as anyone has imported `library`."""
    if library in sys.modules:
        import_module(module)
    else:
        sys.meta_path.insert(0, _Watcher(library, module))


class _Watcher(Loader):
    """Stands in for the library's own loader, which does all the work."""

    def __init__(self, library: str, module: str) -> None:
        self.library = library
        self.module = module
        self.loader: Loader | None = None

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self.library else None
        if spec is not None:
            self.loader, spec.loader = spec.loader, self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        assert self.loader is not None
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        import_module(self.module)
