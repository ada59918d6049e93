"""Delta tables that delta-rs wrote, after Skep has taken them over."""

import subprocess
import sys

import deltalake
import pyarrow as pa
import skepdb


def test_a_rename_does_not_swap_columns_whose_files_have_field_ids_of_their_own(tmp_path):
    ids = {"n": "2", "m": "1"}
    schema = pa.schema(pa.field(name, pa.int64(), metadata={"PARQUET:field_id": id}) for name, id in ids.items())
    folder, warehouse = tmp_path / "t", tmp_path / "wh"
    deltalake.write_deltalake(folder, pa.table({"n": [1, 2], "m": [10, 20]}, schema))
    adopt = [sys.executable, "-m", "skepdb", "--warehouse", warehouse, "adopt", folder, "--table", "t"]
    subprocess.run(adopt, check=True, capture_output=True)
    with skepdb.connect(warehouse) as wh:
        wh.sql("ALTER TABLE t RENAME COLUMN n TO k")
        wh.maintain()
    rows = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(folder)).execute("SELECT * FROM t ORDER BY 1")
    assert pa.table(rows).to_pydict() == {"k": [1, 2], "m": [10, 20]}
