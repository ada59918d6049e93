//! Runs the examples of `docs/import.md` in order, and compares what they print with the page.

use std::env;
use std::path::Path;
use std::process::Command;

use crate::desk::stdout;
use crate::support::*;

const GUIDE: &str = include_str!("../../../../docs/import.md");

#[test]
fn the_import_guide_is_true() {
    let (dir, mut commands) = (Dir::new(), 0);
    let programs = Path::new(PROGRAM).parent().unwrap().display();
    let path = format!("{programs}:{}", env::var("PATH").unwrap());
    for block in GUIDE.split("```console").skip(1) {
        for step in block.split("```").next().unwrap().trim_end().split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            // A file is made as the page first shows it.
            if let Some(file) = command.strip_prefix("cat ").filter(|it| !dir.path(it).exists()) {
                dir.file(file, format!("{shown}\n"));
            }
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(format!("exec 2>&1; {command}")).current_dir(dir.root());
            let output = shell.env("PATH", &path).env_remove("SKEP_WAREHOUSE").output().unwrap();
            assert_eq!(
                stdout(&output).trim_start_matches('\u{feff}').trim_end(),
                shown,
                "{command}"
            );
            assert_eq!(output.status.success(), !shown.starts_with("error: "), "{command}");
            commands += 1;
        }
    }
    assert_eq!(commands, GUIDE.matches("\n$ ").count());
}

#[test]
fn the_import_guide_has_every_flag() {
    let help = success(skep().args(["import", "-h"]).output().unwrap());
    let lines = help.split("Global options").next().unwrap().lines();
    let flags =
        Vec::from_iter(lines.filter_map(|line| line.split_whitespace().next()?.strip_prefix("--")));
    assert!(flags.contains(&"table") && flags.contains(&"trim"), "{help}");
    flags.iter().for_each(|flag| assert!(GUIDE.contains(&format!("| `--{flag}")), "{flag}"));
}
