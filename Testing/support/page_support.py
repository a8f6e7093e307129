"""Opening a page in headless Chromium."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


def _chromium(page, *options):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("needs Chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Its sandbox cannot start in a container. No host name resolves, so it stays off the network.
        command = [browser, "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={profile}"]
        command += ["--no-first-run", "--disable-background-networking", "--no-proxy-server"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND", *options, Path(page).absolute().as_uri()]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout


def dom_of(page):
    """The page as the browser has understood it, as HTML."""
    return _chromium(page, "--dump-dom")


def screenshot(page, picture, size=(1100, 2400)):
    _chromium(page, f"--screenshot={picture}", f"--window-size={size[0]},{size[1]}", "--hide-scrollbars")


def print_to_pdf(page, pdf):
    _chromium(page, f"--print-to-pdf={pdf}", "--no-pdf-header-footer")
