"""Refusing, before any work is done, a page or a map that cannot or must not be written."""

import os
from collections.abc import Iterable
from pathlib import Path

from gaussiandir.errors import InputError
from gaussiandir.io.atomic import check_writable_file
from gaussiandir.io.images import check_image_suffix
from gaussiandir.io.result_members import QUALITY_PAGE, is_our_page
from gaussiandir.workflows.result import Result, files_behind, registered_files


def checked_page(
    result: Result,
    folder: Path | None,
    out: str | os.PathLike[str] | None,
    distrust_map: str | os.PathLike[str] | None,
    given: Iterable[object],
    *,
    overwrite: bool,
) -> Path:
    """Where the page goes. `given` are the caller's other arguments, of which the paths are inputs."""
    if out is None and folder is None:
        raise InputError("This result has no folder to put the page in. Name one with --out, such as report.html.")
    page = folder / QUALITY_PAGE if out is None and folder else Path(out or "")
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report {page} would be a web page. End its name in .html; a browser prints it to PDF.")
    inputs = [Path(path) for path in given if isinstance(path, str | os.PathLike)]
    folders = [place for place in (*inputs, folder) if place and place.is_dir()]
    inputs += [file for place in folders for file in files_behind(result, place) if file.name != QUALITY_PAGE]
    inputs += registered_files(result.report)
    if distrust_map is not None:
        check_image_suffix(distrust_map)
        check_writable_file(distrust_map, overwrite=overwrite, inputs=inputs)
    if out is None and page.is_file() and not is_our_page(page):
        raise InputError(f"{page} is in the way, and GaussianDIR did not write it. Move it, or name a page with --out.")
    check_writable_file(page, overwrite=overwrite, inputs=inputs)
    return page
