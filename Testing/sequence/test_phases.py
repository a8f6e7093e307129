import gzip
import struct

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from dicom_support import write_series
from image_support import assert_same_volume, flat_grid, noise_volume
from pydicom.uid import generate_uid
from radiotherapy_support import sphere, write_rtstruct
from support import oblique_grid

from gaussiandir import InputError
from gaussiandir.geometry.grid import Volume
from gaussiandir.io.images.image_files import read_image, write_image
from gaussiandir.io.images.itk import image_of
from gaussiandir.progress import Progress
from gaussiandir.sequence.contours import read_contours
from gaussiandir.sequence.phases import listed, read_cycle

GRID = oblique_grid((4, 9, 12))
FRAME = generate_uid()


def frames(grid=GRID, count=3):
    return [Volume(noise_volume(grid).array + np.int16(200 * number), grid) for number in range(count)]


def joined(volumes):
    return sitk.JoinSeries(list(map(image_of, volumes)))


def cycle_of(source):
    return read_cycle(listed(source), False, Progress())


def names_of(source, expected):
    phases = cycle_of(source).phases
    for phase, volume in zip(phases, expected, strict=True):
        assert_same_volume(phase.volume, volume)
    return [phase.name for phase in phases]


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"])
@pytest.mark.parametrize("slices", [4, 1])
def test_a_4d_file_as_itk_writes_it(tmp_path, name, slices):
    volumes = frames(oblique_grid((slices, 9, 12)))
    sitk.WriteImage(joined(volumes), tmp_path / name, useCompression=True)
    assert names_of(tmp_path / name, volumes) == ["0", "1", "2"]


def test_images_in_memory():
    assert names_of(joined(frames()), frames()) == names_of(tuple(map(image_of, frames())), frames())


@pytest.mark.parametrize(
    ("kinds", "sizes"), [("list domain domain domain", "3 12 9 4"), ("domain domain time", "12 9 3")]
)
def test_an_older_slicer_sequence_and_a_plane_in_time(tmp_path, kinds, sizes):
    is_list = kinds.startswith("list")
    volumes = frames(GRID if is_list else flat_grid())
    grid, array = volumes[0].grid, np.stack([each.array for each in volumes], axis=-1 if is_list else 0)
    axes = grid.axes if is_list else grid.axes * [40, 1, 1]
    steps = " ".join(f"({x},{y},{z})" for x, y, z in [*axes.T[::-1], grid.origin]).rpartition(" ")
    (tmp_path / "a.seq.nrrd").write_bytes(
        f"NRRD0005\ntype: short\ndimension: {len(sizes.split())}\nspace: left-posterior-superior\nsizes: {sizes}\n"
        f"space directions: {'none ' * is_list}{steps[0]}\nkinds: {kinds}\nendian: little\nencoding: raw\n"
        f"space origin: {steps[2]}\naxis 0 index values:=0 ../up 50%25\n\n".encode()
        + array.astype("<i2").tobytes()
    )
    assert names_of(tmp_path / "a.seq.nrrd", volumes) == (["0", "up", "50"] if is_list else ["0", "1", "2"])


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_a_cut_off_4d_file_is_refused(tmp_path, name):
    sitk.WriteImage(joined(frames()), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(InputError, match="cut off"):
        cycle_of(path)


def test_too_many_frames_and_vectors_are_refused(tmp_path):
    sitk.WriteImage(joined(frames()), tmp_path / "a.nii")
    stored = bytearray((tmp_path / "a.nii").read_bytes())
    struct.pack_into("<4h", stored, 42, 512, 512, 512, 900)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(stored))
    with pytest.raises(InputError, match="900 phases"):
        cycle_of(tmp_path / "a.nii.gz")
    write_image(noise_volume(GRID, "float32", (3,)), tmp_path / "field.nrrd")
    with pytest.raises(InputError, match="colours or vectors"):
        cycle_of(tmp_path / "field.nrrd")


def test_numbered_files_are_sorted_and_others_keep_their_order(tmp_path):
    def written(*names):
        for name, volume in zip(names, frames(), strict=True):
            (tmp_path / name).parent.mkdir(exist_ok=True)
            write_image(volume, tmp_path / name)
        return [tmp_path / name for name in names]

    numbered = written("T1.nii.gz", "T2.nii.gz", "T10.nii.gz")
    assert names_of(sorted(numbered), frames()) == names_of(tmp_path, frames()) == ["T1", "T2", "T10"]
    cycle = cycle_of(numbered)
    assert {cycle.named(wanted).name for wanted in ("t10", 10, "10%", "T10.nii.gz", numbered[2])} == {"T10"}
    assert names_of(written("in.mha", "mid.mha", "ex.mha"), frames()) == ["in", "mid", "ex"]
    assert names_of(written("5/ct.mha", "20/ct.mha", "100/ct.mha")[::-1], frames()) == ["5", "20", "100"]
    with pytest.raises(InputError, match="differ in more than a number"):
        cycle_of(tmp_path)
    with pytest.raises(InputError, match="given twice"):
        cycle_of([*numbered, numbered[0]])


