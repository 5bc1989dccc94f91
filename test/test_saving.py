import subprocess
import sys

import pytest

from gourd_perception import GourdError
from gourd_perception.saving import replacing, require_empty

WRITER = """
import pathlib, sys
from gourd_perception.saving import replacing
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(b"theirs")
    file.flush()
    print("writing", flush=True)
    input()
"""


@pytest.mark.parametrize(("killed", "expected"), [(True, b"ours"), (False, b"theirs")])
def test_a_save_clears_a_killed_writers_part_and_spares_a_living_ones(tmp_path, killed, expected):
    path = tmp_path / "row [3].map"
    command = [sys.executable, "-c", WRITER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
        assert other.stdout.readline() == "writing\n"
        if killed:
            other.kill()
            other.wait()
        with replacing(path) as file:
            file.write(b"ours")
        other.communicate(None if killed else "\n")
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], expected)


def test_only_a_missing_or_an_empty_folder_is_free(tmp_path):
    require_empty(tmp_path)
    require_empty(taken := tmp_path / "notes")
    taken.touch()
    for path in (tmp_path, taken):
        with pytest.raises(GourdError, match="is not empty"):
            require_empty(path)
