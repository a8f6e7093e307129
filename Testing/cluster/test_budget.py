import shutil

import pytest

from gaussiandir import InputError
from gaussiandir.cluster.budget import check_disk, parse_memory


@pytest.mark.parametrize(
    ("given", "size"),
    [
        ("4GiB", 4_294_967_296),
        (" 4 GB ", 4_000_000_000),
        ("512mb", 512_000_000),
        ("1.5G", 1_610_612_736),
        ("2000000000", 2_000_000_000),
        (2**30, 1_073_741_824),
        (4e9, 4_000_000_000),
    ],
)
def test_memory_is_read_as_people_write_it(given, size):
    assert parse_memory(given) == size


@pytest.mark.parametrize("given", ["4", 4096, "", "lots", "-4GB", "0GiB", "4,5GB", "nan", float("inf"), None, True])
def test_what_is_no_amount_of_memory_is_refused(given):
    with pytest.raises(InputError, match="like 4GiB"):
        parse_memory(given)


def test_too_little_disk_is_refused_with_both_figures(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=3 * 2**29)
    monkeypatch.setattr(shutil, "disk_usage", {tmp_path.resolve(): usage}.get)
    check_disk(tmp_path / "not" / "yet", 2**30)
    with pytest.raises(InputError, match=r"needs 2 GiB .* only 1.5 GiB is free"):
        check_disk(tmp_path / "not" / "yet", 2**31)
    assert not (tmp_path / "not").exists()
