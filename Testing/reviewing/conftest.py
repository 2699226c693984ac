import pytest


@pytest.fixture(scope="session")
def result(heart_model, heart_cine):
    return heart_model.bounds(heart_model.predict(heart_cine.with_body(180, 80)))
