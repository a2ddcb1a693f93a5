import pytest

from flcgrid.errors import RunError
from flcgrid.launch.image import engine, ensure_image


@pytest.fixture(scope="session")
def client():
    try:
        client = engine()
    except RunError:
        pytest.skip("there is no Docker engine")
    ensure_image(client, print)
    return client
