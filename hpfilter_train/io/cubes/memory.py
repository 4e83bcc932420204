"""Keeps the memory of a long job from creeping up."""

import ctypes
import platform


def release_freed_memory() -> None:
    """glibc keeps what each thread has freed for that thread, which adds up to several blocks' worth."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
