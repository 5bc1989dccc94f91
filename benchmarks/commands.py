"""Runs a command in its own process, and times it."""

import subprocess
import sys
from time import perf_counter


def seconds(*arguments: object) -> float:
    started = perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return perf_counter() - started


def gourd(*arguments: object) -> float:
    return seconds("-m", "gourd_perception", *arguments)
