import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if name.startswith("gaussiandir/")}
    source = (
        path for path in (ROOT / "src/gaussiandir").rglob("*") if path.is_file() and "__pycache__" not in path.parts
    )
    assert shipped == {path.relative_to(ROOT / "src").as_posix() for path in source}
    assert "gaussiandir/presets/lung-ct.toml" in shipped
