"""What a command must not leak, lose or pass off as good, when it is given no flag about that."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import gaussiandir
from gaussiandir.errors import InputError, RegistrationWarning
from gaussiandir.extras import user_folder
from gaussiandir.io.transforms import read_itk_transform

STILL = "--prealign none --levels 1 --steps 1 --translation-rate 0.0001 --quiet"


def naming(folder, word="Doe_Jane"):
    return sorted(
        path.name for path in Path(folder).rglob("*") if path.is_file() and word.encode() in path.read_bytes()
    )


@pytest.fixture
def in_named_folder(workplace, run):
    """The result "shared", of scans that lie in a folder with the patient's name."""
    Path("Doe_Jane").mkdir()
    for name in ("fixed.nii.gz", "moving.nii.gz", "fixed_labels.nrrd"):
        shutil.move(name, "Doe_Jane")
    shutil.move("result/transform.h5", "Doe_Jane")
    command = "register Doe_Jane/fixed.nii.gz Doe_Jane/moving.nii.gz --fixed-mask Doe_Jane/fixed_labels.nrrd"
    command += f" --initial-transform Doe_Jane/transform.h5 {STILL}"
    assert run(f"{command} --out shared").status == 0
    return command


def test_paths_are_stored_only_when_asked_for(in_named_folder, run):
    assert naming("shared") == []
    gaussiandir.load("shared").inverse().save("inverse")
    assert naming("inverse") == []
    assert run(f"{in_named_folder} --out named --identifiers").status == 0
    assert naming("named") == ["report.json"]
    gaussiandir.load("named").save("unnamed")
    assert naming("unnamed") == []


def test_a_moved_result_finds_its_scans_through_a_private_record(in_named_folder, run):
    shutil.move("shared", "moved")
    report = gaussiandir.load("moved").report
    assert report["fixed"]["mask"] == str(Path("Doe_Jane/fixed_labels.nrrd").absolute())
    assert run("evaluate moved --picture a.png").status == 0
    assert "input" in run("warp moved Doe_Jane/moving.nii.gz --out Doe_Jane/fixed.nii.gz --overwrite").err
    result_id = json.loads(Path("moved/report.json").read_text())["id"]
    (record,) = user_folder().rglob(f"{result_id}.json")
    assert not (record.stat().st_mode | record.parent.stat().st_mode) & 0o077


@pytest.mark.parametrize("role", ["fixed", "moving"])
def test_elsewhere_the_scans_are_asked_for_and_checked(in_named_folder, run, monkeypatch, role):
    monkeypatch.setenv("XDG_DATA_HOME", str(Path("another_user").absolute()))
    assert "--fixed" in run("evaluate shared --picture a.png").err
    scans = "--fixed Doe_Jane/fixed.nii.gz --moving Doe_Jane/moving.nii.gz"
    assert run(f"evaluate shared --picture a.png {scans}").status == 0
    assert gaussiandir.load("shared").report["fixed"]["masked"]
    scan = sitk.ReadImage(f"Doe_Jane/{role}.nii.gz")
    sitk.WriteImage(sitk.CyclicShift(scan, (1, 0, 0)), f"Doe_Jane/{role}.nii.gz")
    for command in ("evaluate shared --picture b.png", "report shared --no-repeats"):
        done = run(f"{command} {scans}")
        assert done.status == 2 and f"The {role} image is not the one that was registered" in done.err


def test_a_result_is_saved_without_a_home_to_remember_it_in(workplace, run, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(Path("fixed.csv").absolute()))
    assert (
        run(f"register fixed.nii.gz moving.nii.gz --initial-transform result/transform.h5 --out r {STILL}").status == 0
    )
    assert gaussiandir.load("r").report["fixed"]["path"] is None


@pytest.fixture
def failed(workplace):
    report = json.loads(Path("result/report.json").read_text())
    Path("result/report.json").write_text(json.dumps(report | {"status": "failed", "warnings": ["No match."]}))


@pytest.mark.parametrize(
    "command",
    ["warp result moving.nii.gz --out a.nrrd", "warp result moving.csv --out a.csv", "export result --field a.nrrd"],
)
def test_a_failed_result_carries_nothing_unless_told_to(failed, run, command):
    done = run(command)
    assert done.status == 2 and "--use-failed" in done.err and "No match." in done.err
    assert not list(Path().glob("a.*"))
    done = run(f"{command} --use-failed")
    assert done.status == 0 and "FAILED" in done.err and list(Path().glob("a.*"))


def test_a_failed_result_is_still_shown(failed, run):
    assert run("evaluate result --fixed-points fixed.csv --moving-points moving.csv").status == 0
    run("report result --no-repeats")
    assert "failed" in Path("result/report.html").read_text()


