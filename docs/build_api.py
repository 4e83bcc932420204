"""Build the API reference from the docstrings: python docs/build_api.py FOLDER."""

import sys
import warnings
from importlib import import_module
from pathlib import Path

import pdoc

PACKAGES = [
    f"hpfilter_train{part}" for part in ("", ".data", ".filters", ".methods", ".models", ".solver", ".training")
]


def tidy(documented: pdoc.doc.Class) -> None:
    """Show the constructor, also one from a base of ours, and none of the docstrings of torch or Lightning."""
    for name, member in documented.members.items():
        if not isinstance(member, pdoc.doc.Function) or not member.taken_from[0].startswith(PACKAGES[0]):
            continue
        if name == "__init__":
            member.taken_from = (documented.modulename, member.qualname)
        if member.docstring and not member.obj.__doc__:
            # An override without words of its own is a hook that the library calls.
            member.docstring = "" if name in ("__init__", "forward") else "@private"


def main(folder: Path) -> None:
    for package in map(import_module, PACKAGES):
        # pdoc reads a module's __dict__, which lacks the names that are imported on first use.
        vars(package).update({name: getattr(package, name) for name in package.__all__})
    # pdoc only warns of a name or a type that it cannot resolve.
    warnings.filterwarnings("error", module="pdoc")
    for module in map(pdoc.doc.Module.from_name, PACKAGES):
        for documented in module.classes:
            tidy(documented)
    pdoc.render.configure(docformat="google", show_source=False)
    pdoc.pdoc(*PACKAGES, output_directory=folder)
    print(f"The reference starts at {folder / 'index.html'}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
