import os
import tarfile
from pathlib import Path

import pytest

from ConformalSegLib import Model, read_scan
from ConformalSegLib.phantom import SAMPLE_SEED, make_phantom, write_phantoms


@pytest.fixture(scope="session")
def data():
    if "CONFORMALSEG_DATA" not in os.environ:
        pytest.skip("needs real scans: set CONFORMALSEG_DATA")
    return Path(os.environ["CONFORMALSEG_DATA"]).resolve()


@pytest.fixture(scope="session")
def heart_files(data):
    """ED and ES of a patient that the cardiac model was not trained on."""
    return [data / f"acdc-test/test01_{phase}.nii.gz" for phase in ("ED", "ES")]


@pytest.fixture(scope="session")
def heart(heart_files):
    return read_scan(heart_files[0])


@pytest.fixture(scope="session")
def sunnybrook(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sunnybrook")
    with tarfile.open(next(data.glob("sunnybrook/*.tar.xz"))) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def cardiac():
    return Model.load("cardiac-cine", "cpu")


@pytest.fixture(scope="session")
def model():
    return Model.load("phantom", "cpu")


@pytest.fixture(scope="session")
def phantom():
    return make_phantom(SAMPLE_SEED)[0]


@pytest.fixture(scope="session")
def prediction(model, phantom):
    return model.predict(phantom)


@pytest.fixture(scope="session")
def phantom_cases(tmp_path_factory):
    """A case list of phantoms that no bundled model has seen: 4 to train on and 10 to calibrate on."""
    return write_phantoms(tmp_path_factory.mktemp("phantoms") / "set", 4, 10, first_seed=5000)


@pytest.fixture(scope="session")
def heart_model(tmp_path_factory):
    """A tiny model of the synthetic hearts, calibrated on 20 of them."""
    from hearts import train_heart_model

    return Model.load(train_heart_model(tmp_path_factory.mktemp("hearts")), "cpu")


@pytest.fixture(scope="session")
def heart_cine():
    """A synthetic cine that `heart_model` has not seen, and accepts."""
    from hearts import beating_heart

    return beating_heart()[0]


@pytest.fixture
def cli(capsys):
    """Runs the command line, and gives its exit status and what it printed to standard error."""
    from ConformalSegLib.cli import main

    def run(*arguments):
        capsys.readouterr()
        return main(list(map(str, arguments))), capsys.readouterr().err

    return run
