"""Shortens the start of a command."""

import gc
import importlib
import sys


def import_quickly(name: str) -> None:
    """Import a module that brings torch, without the garbage collector's many passes over its objects."""
    if name in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        importlib.import_module(name)
    finally:
        # What an import has made lives to the end, so later passes need not look at it either.
        gc.freeze()
        gc.enable()
