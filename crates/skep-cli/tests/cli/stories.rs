//! Three stories, as typed, with a process for each step.

use std::fs;
use std::process::Command;

use skep_testkit::Peer;

use crate::desk::*;
use crate::support::*;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const PARTITION: &str = "warehouse/shop.db/orders/dt=2026-10-09";
const PAID: &str = "SELECT sum(amount) FROM shop.orders WHERE dt='2026-10-09' AND status='PAID'";

/// The CSV lines that a story's file prints.
fn play(dir: &Dir, story: &str) -> Vec<String> {
    let file = format!("{ROOT}/examples/stories/{story}.sql");
    let printed = success(dir.run(&["sql", "--format", "csv", "-f", &file]));
    printed.lines().skip(1).map(Into::into).collect()
}

fn hives(ids: std::ops::Range<i32>) -> Vec<u8> {
    parquet(&batch([("id", ints(ids))]))
}

#[test]
fn a_refund() {
    let dir = Dir::new();
    assert_eq!(play(&dir, "refund-orders"), ["299.00"]);
    assert_eq!(play(&dir, "refund-update"), ["200.00"]);
    let written = [
        "delete_delta_0000002_0000002_0000",
        "delta_0000001_0000001_0000",
        "delta_0000002_0000002_0000",
    ];
    assert_eq!(dir.names_in(PARTITION), written);

    dir.sql("ALTER TABLE shop.orders COMPACT 'major' AND WAIT");
    success(dir.run(&["maintain"]));
    assert_eq!(dir.names_in(PARTITION)[1..], written);
    dir.sql("ALTER TABLE shop.orders SET TBLPROPERTIES ('skep.history.retention'='0s')");
    success(dir.run(&["maintain"]));
    assert_eq!(dir.names_in(PARTITION), ["base_0000002"]);
    assert_eq!(dir.query(PAID), ["200.00"]);
}

#[test]
fn who_owns_the_files() {
    let dir = Dir::new();
    play(dir.file("data/hives/a.parquet", hives(0..12)), "ownership");
    for (table, kind) in [("hives_managed", "MANAGED"), ("hives_external", "EXTERNAL")] {
        assert_eq!(dir.query(&format!("SELECT count(*), sum(id) FROM {table}")), ["12,66"]);
        let rows = dir.records(&["sql", &format!("DESCRIBE EXTENDED {table}")], 0);
        assert!(rows.iter().any(|row| row["col_name"] == "Type" && row["data_type"] == kind));
    }

    assert!(dir.path("warehouse/default.db/hives_managed").is_dir());
    dir.sql("DROP TABLE hives_managed").sql("DROP TABLE hives_external");
    assert!(!dir.path("warehouse/default.db/hives_managed").exists());
    assert_eq!(dir.names_in("data/hives"), ["a.parquet"]);
    assert_eq!(fs::read(dir.path("data/hives/a.parquet")).unwrap(), hives(0..12));
    let [left] = &dir.records(&["audit"], 1)[..] else { panic!("not one finding") };
    assert_eq!(left["kind"], "left");
    assert_eq!(left["path"], dir.absolute("data/hives"));
    assert_eq!(left["size_bytes"], hives(0..12).len());

    dir.sql("CREATE TABLE again USING PARQUET LOCATION 'data/hives'");
    assert_eq!(dir.query("SELECT count(*) FROM again"), ["12"]);
    assert!(dir.records(&["audit"], 0).is_empty());
    dir.file("data/hives/b.parquet", hives(12..15)).sql("REFRESH TABLE again");
    assert_eq!(dir.query("SELECT count(*) FROM again"), ["15"]);

    fs::remove_dir_all(dir.path("data/hives")).unwrap();
    dir.refuses(&["sql", "SELECT count(*) FROM again"], 1, &[&dir.absolute("data/hives")]);
    let [dangling] = &dir.records(&["audit"], 1)[..] else { panic!("not one finding") };
    assert_eq!([&dangling["kind"], &dangling["table"]], ["dangling", "default.again"]);
}

#[test]
fn a_delta_table() {
    let dir = Dir::new();
    let properties = play(&dir, "delta");
    for expected in [
        "delta.autoOptimize.autoCompact,true",
        "delta.autoOptimize.optimizeWrite,true",
        "delta.enableChangeDataFeed,true",
        "delta.minReaderVersion,2",
        "delta.minWriterVersion,5",
    ] {
        assert!(properties.iter().any(|row| row == expected), "{expected}: {properties:?}");
    }
    dir.sql("INSERT INTO sales VALUES ('a', 2, 9.50, '2026-10-09'), ('b', 1, 30, '2026-10-10')");
    dir.sql("UPDATE sales SET qty = 3 WHERE id = 'a'");
    assert_eq!(play(&dir, "delta"), properties);

    fs::rename(dir.path("data/sales"), dir.path("data/moved")).unwrap();
    let advice = ["missing", "ALTER TABLE", "sales SET LOCATION", &dir.absolute("data/sales")];
    dir.refuses(&["sql", "SELECT * FROM sales"], 1, &advice);
    dir.sql("ALTER TABLE sales SET LOCATION 'data/moved'");
    let rows = dir.query("SELECT * FROM sales ORDER BY id");
    assert_eq!(rows, ["a,3,9.50,2026-10-09", "b,1,30.00,2026-10-10"]);

    let (delta_rs, moved) = (Peer::delta_rs().unwrap(), dir.path("data/moved"));
    assert_eq!(delta_rs.rows(&moved).unwrap(), ["a 3 9.50 2026-10-09", "b 1 30.00 2026-10-10"]);
    assert_eq!(delta_rs.call("protocol", &moved, &[]).unwrap(), ["2 5 []"]);
    dir.sql("DELETE FROM sales WHERE id = 'b'");
    assert_eq!(delta_rs.rows(&moved).unwrap(), ["a 3 9.50 2026-10-09"]);
    assert!(dir.records(&["audit"], 0).is_empty() && dir.records(&["verify"], 0).is_empty());
}

#[test]
fn the_demo_plays_to_its_end() {
    let output = Command::new(format!("{ROOT}/scripts/demo.sh")).arg(PROGRAM).output().unwrap();
    assert!(output.status.success(), "{}{}", stdout(&output), stderr(&output));
}
