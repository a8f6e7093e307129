import numpy as np
import pytest
import SimpleITK as sitk
from dicom_support import write_series
from radiotherapy_support import CENTRE, dice, in_sphere, rectangle, sphere, write_rtdose, write_rtstruct
from support import oblique_grid

from gaussiandir.errors import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.image_files import read_image, read_segments
from gaussiandir.radiotherapy.dose.reader import read_dose
from gaussiandir.radiotherapy.structures.masks import Labels, is_structure_set, read_masks

GRID = oblique_grid()
AXIAL = oblique_grid((6, 7, 8), (3, 4, 5), (0, 0, 0))


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return write_series(Volume(np.zeros(GRID.shape), GRID), tmp_path_factory.mktemp("scan"))


@pytest.fixture
def mask(scan, tmp_path):
    return lambda contours, grid=GRID: (
        read_masks(write_rtstruct(tmp_path / "RS", scan, {"A": contours}), grid, "set")["A"].array
    )


def ramp(points):
    return 40 + (points - CENTRE) @ [0.5, -0.3, 0.6]


@pytest.mark.parametrize("form", ["nested", "reversed", "keyhole", "xor", "repeated"])
def test_a_hole_is_a_hole_however_it_is_stored(mask, form):
    outer, inner = rectangle(GRID, 5, (2.5, 14.5), (3.5, 19.5)), rectangle(GRID, 5, (5.5, 9.5), (6.5, 12.5))
    contours = {
        "nested": [outer, inner],
        "reversed": [inner[::-1], outer],
        "keyhole": [np.concatenate([outer, outer[:1], inner[:1], inner[::-1]])],
        "xor": [("CLOSEDPLANAR_XOR", outer), ("CLOSEDPLANAR_XOR", inner)],
        "repeated": [outer, inner, outer],
    }[form]
    expected = np.zeros(GRID.shape, bool)
    expected[5, 3:15, 4:20], expected[5, 6:10, 7:13] = True, False
    np.testing.assert_array_equal(mask(contours), expected)


def test_skipped_slices_are_filled_only_in_a_structure_drawn_that_way(mask):
    def slices(indices):
        drawn = mask([rectangle(GRID, index, (2.5, 9.5), (3.5, 9.5)) for index in indices])
        return np.flatnonzero(drawn.any(axis=(1, 2))).tolist()

    assert slices([3, 5, 7, 9]) == list(range(3, 10))
    assert slices([3, 4, 5, 7, 8]) == [3, 4, 5, 7, 8]


def test_contours_of_another_grid_are_sampled(mask):
    other = oblique_grid(degrees=(-20, 30, 5))
    assert dice(mask(sphere(GRID, CENTRE, 13), other), in_sphere(other.points(), CENTRE, 13)) > 0.98


def test_names_that_repeat_are_told_apart(scan, tmp_path):
    square = [rectangle(GRID, 5, (2.5, 9.5), (3.5, 9.5))]
    path = write_rtstruct(tmp_path / "RS", scan, {"PTV": square, "ptv": square, "": square})
    assert list(read_masks(tmp_path, GRID, "set")) == ["PTV", "ptv (2)", "ROI 13"]
    assert is_structure_set(path) and is_structure_set(tmp_path) and not is_structure_set(scan)


def test_what_is_no_structure_set_is_named(scan, tmp_path):
    path = write_rtstruct(tmp_path / "RS", scan, {"A": sphere(GRID, CENTRE, 9)})
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-5000])
    write_rtstruct(tmp_path / "far", scan, {"A": [rectangle(GRID, 500, (1, 5), (1, 5))]})
    for source, words in (
        (tmp_path / "cut", "damaged"),
        (tmp_path / "far", "within its scan"),
        (next(scan.iterdir()), "not an RTSTRUCT, but CT"),
        (scan, "no RTSTRUCT"),
        (tmp_path, "3 RTSTRUCT"),
    ):
        with pytest.raises(InputError, match=words):
            read_masks(source, GRID, "set")


@pytest.mark.parametrize("bits", [16, 32])
@pytest.mark.parametrize("offsets", [[0, 3, 6, 9], [0, -3, -6, -9], [0, 2, 7, 8.5]], ids=["even", "falling", "uneven"])
def test_a_dose_is_placed_by_its_frame_offsets_and_scaled(scan, tmp_path, offsets, bits):
    dose = read_dose(write_rtdose(tmp_path / "RD", scan, GRID, ramp, offsets=offsets, bits=bits))
    shares = np.random.default_rng(0).uniform(size=(100, 3))
    points = GRID.index_to_world(shares * (offsets[-1] / GRID.spacing[0], 25, 30))
    np.testing.assert_allclose(dose.at(points), ramp(points), atol=0.002)
    assert not dose.at(GRID.index_to_world([[6, 5, 5], [-6, 5, 5], [0, -1, 5]])).any()


