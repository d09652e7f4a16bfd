import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from tests.support.driving import EXAMPLE, ROOT


def test_the_wheel_holds_every_file_and_runs_the_main_job_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall("site")
        packed = set(wheel.namelist())
    files = (path for path in (ROOT / "dupwatch").rglob("*.*", recurse_symlinks=True) if path.suffix != ".pyc")
    assert {path.relative_to(ROOT).as_posix() for path in files} == {name for name in packed if "dist-info" not in name}

    # -S skips the hook by which an editable install finds the checkout.
    paths = [str(Path("site").absolute()), sysconfig.get_path("purelib")]
    code = f"import sys; sys.path += {paths!r}; from dupwatch.cli import main; main()"
    done = subprocess.run([sys.executable, "-S", "-c", code, "run", EXAMPLE], capture_output=True, text=True)
    assert "flagged as duplicates" in done.stdout, done.stderr
