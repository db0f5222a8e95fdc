import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import orthoseg
from orthoseg.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
SHIPPED = ("orthoseg", "models", "pipelines")


def test_each_command_is_a_function_of_the_same_name():
    names = main.list_commands(None)
    assert [main.get_command(None, name).name for name in names] == names
    assert [getattr(orthoseg, name).__name__ for name in names] == names


def test_the_wheel_holds_every_file_and_finds_its_model_from_any_folder(tmp_path):
    source = tmp_path / "source"
    for name in SHIPPED:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    wanted = {p.relative_to(source).as_posix() for p in source.rglob("*") if p.is_file()}
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        held = set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    assert {f"orthoseg/{name.removeprefix('orthoseg/')}" for name in wanted} <= held

    code = "from orthoseg.segment.folder import find_folder; print(find_folder('plants'))"
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "site", text=True)
    assert Path(found.strip()).parts[-4:] == ("site", "orthoseg", "models", "plants")