@pytest.mark.parametrize(
    "use",
    [
        lambda result: result.warp_image("moving.nii.gz"),
        lambda result: result.warp_labels("moving_labels.nrrd"),
        lambda result: result.fixed_to_moving([0, 0, 0]),
        lambda result: result.moving_to_fixed([0, 0, 0]),
        lambda result: result.displacement_field(),
        lambda result: result.transform,
    ],
)
def test_python_warns_at_each_use_of_a_failed_result(failed, use):
    with pytest.warns(RegistrationWarning, match="failed"):
        result = gaussiandir.load("result")
    with pytest.warns(RegistrationWarning, match="failed"):
        use(result)


def test_a_users_own_page_is_not_replaced(workplace, run):
    Path("result/report.html").write_text("<p>signed")
    done = run("report result --no-repeats --overwrite")
    assert done.status == 2 and Path("result/report.html").read_text() == "<p>signed"


def test_a_field_and_an_affine_file_both_count_in_the_order_of_ants(workplace, pair, run):
    """The affine transform turns, so the other order would miss by 2.4 mm."""
    shift, affine = np.array([10.0, -6, 4]), sitk.Euler3DTransform((31, -54, 120), 0, 0, 0.2, (-8, 3, 0))
    field = sitk.GetImageFromArray(np.tile(shift, (*pair.fixed_grid.shape, 1)), isVector=True)
    field.CopyInformation(pair.fixed)
    sitk.WriteImage(field, "1Warp.nii.gz")
    sitk.WriteTransform(affine, "0Affine.mat")
    starts = "--initial-transform 1Warp.nii.gz --initial-transform 0Affine.mat"
    run(f"register fixed.nii.gz moving.nii.gz {starts} --out both {STILL}")
    found, points = sitk.ReadTransform("both/transform.h5"), pair.points[:20]
    misses = [np.subtract(found.TransformPoint(point), affine.TransformPoint(point + shift)) for point in points]
    assert np.abs(misses).max() < 0.3


@pytest.mark.parametrize("suffix", [".tfm", ".mat"])
def test_two_transforms_in_one_file_are_refused(workplace, pair, suffix):
    sitk.WriteTransform(sitk.TranslationTransform(3, (1, 2, 3)), path := Path(f"two{suffix}"))
    one = path.read_bytes()
    path.write_bytes(
        one + (one.partition(b"\n")[2].replace(b"Transform 0", b"Transform 1") if suffix == ".tfm" else one)
    )
    with pytest.raises(InputError, match="several transforms"):
        gaussiandir.register(pair.fixed, pair.moving, initial_transform=path)


def test_an_initial_field_is_read_in_its_own_frame_and_only_in_millimetres(tmp_path):
    header = (
        "NRRD0005\ntype: float\ndimension: 4\nsizes: 3 4 4 4\nkinds: vector domain domain domain\nendian: little\n"
        "encoding: raw\nspace: right-anterior-superior\nspace directions: none (10,0,0) (0,10,0) (0,0,10)\n"
        "space origin: (-15,-15,-15)\n"
    )
    vectors = np.tile(np.array([3, 2, 1], "<f4"), 64).tobytes()
    (tmp_path / "ras.nrrd").write_bytes(f"{header}\n".encode() + vectors)
    (tmp_path / "um.nrrd").write_bytes(f'{header}space units: "um" "um" "um"\n\n'.encode() + vectors)
    assert read_itk_transform(tmp_path / "ras.nrrd", "start").TransformPoint((0, 0, 0)) == pytest.approx((-3, -2, 1))
    with pytest.raises(gaussiandir.InputError, match="another unit than millimetres"):
        read_itk_transform(tmp_path / "um.nrrd", "start")
    field = sitk.GetImageFromArray(np.ones((4, 4, 4, 3), "f4"), isVector=True)
    for suffix in (".mha", ".nii.gz"):
        sitk.WriteImage(field, tmp_path / f"field{suffix}")
        capitals = (tmp_path / f"field{suffix}").rename(tmp_path / f"OTHER{suffix.upper()}")
        assert read_itk_transform(capitals, "start").TransformPoint((1, 1, 1)) == pytest.approx((2, 2, 2))


def test_a_scan_is_no_initial_transform(workplace, run):
    assert (
        "not a displacement field"
        in run("register fixed.nii.gz moving.nii.gz --initial-transform fixed.nii.gz --out r").err
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--fixed-mask a.nrrd --fixed-mask b.nrrd", "--fixed-mask was given twice, with a.nrrd and b.nrrd"),
        ("--steps 5 --steps 6", "--steps was given twice"),
        ("--fast --effort full", "--fast contradicts --effort"),
        ("--out s", "--out was given twice"),
    ],
)
def test_a_flag_with_two_values_is_refused(run, flags, words):
    done = run(f"register fixed.nii.gz moving.nii.gz --out r {flags}")
    assert done.status == 2 and words in done.err


def test_a_long_label_stands_apart_from_its_dice(workplace, pair, run):
    for role in ("fixed", "moving"):
        sitk.WriteImage(sitk.Cast(getattr(pair, role) > 300, sitk.sitkUInt32) * 4_000_000_123, f"{role}_labels.nrrd")
    shown = run("evaluate result --fixed-labels fixed_labels.nrrd --moving-labels moving_labels.nrrd").out
    assert "label 4000000123 0.9" in shown
