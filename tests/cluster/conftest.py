import os

import pytest
from s3_server import s3_server  # noqa: F401
from serving import Service


@pytest.fixture(autouse=True)
def no_account(monkeypatch):
    """Keeps the developer's own S3 account out of the tests."""
    for name in os.environ:
        if name.startswith(("AWS_", "SKEP_S3_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def service(s3_server, no_account, tmp_path):  # noqa: F811
    started = Service(s3_server, tmp_path / "server")
    yield started
    started.close()
