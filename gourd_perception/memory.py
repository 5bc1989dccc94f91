"""Keeps the process small."""

import ctypes


def release_freed() -> None:
    """Start-up frees some 100 MB in pieces, which glibc would otherwise hold for good."""
    ctypes.CDLL("libc.so.6").malloc_trim(0)
