//! A disk that is really full: a small tmpfs, which only one member's process can see.

use std::ffi::CString;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use skep::{ErrorKind, TableOptions, Warehouse, WriteMode};
use skep_sql::Session;

use crate::member::*;

const NOT_ALLOWED: &str = "this user may not mount";

fn mount_small_disk(dir: &Path) -> bool {
    let (dir, null) = (CString::new(dir.as_os_str().as_bytes()).unwrap(), std::ptr::null());
    let (tmpfs, private) = (c"tmpfs".as_ptr(), libc::MS_REC | libc::MS_PRIVATE);
    // SAFETY: the strings outlive the calls. The mount ends with this process, and no other sees it.
    unsafe {
        libc::unshare(libc::CLONE_NEWNS) == 0
            && libc::mount(null, c"/".as_ptr(), null, private, null.cast()) == 0
            && libc::mount(tmpfs, dir.as_ptr(), tmpfs, 0, c"size=32m".as_ptr().cast()) == 0
    }
}

fn fill(disk: &Path) {
    let mut file = fs::File::options().append(true).create(true).open(disk.join("fill")).unwrap();
    while file.write_all(&[0; 4096]).is_ok() {}
}

/// A copy of the open warehouse, with its commits only in a log that ends in a tear.
fn crash_image(disk: &Path) -> PathBuf {
    let image = disk.join("image");
    copy_dir(&disk.join("wh"), &image);
    let files = fs::read_dir(image.join("_skep/metastore")).unwrap().map(|it| it.unwrap().path());
    let log = files.filter(|path| path.extension().is_some_and(|it| it == "log")).max().unwrap();
    let torn = [&[1, 2, 3, 4, 20, 0, 1], &[0xAB; 40][..]].concat();
    fs::File::options().append(true).open(log).unwrap().write_all(&torn).unwrap();
    image
}

/// Runs in the member. `dir` has room for a backup.
pub(crate) fn run(dir: &Path, story: &str) -> String {
    let disk = dir.join("disk");
    fs::create_dir(&disk).unwrap();
    if !mount_small_disk(&disk) {
        return NOT_ALLOWED.into();
    }
    let open = || options().connect(disk.join("wh")).unwrap();
    let write = |wh: &Warehouse, table, ids: &[i64]| {
        wh.write(rows(ids), table, WriteMode::Append, TableOptions::new()).map(drop)
    };
    let scattered = Vec::from_iter(
        (0..300_000_i64).map(|id| id.wrapping_mul(0x1E37_79B9_7F4A_7C15).swap_bytes()),
    );
    let first = open();
    write(&first, "t", &[1]).and_then(|()| write(&first, "big", &scattered)).unwrap();
    if story == "VACUUM big RETAIN 0 HOURS" {
        first.table("big").unwrap().overwrite(rows(&[1])).unwrap();
    }
    let crashed = story.starts_with("DROP").then(|| crash_image(&disk));
    first.close().unwrap();
    if let Some(image) = crashed {
        fs::rename(disk.join("wh/_skep/reserve"), image.join("_skep/reserve")).unwrap();
        fs::remove_dir_all(disk.join("wh")).unwrap();
        fs::rename(image, disk.join("wh")).unwrap();
    }
    if story == "no reserve" {
        fs::remove_file(disk.join("wh/_skep/reserve")).unwrap();
    }
    // Whatever filled the disk goes on trying, and so does a writer.
    for _ in 0..3 {
        fill(&disk);
        let wh = open();
        let refusal = write(&wh, "t", &[2]).unwrap_err();
        assert!(refusal.to_string().contains("No space left"), "{refusal}");
        assert_eq!(refusal.kind() == ErrorKind::Io, story != "no reserve");
        assert_eq!((ids(&wh), wh.verify().unwrap().findings.len()), (vec![1], 0));
    }
    fill(&disk);
    let mut wh = open();
    wh.backup(dir.join("backup")).unwrap();
    if story == "no reserve" {
        fs::remove_file(disk.join("fill")).unwrap();
        wh = open();
    } else {
        Session::new(&wh).unwrap().sql(story).unwrap();
    }
    write(&wh, "t", &[3]).unwrap();
    wh.close().unwrap();
    format!("{:?}", ids(&open()))
}

#[test]
fn a_full_disk_can_be_read_backed_up_and_given_room() {
    for story in ["DROP TABLE big PURGE", "VACUUM big RETAIN 0 HOURS", "no reserve"] {
        let dir = tempfile::tempdir().unwrap();
        let answer = Member::start(dir.path()).ask(&format!("disk {story}"));
        if answer == NOT_ALLOWED {
            return eprintln!("skipped: {answer}");
        }
        assert_eq!(answer, "[1, 3]", "{story}");
        assert_eq!(ids(&options().connect(dir.path().join("backup")).unwrap()), [1]);
    }
}