def write_phases(folder, descriptions, numbers=(3, 1, 2)):
    for volume, description, number in zip(frames(), descriptions, numbers, strict=True):
        write_series(volume, folder, SeriesDescription=description, SeriesNumber=number, FrameOfReferenceUID=FRAME)


def test_dicom_phases_go_by_percentage_and_other_series_are_left_out(tmp_path):
    write_phases(tmp_path, ["I9, Gated, 0.0%", "I7, Gated, 20.0%", "I8, Gated, 100.0%"])
    write_series(frames()[0], tmp_path, SeriesDescription="MIP 0-90%", FrameOfReferenceUID=FRAME)
    write_series(noise_volume(), tmp_path, SeriesDescription="Free breathing")
    assert names_of(tmp_path, frames()) == names_of(f"{tmp_path}#gated", frames()) == ["0", "20", "100"]
    cycle = cycle_of(tmp_path)
    assert sorted(note.split("'")[1] for note in cycle.notes) == ["Free breathing", "MIP 0-90%"]
    assert_same_volume(read_image(cycle.phases[1].path, "phase"), frames()[1])


def test_percentages_of_depth_go_by_series_number(tmp_path):
    write_phases(tmp_path, ["25% In", "100% In", "25% Ex"], (1, 2, 3))
    assert names_of(tmp_path, frames()) == ["25_In", "100_In", "25_Ex"]


def test_two_reconstructions_are_not_taken_for_one_cycle(tmp_path):
    for kernel in ("B30f", "B70f"):
        write_phases(tmp_path, [f"{kernel} {percent}%" for percent in (0, 30, 60)])
    with pytest.raises(InputError, match="same phase twice"):
        cycle_of(tmp_path)
    assert names_of(f"{tmp_path}#B70f", frames()) == ["0", "30", "60"]


def test_one_dicom_series_with_all_phases(tmp_path):
    shared = {"SeriesInstanceUID": generate_uid(), "FrameOfReferenceUID": FRAME}
    for volume, time in reversed(list(zip(frames(), (0, 80, 160), strict=True))):
        write_series(volume, tmp_path, TriggerTime=time, **shared)
    assert names_of(tmp_path, frames()) == ["0", "80", "160"]


def test_unrelated_dicom_series_are_not_taken_for_phases(tmp_path):
    write_series(frames()[0], tmp_path)
    write_series(frames()[1], tmp_path)
    with pytest.raises(InputError, match="not phases of one scan"):
        cycle_of(tmp_path)


def test_a_structure_set_must_be_of_the_reference_phase(tmp_path):
    grid = oblique_grid((12, 20, 22))
    for name, volume in zip("abc", frames(grid), strict=True):
        write_series(volume, tmp_path / name, FrameOfReferenceUID=FRAME)
    write_rtstruct(path := tmp_path / "rs.dcm", tmp_path / "b", {"GTV": sphere(grid, grid.centre, 9)})
    phases = cycle_of([tmp_path / name for name in "abc"]).phases
    (contour,) = read_contours(path, phases[1], phases)
    assert contour.name == "GTV"
    found = contour.mask.grid.points()[contour.mask.array]
    assert len(found) * grid.spacing.prod() == pytest.approx(4 / 3 * np.pi * 9**3, rel=0.05)
    np.testing.assert_allclose(found.mean(axis=0), grid.centre, atol=0.2)
    with pytest.raises(InputError, match="Use `reference='b'`"):
        read_contours(path, phases[0], phases)
    with pytest.raises(InputError, match="none of the phases"):
        read_contours(path, phases[0], phases[::2])


def test_a_structure_of_another_frame_of_reference_is_left_out(tmp_path):
    grid = oblique_grid((12, 20, 22))
    for name, volume in zip("ab", frames(grid, 2), strict=True):
        write_series(volume, tmp_path / name, FrameOfReferenceUID=FRAME)
    ball = sphere(grid, grid.centre, 9)
    written = pydicom.dcmread(write_rtstruct(path := tmp_path / "rs.dcm", tmp_path / "a", {"PET": ball, "CT": ball}))
    written.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = generate_uid()
    written.save_as(path)
    phases = cycle_of([tmp_path / name for name in "ab"]).phases
    with pytest.warns(UserWarning, match="PET is left out"):
        assert [contour.name for contour in read_contours(path, phases[0], phases)] == ["CT"]
