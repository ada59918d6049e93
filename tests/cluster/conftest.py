import os

import pytest
from s3_server import s3_server  # noqa: F401


@pytest.fixture(autouse=True)
def no_account(monkeypatch):
    """Keeps the developer's own S3 account out of the tests."""
    for name in os.environ:
        if name.startswith(("AWS_", "SKEP_S3_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
