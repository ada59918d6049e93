import pytest
import skepdb


@pytest.fixture
def wh(tmp_path):
    with skepdb.connect(tmp_path / "warehouse") as warehouse:
        yield warehouse


@pytest.fixture
def orders(wh):
    wh.sql("""
        CREATE TABLE orders (id BIGINT NOT NULL, amount DECIMAL(10,2), status STRING) PARTITIONED BY (dt DATE);
        INSERT INTO orders VALUES
          (1, 99.00, 'PAID', '2026-10-09'), (2, 120.00, 'PAID', '2026-10-09'), (3, 15.50, NULL, '2026-10-10')
    """)
    return wh.table("orders")
