import pytest

from utils.errors import WorldletError, whole_number
from utils.files import replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, full_disk):
    path = tmp_path / "kept.bin"
    path.write_bytes(b"old")
    with (
        full_disk(2**20),
        pytest.raises(WorldletError, match=r"kept\.bin"),
        replacing(path) as partial,
    ):
        partial.write_bytes(bytes(2**21))
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("kept.bin", b"old")]


def test_a_second_writer_leaves_a_living_one_alone(tmp_path):
    with replacing(tmp_path / "a") as first:
        first.write_text("first")
        with replacing(tmp_path / "a") as second:
            second.write_text("second")
    assert (tmp_path / "a").read_text() == "first"


@pytest.mark.parametrize("value", [0, 33, 1.5, True, "4", None, float("nan"), float("inf"), [4]])
def test_anything_but_a_whole_number_in_range_is_refused(value):
    with pytest.raises(WorldletError, match="frames must be a whole number from 1 to 32"):
        whole_number("frames", value, 1, 32)
