import pytest

from gaussiandir.errors import InputError
from gaussiandir.retina.benchmark.pairs import find_fire, fire_class, fire_pairs, read_control_points


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "FIRE"
    for folder in ("Images", "Ground Truth", "Masks"):
        (root / folder).mkdir(parents=True)
    for name in ("S01", "A01"):
        (root / f"Ground Truth/control_points_{name}_1_2.txt").write_bytes(b"1.5 2 3 4 \r\n5 6 7 8\r\n")
        for image in (f"{name}_1.jpg", f"{name}_2.jpg", f"._{name}_1.jpg"):
            (root / "Images" / image).touch()
    return root


def test_it_is_found_from_its_folder_or_the_one_above(root):
    assert find_fire(root) == find_fire(root.parent) == root
    assert find_fire(root / "Masks") is None


def test_the_first_photograph_and_columns_are_the_fixed_ones(root):
    first, second = fire_pairs(root)
    assert (first.name, first.fixed.name, first.moving.name, second.name) == ("A01", "A01_1.jpg", "A01_2.jpg", "S01")
    fixed, moving = read_control_points(first.control_points)
    assert (fixed.tolist(), moving.tolist()) == ([[1.5, 2], [5, 6]], [[3, 4], [7, 8]])


@pytest.mark.parametrize("lost", ["Images/S01_2.jpg", "Ground Truth/control_points_S01_1_2.txt"])
def test_a_pair_that_lost_a_file_is_not_dropped(root, lost):
    (root / lost).unlink()
    with pytest.raises(InputError, match=r"S01.* is missing"):
        fire_pairs(root)


@pytest.mark.parametrize("text", ["", "1 2 3\n", "1 2 3 4\n5 6\n", "1 2 3 nan\n", "a b c d\n"])
def test_damaged_landmarks_are_refused(tmp_path, text):
    (tmp_path / "points.txt").write_text(text)
    with pytest.raises(InputError, match="four numbers"):
        read_control_points(tmp_path / "points.txt")


def test_only_names_like_fires_have_a_class():
    assert [fire_class(name) for name in ("P37", "a01", "Smith", "S1", "P1234", "B01")] == ["P", "A", "", "", "", ""]
