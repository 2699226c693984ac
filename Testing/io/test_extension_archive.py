import json
import os
import re
import shutil
import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from makers import written

ROOT = Path(__file__).parents[2]

# What Slicer's macro does with its arguments: it copies the listed files, and no others.
SLICER_CONFIG = """
set(Slicer_USE_FILE "${CMAKE_CURRENT_LIST_DIR}/nothing.cmake")
set(Slicer_EXTENSION_GENERATE_CONFIG "${Slicer_USE_FILE}")
set(Slicer_EXTENSION_CPACK "${Slicer_USE_FILE}")
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS;WITH_SUBDIR;VERBOSE" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  if(MY_UNPARSED_ARGUMENTS OR NOT EXTENSION_HOMEPAGE MATCHES "^https://")
    message(FATAL_ERROR "bad arguments or metadata")
  endif()
  if(MY_WITH_SUBDIR)
    get_filename_component(subdir "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
  endif()
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    configure_file("${file}" "${CMAKE_BINARY_DIR}/modules/${subdir}/${file}" COPYONLY)
  endforeach()
endfunction()
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def sources():
    """Every file of the module and the library, by its place among Slicer's modules."""
    files = [
        path for name in ("ConformalSeg", "ConformalSegLib") for path in (ROOT / name).rglob("*") if path.is_file()
    ]
    kept = (path for path in files if path.name != "CMakeLists.txt" and "__pycache__" not in path.parts)
    return {path.relative_to(ROOT).as_posix().removeprefix("ConformalSeg/") for path in kept}


def shipped(archive, version="5.12"):
    names = zipfile.ZipFile(archive).namelist()
    return {name.partition(f"/lib/Slicer-{version}/qt-scripted-modules/")[2] for name in names} - {""}


def test_cmake_ships_every_source_file(tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (tmp_path / "nothing.cmake").touch()
    run("cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={tmp_path}")
    modules = tmp_path / "build/modules"
    assert {path.relative_to(modules).as_posix() for path in modules.rglob("*") if path.is_file()} == sources()


def test_the_archive_ships_every_source_file_in_slicers_layout(tmp_path, cli):
    assert cli("package", "--out", tmp_path / "a.zip")[0] == 0
    assert shipped(tmp_path / "a.zip") == shipped(tmp_path / "a.zip", "5.13") == sources()
    archive = zipfile.ZipFile(tmp_path / "a.zip")
    (top,) = {name.partition("/")[0] for name in archive.namelist()}
    fields = dict(
        line.split(" ", 1) for line in archive.read(f"{top}/share/Slicer-5.12/ConformalSeg.s4ext").decode().splitlines()
    )
    keys = "scm scmurl scmrevision depends build_subdirectory homepage contributors category iconurl status description"
    assert set(fields) == {*keys.split(), "screenshoturls", "enabled"}
    for key in ("iconurl", "screenshoturls"):
        assert (ROOT / fields[key].removeprefix(f"{fields['homepage']}/raw/main/")).is_file()

    assert cli("package", "--out", tmp_path / "mac.zip", "--slicer", "5.12", "--macos-revision", 34000)[0] == 0
    prefix = f"{top}/Slicer.app/Contents/Extensions-34000/ConformalSeg/"
    assert all(name.startswith(prefix) for name in zipfile.ZipFile(tmp_path / "mac.zip").namelist())


@pytest.mark.parametrize("name", ["HOMEPAGE", "ICONURL", "SCREENSHOTURLS"])
def test_the_catalog_can_read_each_address_without_running_cmake(name):
    home = json.loads((ROOT / "ConformalSeg.json").read_text())["scm_url"].removesuffix(".git")
    (address,) = re.findall(rf'set\(EXTENSION_{name} "(.*)"\)', (ROOT / "CMakeLists.txt").read_text())
    assert address.startswith(home)
    assert "$" not in address


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_predicts_and_packages_outside_the_checkout(tmp_path, phantom, source):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, clone)
        requirement = next(tmp_path.glob("*.whl"))
    else:
        for arguments in (
            ["init", "-q"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm", "all"],
        ):
            run("git", *arguments, cwd=clone)
        requirement = f"git+{clone.as_uri()}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        tmp_path / "site",
        requirement,
    )
    shutil.rmtree(clone)

    # -S keeps the editable install's .pth file, and so the checkout, off the path.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), *site.getsitepackages()])}
    command, options = [sys.executable, "-S", tmp_path / "site/bin/conformalseg"], {"cwd": tmp_path, "env": environment}
    printed = run(
        *command, "predict", written(tmp_path / "scan.nii", phantom), "--model", "phantom", "--out", "out", **options
    )
    assert "90% interval" in printed and json.loads((tmp_path / "out/result.json").read_text())["applicable"]
    run(*command, "package", "--out", "a.zip", **options)
    assert shipped(tmp_path / "a.zip") == sources()
