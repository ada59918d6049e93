import os
import sys

import pytest
import skepdb.spark
from pyspark.sql import SparkSession


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A driver and two executors, each a process of its own."""
    scratch = tmp_path_factory.mktemp("spark")
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_SCALA_VERSION="2.13", SPARK_LOCAL_DIRS=str(scratch))
    small_jvm = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.driver.extraJavaOptions": small_jvm,
        "spark.executor.extraJavaOptions": small_jvm,
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": scratch / "warehouse",
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "spark.cores.max": 2,
        "spark.task.maxFailures": 3,
    }
    session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    skepdb.spark.register(session)
    yield session
    session.stop()


@pytest.fixture
def served(service):
    """The options that reach the server and its tables."""
    storage = {f"storage.{name}": value for name, value in service.storage_options.items()}
    return {"warehouse": service.url, "token": service.token} | storage
