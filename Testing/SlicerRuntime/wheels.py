"""Wheels for pip to install without a network, and pip as it would run on another system."""

import importlib.metadata
import subprocess
import sys
import zipfile

# Slicer 5.12's: its Python, and for each `sys.platform` the tags of wheels and the values of markers.
PYTHON_VERSION = "3.12"
TAGS = {
    "linux": [*(f"manylinux_2_{minor}_x86_64" for minor in range(28, 16, -1)), "manylinux2014_x86_64"],
    "win32": ["win_amd64"],
    "darwin": ["macosx_13_0_x86_64"],
}
MARKERS = {
    "linux": {"platform_system": "Linux", "platform_machine": "x86_64", "os_name": "posix"},
    "win32": {"platform_system": "Windows", "platform_machine": "AMD64", "os_name": "nt"},
    "darwin": {"platform_system": "Darwin", "platform_machine": "x86_64", "os_name": "posix"},
}


def write_wheel(folder, name, version, files, requires=()):
    """A wheel for any system, with `files` by their names."""
    info = f"{name}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = files | {
        f"{info}/METADATA": "\n".join([*metadata, *(f"Requires-Dist: {each}" for each in requires)]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)


def repack(name, folder):
    """A wheel of a package that is installed here."""
    package = importlib.metadata.distribution(name)
    files = {str(path): path.read_binary() for path in package.files if path.parts[0] == name and path.suffix != ".pyc"}
    write_wheel(folder, name, package.version, files)


def pip_on(system, arguments, python_version=PYTHON_VERSION):
    """Run pip for Slicer on `system`. `--platform` picks the wheels, but leaves markers at this machine's."""
    markers = MARKERS[system] | {
        "sys_platform": system,
        "python_version": python_version,
        "python_full_version": f"{python_version}.10",
    }
    script = f"""
import sys
from pip._internal.cli.main import main
from pip._vendor.packaging import markers
environment = markers.default_environment() | {markers!r}
markers.default_environment = environment.copy
sys.exit(main())
"""
    options = ["--python-version", python_version, *(f"--platform={tag}" for tag in TAGS[system])]
    subprocess.run([sys.executable, "-c", script, *map(str, arguments), "--quiet", *options], check=True)
