import pytest

from tests.rigs.app import running_app


@pytest.fixture(scope="package")
def app(tmp_path_factory, published):
    folder = tmp_path_factory.mktemp("app")
    with running_app(folder, WORLDLET_CACHE=folder / "cache", WORLDLET_MAX_UPLOAD_MB=5) as running:
        yield running


@pytest.fixture(scope="package")
def client(app):
    client = app.client()
    yield client
    client.close()
