import shutil
import zipfile

from tests.helpers import ROOT, python


def test_the_wheel_holds_every_module_and_template(tmp_path):
    shutil.copytree(
        ROOT / "keras_selcurr",
        tmp_path / "keras_selcurr",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    files = {
        p.relative_to(tmp_path).as_posix()
        for p in tmp_path.glob("keras_selcurr/**/*")
        if p.is_file()
    }
    python("-m", "build", "--wheel", "--no-isolation", tmp_path)
    [wheel] = tmp_path.glob("dist/*.whl")
    assert files <= set(zipfile.ZipFile(wheel).namelist())


def test_importing_the_package_loads_no_library():
    """So `--help` is quick, and a program can still set NumPy's threads afterwards."""
    program = "import sys, keras_selcurr; print({'numpy', 'pydantic', 'tqdm'} & set(sys.modules))"
    assert python("-c", program).stdout == "set()\n"