def test_offsets_may_be_z_coordinates(scan, tmp_path):
    heights = (AXIAL.origin[2] + 3 * np.arange(6)).tolist()
    dose = read_dose(write_rtdose(tmp_path / "RD", scan, AXIAL, ramp, GridFrameOffsetVector=heights))
    assert dose.grid.matches(AXIAL)
    np.testing.assert_allclose(dose.at(AXIAL.points()), ramp(AXIAL.points()), atol=0.001)


@pytest.mark.parametrize(
    ("tags", "words"),
    [
        ({"DoseGridScaling": None}, "DoseGridScaling"),
        ({"PixelData": None}, "no dose grid"),
        ({"DoseType": "ERROR"}, "difference"),
        ({"DoseUnits": "CGY"}, "in GY"),
        ({"GridFrameOffsetVector": [0, 3, 6]}, "differ in number"),
        ({"GridFrameOffsetVector": [0, 3, 6, 6, 9, 12]}, "one way"),
        ({"GridFrameOffsetVector": [5, 8, 11, 14, 17, 20]}, "neither at zero"),
        ({"ImagePositionPatient": None}, "incomplete"),
    ],
)
def test_a_dose_that_cannot_be_placed_or_scaled_is_refused(scan, tmp_path, tags, words):
    with pytest.raises(InputError, match=words):
        read_dose(write_rtdose(tmp_path / "RD", scan, AXIAL, ramp, **tags))


@pytest.mark.parametrize("gap", [5, 16], ids=["overlapping", "apart"])
def test_segments_come_back_whole(tmp_path, gap):
    masks = {
        name: in_sphere(GRID.points(), CENTRE + shift, 7) for name, shift in (("Lung_Ä", 0), ("a\\n:=b", gap / 1.7))
    }
    labels = Labels(GRID, 2)
    for name, voxels in masks.items():
        labels.add(name, None, voxels)
    labels.write_layers(tmp_path / "a.seg.nrrd")
    labels.write_flat(tmp_path / "a.nrrd")
    found = read_segments(tmp_path / "a.seg.nrrd", "segmentation")
    assert sitk.ReadImage(tmp_path / "a.seg.nrrd").GetNumberOfComponentsPerPixel() == 1 + (gap == 5)
    for name, voxels in masks.items():
        np.testing.assert_array_equal(found[name].array, voxels)
        assert found[name].grid.matches(GRID)
    assert read_segments(tmp_path / "a.nrrd", "label map") is None


def test_contours_that_make_no_solid_are_refused_by_name(scan, tmp_path):
    square = rectangle(GRID, 5, (2.5, 9.5), (3.5, 9.5))
    shapes = {
        "Good": [square],
        "Vast": [rectangle(GRID, 5, (0, 9), (0, 5000))],
        "Bent": [square, GRID.index_to_world([(1, 1, 1), (5, 9, 1), (9, 1, 9)])],
    }
    for name, words in (("Vast", "4,096 pixels"), ("Bent", "parallel planes")):
        drawn = write_rtstruct(tmp_path / "RS", scan, {each: shapes[each] for each in ("Good", name)})
        with pytest.raises(InputError, match=f"{name}.*{words}"):
            read_masks(drawn, GRID, "set")


@pytest.mark.parametrize("kind", ["CLOSED_PLANAR", "CLOSEDPLANAR_XOR"])
def test_what_crossing_contours_share_is_outside_only_if_the_file_says_so(mask, kind):
    first, second = np.zeros((2, *GRID.shape), bool)
    first[5, 3:10, 4:13], second[5, 7:15, 9:20] = True, True
    contours = rectangle(GRID, 5, (2.5, 9.5), (3.5, 12.5)), rectangle(GRID, 5, (6.5, 14.5), (8.5, 19.5))
    expected = first | second if kind == "CLOSED_PLANAR" else first ^ second
    np.testing.assert_array_equal(mask([(kind, each) for each in contours]), expected)


def test_a_structure_set_given_as_an_image_names_its_commands(scan, tmp_path):
    with pytest.raises(InputError, match=r"is an RTSTRUCT, not an image.*gaussiandir contours"):
        read_image(write_rtstruct(tmp_path / "RS", scan, {}), "label map")
