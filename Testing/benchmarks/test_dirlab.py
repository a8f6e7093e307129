import dirlab
import numpy as np
import pytest
from paper import main
from paper_data import cases_at

from gaussiandir.io.images.itk import image_of

# One case for each way in which the download names its files.
LAYOUTS = {
    1: ("Case1Pack", "Images/case1_{}_s.img", "ExtremePhases/Case1_300_{}_xyz.txt"),
    2: ("Case2Pack", "Images/case2_{}-ssm.img", "ExtremePhases/Case2_300_{}_xyz.txt"),
    8: ("Case8Deploy", "Images/case8_{}.img", "extremePhases/case8_dirLab300_{}_xyz.txt"),
    10: ("Case10Pack", "Images/case10_{}.img", "extremePhases/case10_dirLab300_{}_xyz.txt"),
}
# Each phase has one voxel of its own value, where all its landmarks are: (x, y, z) from 1, and the stored value.
MARKS = {"T00": ((3, 7, 2), 1124), "T10": ((1, 1, 1), 3000), "T50": ((6, 3, 5), 1224)}


def write_case(root, number, slices, side):
    folder, image, landmarks = LAYOUTS[number]
    for phase, ((x, y, z), value) in MARKS.items():
        voxels = np.full(slices * side * side, 24, "<i2")
        voxels[-1], voxels[(x - 1) + side * (y - 1) + side * side * (z - 1)] = -2000, value
        contents = {
            image.format(phase): voxels.tobytes(),
            landmarks.format(phase): f"{x}\t{y}\t{z}\t\r\n".encode() * 300,
            f"Sampled4D/case{number}_4D-75_{phase}.txt": b"1\t1\t1\r\n" * 75,
        }
        for name, content in contents.items():
            (root / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (root / folder / name).write_bytes(content)


@pytest.fixture
def download(tmp_path, monkeypatch):
    for number in LAYOUTS:
        monkeypatch.setitem(dirlab.GEOMETRY, number, (6, 9, dirlab.GEOMETRY[number][2]))
        write_case(tmp_path / "4DCT", number, 6, 9)
    return tmp_path / "4DCT"


@pytest.mark.parametrize(("number", "pixel"), [(1, 0.97), (2, 1.16), (8, 0.97), (10, 0.97)])
def test_landmarks_fall_on_their_voxels_in_hounsfield_units(download, number, pixel):
    pair = cases_at(download).readers[f"case{number}"]()
    for volume, points, value in zip((pair.fixed, pair.moving), pair.points, (100, 200), strict=True):
        image = image_of(volume)
        assert points.shape == (300, 3)
        assert image[image.TransformPhysicalPointToIndex(points[0].tolist())] == value
        assert np.unique(volume.array).tolist() == [-1024, -1000, value]
    assert pair.points[1][0] - pair.points[0][0] == pytest.approx([3 * pixel, -4 * pixel, -3 * 2.5])
    assert pair.native.spacing == pytest.approx([2.5, pixel, pixel])


def test_cases_come_in_order_and_one_case_s_folder_will_do(download):
    cases = cases_at(download)
    assert (list(cases.readers), cases.preset) == (["case1", "case2", "case8", "case10"], "paper-lung")
    assert list(cases_at(download / "Case8Deploy").readers) == ["case8"]


def test_a_case_of_the_published_size_is_read(tmp_path):
    write_case(tmp_path, 1, 94, 256)
    image = image_of(cases_at(tmp_path).readers["case1"]().moving)
    assert image.GetSize() == (256, 256, 94)
    assert image[5, 2, 4] == 200


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("Images/case2_T50-ssm.img", None, "has no file like Images/case2_T50.img"),
        ("Images/case2_T00-ssm.img", "cut", "has 3 bytes, but case 2's 9×9×6 voxels need 972"),
        ("Images/case2_T00.img", "another", "Keep only one"),
        ("ExtremePhases/Case2_300_T00_xyz.txt", None, "has no file like ExtremePhases/Case2_300_T00_xyz.txt"),
        ("ExtremePhases/Case2_300_T00_xyz.txt", "1 2 3\n" * 75, "is not 300 rows"),
        ("ExtremePhases/Case2_300_T00_xyz.txt", "<html>", "is not 300 rows"),
        ("ExtremePhases/Case2_300_T50_xyz.txt", "0 2 3\n" * 300, "1-based"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_damaged_download_is_explained_before_any_work(download, tmp_path, capsys, name, content, words):
    file = download / "Case2Pack" / name
    file.unlink() if content is None else file.write_text(content)
    assert main([str(download), "--out", str(tmp_path / "out")]) == 2
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
