//! The options of every command, and which warehouse they come to.

use crate::support::*;

#[test]
fn wrong_usage_exits_with_2_and_changes_nothing() {
    let dir = Dir::new();
    for arguments in [
        &["sql", "SELECT 1", "-f", "script.sql"][..],
        &["sql", "--formt", "csv"],
        &["sql", "--threads", "0", "SELECT 1"],
        &["sql", "--memory-limit", "plenty", "CREATE TABLE t (n INT)"],
        &["export", "t"],
        &["export", "t", "t.xlsx"],
        &["export", "t", "t.json", "--spreadsheet"],
        &["import", "a.csv"],
        &["import", "--table", "t"],
        &["import", "-", "-", "--table", "t"],
        &["import", "a.csv", "--table", "t", "--mode", "upsert"],
        &["import", "a.csv", "--table", "t", "--key", "id"],
        &["import", "a.csv", "--table", "t", "--type", "id=BIGGINT"],
        &["import", "a.csv", "--table", "t", "--type", "id=VARCHAR(3)"],
        &["import", "a.csv", "--table", "t", "--encoding", "ansi"],
        &["import", "a.csv", "--table", "t", "--delimiter", "::"],
        &["import", "a.csv", "--table", "t", "--delimiter", "\""],
        &["inspect"],
        &["audit", "--dry-run"],
        &["audit", "--forget", "a", "--dry-run"],
        &["audit", "--forget", "a", "--reclaim", "a"],
        &["completions", "cmd"],
    ] {
        dir.refuses(arguments, 2, &["error: "]);
    }
    assert!(dir.names_in("").is_empty());
}

#[test]
fn a_command_that_only_reads_creates_no_warehouse() {
    let dir = Dir::new();
    dir.sql("SELECT 1; SHOW TABLES; SHOW DATABASES; SELECT * FROM information_schema.tables");
    dir.refuses(&["sql", "SELECT * FROM t"], 1, &[]);
    dir.refuses(&["export", "t", "t.csv"], 1, &[]);
    for arguments in
        [&["audit"][..], &["inspect", "t"], &["maintain"], &["verify"], &["backup", "b"]]
    {
        dir.refuses(arguments, 1, &["no warehouse", &dir.absolute("warehouse")]);
    }
    assert!(dir.names_in("").is_empty());
}

#[test]
fn the_option_wins_over_the_variable_and_that_over_the_default() {
    let dir = Dir::new();
    let create = |arguments: &[&str], variable: &str| {
        let mut command = dir.command(arguments);
        success(command.arg("CREATE DATABASE d").env("SKEP_WAREHOUSE", variable).output().unwrap());
    };
    create(&["--warehouse", "a", "sql"], "c");
    create(&["sql", "--warehouse", "b", "--threads", "1", "--memory-limit", "512MB"], "c");
    create(&["sql"], "c");
    create(&["sql"], "");
    assert_eq!(dir.names_in(""), ["a", "b", "c", "warehouse"]);
}

#[test]
fn a_second_process_shares_the_warehouse() {
    let dir = Dir::new();
    let mut first = dir.start(&["sql", "--format", "csv"]);
    assert_eq!(first.send("CREATE TABLE t (n INT); SELECT n FROM t;").line(), "n");
    dir.sql("INSERT INTO t VALUES (7)");
    first.send("SELECT max(n) AS most FROM t;");
    assert_eq!([first.line(), first.line()], ["most", "7"]);
    success(first.close_input().wait());
    dir.sql("SELECT n FROM t");
}

#[test]
fn completions_name_the_commands_and_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = success(Dir::new().run(&["completions", shell]));
        assert!(["inspect", "reclaim", "memory-limit"].iter().all(|word| script.contains(word)));
    }
}
