//! The Rust examples of the manual, line for line.

use std::path::Path;

use skep::{Result, TransactionOptions, Warehouse, filter};
use skep_sql::datafusion::prelude::SessionContext;
use skep_sql::{Session, Sql};

fn shop(dir: &Path) -> Result<Warehouse> {
    let warehouse = skep::connect(dir.join("warehouse"))?;
    let mut session = Session::new(&warehouse)?;
    for statement in [
        "CREATE DATABASE shop",
        "CREATE TABLE shop.orders (order_id BIGINT, amount INT) PARTITIONED BY (dt STRING)",
        "INSERT INTO shop.orders VALUES (1001, 299, '2026-10-09'), (1002, 5, '2026-10-10')",
        "CREATE TABLE shop.refunds (order_id BIGINT)",
        "CREATE TABLE orders AS SELECT * FROM (VALUES (7, 'NEW'), (8, 'PAID')) AS t (id, status)",
    ] {
        session.sql(statement)?;
    }
    Ok(warehouse)
}

#[test]
#[rustfmt::skip]
fn the_library_page() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (warehouse, backups, mut rows) = (shop(dir.path())?, dir.path(), 0);
    let orders = warehouse.table("shop.orders")?;

    let scan = orders.scan().columns(["order_id", "amount"]).filter(filter::eq("dt", "2026-10-09")).read()?;
    for batch in scan {
        rows += batch?.num_rows();
    }
    assert_eq!(rows, 1);

    let refund = orders.scan().columns(["order_id"]).filter(filter::eq("order_id", 1001)).to_arrow()?;
    let txn = warehouse.transaction_with(TransactionOptions::new().app_version("pg", 42))?;
    txn.table("shop.orders")?.delete(filter::eq("order_id", 1001))?;
    txn.table("shop.refunds")?.append(refund)?;
    txn.commit()?;
    assert_eq!((orders.count()?, orders.app_version("pg")?), (1, Some(42)));

    let backup = warehouse.backup(backups.join("monday"))?;
    for damage in warehouse.verify()?.findings {
        eprintln!("{} is {}: {}", damage.path, damage.kind, damage.detail);
    }
    assert_eq!(backup.tables, 3);
    Ok(())
}

#[test]
#[rustfmt::skip]
fn the_sql_page() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (warehouse, context, mut rows) = (shop(dir.path())?, SessionContext::new(), 0);

    let mut session = Session::new(&warehouse)?;
    session.sql(Sql::new("DELETE FROM orders WHERE id = ?").bind(7))?;
    for batch in session.query("SELECT status, count(*) FROM orders GROUP BY status")? {
        rows += batch?.num_rows();
    }

    context.register_catalog("skep", skep_sql::catalog(&warehouse)?); // in your own DataFusion context
    assert_eq!((rows, context.table_exist("skep.shop.orders").unwrap()), (1, true));
    Ok(())
}

#[test]
#[rustfmt::skip]
fn the_hive_page() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (table_dir, mut rows) = (shop(dir.path())?.table("shop.orders")?.location()?, 0);

    let scan = skep::read_hive(table_dir)
        .valid_write_ids("shop.orders:7:6:6:4")
        .columns(["order_id", "amount"])
        .filter(skep::filter::eq("dt", "2026-10-09"))
        .read()?;
    for batch in scan {
        rows += batch?.num_rows();
    }
    assert_eq!(rows, 1);
    Ok(())
}

/// Only compiled here: the program's tests make the same call on their mock metastore.
fn _the_adoption_page(warehouse: &Warehouse) -> Result<skep::Adoption> {
    let options = skep::AdoptOptions::new().metastore("thrift://localhost:9083");
    let adoption = warehouse.adopt("shop.orders", "shop.orders", options)?;
    Ok(adoption)
}

#[test]
fn every_rust_example_of_the_manual_is_in_this_file() {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let (here, mut examples) = (squeezed(include_str!("manual.rs")), 0);
    for page in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap() {
        let page = std::fs::read_to_string(page.unwrap().path()).unwrap();
        for rest in page.split("```rust").skip(1) {
            let example = rest.split("```").next().unwrap();
            assert!(here.contains(&squeezed(example)), "no test runs {example}");
            examples += 1;
        }
    }
    assert!(examples > 0);
}
