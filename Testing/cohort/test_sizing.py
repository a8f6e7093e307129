import dask.system
import pytest
from dicom_support import write_series
from image_support import noise_volume
from support import oblique_grid

from gaussiandir.cohort import sizing
from gaussiandir.cohort.method import chosen_method
from gaussiandir.cohort.pair import Pair

GIB = 2**30


@pytest.fixture
def sized(tmp_path, monkeypatch):
    monkeypatch.setattr(dask.system, "CPU_COUNT", 16)

    def sized(pairs=100, side=32, workers=None, memory=64 * GIB, method=None, **settings):
        image = tmp_path / "image.mha"
        image.write_text(
            f"NDims = 3\nDimSize = {side} {side} {side}\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
        )
        with image.open("ab") as file:
            file.truncate(side**3 + 100)
        pair = Pair(chosen_method(method, None, None, settings), {"fixed": image, "moving": image}, {})
        count, share = sizing.local_workers([pair] * pairs, workers, memory, tmp_path / "out")
        assert max(count, 1) * share.memory <= memory
        return count, share.threads

    return sized


@pytest.mark.parametrize(
    ("options", "workers_and_threads"),
    [
        ({}, (16, 1)),
        ({"pairs": 3}, (3, 5)),
        ({"threads": 5}, (3, 5)),
        ({"threads": 64}, (1, 16)),
        ({"workers": 2}, (2, 8)),
        ({"workers": 0}, (0, 16)),
        ({"memory": 3 * GIB}, (4, 4)),
        ({"memory": 8 * GIB, "side": 400}, (2, 8)),
        ({"memory": GIB, "side": 400}, (1, 16)),
        ({"method": "retina", "device": "cuda"}, (1, 16)),
    ],
)
def test_workers_fit_the_cores_and_the_memory(sized, options, workers_and_threads):
    assert sized(**options) == workers_and_threads


def test_more_workers_than_cores_are_not_started(sized):
    with pytest.warns(UserWarning, match="16 of the 40 workers"):
        assert sized(workers=40) == (16, 1)


def test_a_series_chosen_from_an_export_is_not_reckoned_as_all_of_it(tmp_path):
    for _ in range(3):
        write_series(noise_volume(oblique_grid((3, 9, 12))), tmp_path / "export")
    method, out = chosen_method(None, None, None, {}), tmp_path / "out"
    chosen, whole = (
        sizing.largest_need([Pair(method, {"fixed": source, "moving": source}, {})], out) - (700 << 20)
        for source in (tmp_path / "export#2", tmp_path / "export")
    )
    assert chosen == pytest.approx(whole / 3, rel=0.05)
