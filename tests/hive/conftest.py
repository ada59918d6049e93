import itertools

import pytest
from harness import RELEASES, Hive
from program import Skep

DATABASES = itertools.count()


@pytest.fixture(scope="session", params=RELEASES)
def hive(request, tmp_path_factory):
    """One JVM for all the cases of a release. `-k 4.1.0` picks one release."""
    hive = Hive(request.param, tmp_path_factory.mktemp("hive") / request.param)
    yield hive
    hive.close()


@pytest.fixture
def db(hive):
    """The name of a new database, which is Hive's current one."""
    name = f"db{next(DATABASES)}"
    hive.sql(f"CREATE DATABASE {name}")
    hive.sql(f"USE {name}")
    yield name
    # One left open by a failed case would hold up the Cleaner in all the others.
    hive.roll_back_all()


@pytest.fixture
def skep(tmp_path):
    return Skep(tmp_path / "warehouse")
