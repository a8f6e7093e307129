"""Going back from a saved result to its scans, in each command that does."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from dicom_support import write_series
from radiotherapy_support import CENTRE, slices_of, write_rtstruct
from report_support import shifted_result, skip_the_pictures
from support import oblique_grid
from synthetic import texture

import gaussiandir
from gaussiandir import InputError, quality_report
from gaussiandir.commands.shell import main
from gaussiandir.geometry.grid import Grid, Volume
from gaussiandir.io.images.image_files import read_image
from gaussiandir.quality.description import without_patient
from gaussiandir.results.result import Result
from gaussiandir.results.warp import warped_volume

GRID = oblique_grid((6, 14, 16), (3.0, 2.0, 1.8))
STILL = (0, 0, 0)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    skip_the_pictures(monkeypatch)


def scan(folder, grid=GRID, **tags):
    return write_series(Volume(np.random.default_rng(0).integers(0, 900, grid.shape), grid), folder, **tags)


def between(fixed, moving, shift=STILL):
    result = shifted_result(GRID, GRID, shift)
    for role, folder in (("fixed", fixed), ("moving", moving)):
        result.report[role] |= {"path": str(folder), "series": slices_of(folder)[0].SeriesInstanceUID}
    return result


def test_series_chosen_by_number_are_found_after_the_folder_has_gained_one(tmp_path):
    fixed, moving = (scan(tmp_path / "export" / day, StudyDate=day) for day in ("20200102", "20200203"))
    result = between(fixed, moving)
    result.report["fixed"]["path"], result.report["moving"]["path"] = (f"{tmp_path}/export#{n}" for n in (1, 2))
    scan(tmp_path / "export/earlier", StudyDate="20190101")
    marker = write_rtstruct("RS", moving, {"Marker": [("POINT", CENTRE[None])]})
    assert gaussiandir.carry_contours(result, marker, "contours")["to"] == "fixed"
    assert quality_report(result, "page.html")["warnings"] == []


def test_the_report_warns_of_two_patients_whose_copies_were_registered():
    scans = {"fixed": scan("a"), "moving": scan("b", PatientID="ANOTHER")}
    (warning,) = quality_report(shifted_result(GRID, GRID, STILL), "page.html", **scans)["warnings"]
    assert "different patients" in warning


def test_a_swapped_registration_of_another_phase_is_not_taken_for_evidence(tmp_path):
    first, second, third = (scan(tmp_path / name) for name in "abc")
    with pytest.raises(InputError, match="the other way round"):
        quality_report(between(first, second), "page.html", swapped=between(third, first, (1, 0, 0)))
    swapped = between(second, first, (1, 0, 0))
    assert quality_report(between(first, second), "page.html", swapped=swapped)["warnings"] == []
    swapped.report["fixed"] = swapped.report["fixed"] | {"path": "/elsewhere/phase3.nii"}
    del swapped.report["fixed"]["series"]
    (warning,) = quality_report(between(first, second), "other.html", swapped=swapped)["warnings"]
    assert "other files" in warning


def test_a_tilted_scans_warped_image_lies_where_itk_finds_it_and_passes_the_reports_check(tmp_path):
    tilted = Grid(GRID.shape, GRID.axes @ [[1, 0, 0], [0.7, 1, 0], [0, 0, 1]], GRID.origin)
    wide = GRID.lattice((-1, -2, -2), 1, np.add(GRID.shape, (2, 9, 4)))

    def ramp(points):
        return (points - CENTRE) @ [20, -30, 10]

    moving = write_series(Volume(ramp(wide.points()), wide), tmp_path / "moving")
    still = shifted_result(tilted, wide, STILL)
    still.report["fixed"]["path"], still.report["moving"]["path"] = str(scan(tmp_path / "fixed", tilted)), str(moving)
    transform = still.mapping.whole()
    warped = warped_volume(read_image(moving, "image"), tilted, transform)
    Result(transform, still.report, None, lambda: warped).save("result")
    saved, points = sitk.ReadImage("result/warped.nii.gz"), tilted.points()[:, 1:-1, 1:-1].reshape(-1, 3)
    np.testing.assert_allclose([saved.EvaluateAtPhysicalPoint(each) for each in points.tolist()], ramp(points), atol=2)
    assert quality_report("result")["warnings"] == []
    shutil.rmtree(moving)
    scan(moving, wide)
    assert "moving image has changed" in quality_report("result", overwrite=True)["warnings"][0]


@pytest.mark.parametrize("inner", ["case 1", "phases/10"])
def test_a_folder_of_results_names_one(tmp_path, inner):
    shifted_result(GRID, GRID, STILL).save(tmp_path / "all" / inner)
    with pytest.raises(InputError, match=f"holds no result of its own.*{inner.split('/')[-1]}"):
        quality_report("all")


def test_our_warped_series_does_not_renumber_the_scans_beside_it(tmp_path):
    fixed, moving = (scan(tmp_path / "export" / day, StudyDate=day) for day in ("20200102", "20200203"))
    before = gaussiandir.list_series("export")
    gaussiandir.export_dicom(between(fixed, moving), "export/dicom")
    *after, warped = gaussiandir.list_series("export")
    assert after == before and warped["description"].startswith("Warped")


def test_a_part_of_a_joined_name_or_id_is_withheld():
    facts = ["113_HM10395", "Lee-Roe^Ann"]
    assert without_patient("HM10395 Roe Annulus", facts) == "[withheld] [withheld] Annulus"


@pytest.mark.slow
def test_register_names_its_series_though_the_warped_one_now_fits_the_same_word(tmp_path, capfd):
    grid = oblique_grid((12, 20, 22), (3.0, 2.0, 1.8))
    for description in ("Planning CT", "Weekly CT"):
        write_series(Volume(texture(grid.points() - grid.centre), grid), "export", SeriesDescription=description)
    assert main(["register", "export#planning", "export#weekly", "--out", "export/result", "--dicom", "--fast"]) == 0
    assert "CT 'Weekly CT'" in capfd.readouterr().out
