import itertools

import pytest

pytest.register_assert_rewrite("tables")

from harness import RELEASES, Hive
from program import Skep
from tables import HiveTable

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


@pytest.fixture
def create(hive, db, skep):
    """Creates a table in Hive from the text that follows its name."""

    def create(definition, name="t"):
        hive.sql(f"CREATE TABLE {name} {definition}")
        return HiveTable(hive, skep, f"{db}.{name}", has_ids="insert_only" not in definition)

    return create
