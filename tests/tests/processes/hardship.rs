//! No room, a sync that fails, and no right to write.

use std::cell::Cell;
use std::path::Path;
use std::process::Command;

use skep::ErrorKind;

use crate::member::*;

/// Stands in for a full disk: no file can grow past `bytes`. A negative number lifts the limit.
pub(crate) fn limit_file_size(bytes: i64) {
    let limit = libc::rlimit {
        rlim_cur: bytes.try_into().unwrap_or(libc::RLIM_INFINITY),
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: `limit` outlives the call.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    }
}

/// Root may write whatever the modes say.
pub(crate) fn give_up_root() {
    const NOBODY: u32 = 65534;
    // SAFETY: neither call takes a pointer.
    unsafe { assert!(libc::geteuid() != 0 || libc::setuid(NOBODY) == 0) };
}

pub(crate) fn chmod(dir: &Path, mode: &str) {
    assert!(Command::new("chmod").args(["-R", mode]).arg(dir).status().unwrap().success());
}

#[test]
fn a_warehouse_works_again_once_there_is_room() {
    let dir = warehouse();
    let (mut owner, mut bystander) = (Member::join(dir.path()), Member::join(dir.path()));
    bystander.does("begin; append 2");
    owner.does("begin; append 3; limit 100");
    let failure = owner.ask("commit");
    assert!(failure.starts_with("CommitUnknown") && failure.contains("too large"), "{failure}");
    for member in [&mut owner, &mut bystander] {
        let failure = member.ask("ids");
        assert!(failure.starts_with("Io") && failure.contains("too large"), "{failure}");
    }

    owner.does("limit -1");
    bystander.does("commit");
    assert_eq!(owner.ask("ids"), "[1, 2]");
    // It would wait for the lock of the failed commit, if that were still held.
    bystander.does("overwrite 4");
    owner.does("close");
    assert_eq!(bystander.ask("ids"), "[4]");
}

#[test]
fn a_warehouse_that_cannot_be_written_opens_for_reading() {
    let (dir, image) = (warehouse(), tempfile::tempdir().unwrap());
    // Also as a crash left it, with commits only in the log and a transaction open.
    Member::join(dir.path())
        .does(&format!("append 2; begin; append 3; copy {}", image.path().display()));
    options().connect(&dir).unwrap().close().unwrap();
    for dir in [dir.path(), image.path()] {
        chmod(dir, "a+rX,a-w");
        let mut reader = Member::start(dir);
        reader.does("demote; open; begin");
        let (ids, refusal) = (reader.ask("ids"), reader.ask("append 4"));
        reader.does("commit; close");
        chmod(dir, "u+w");
        assert_eq!(ids, "[1, 2]");
        assert!(refusal.starts_with("Invalid") && refusal.contains("is read-only"), "{refusal}");
    }
}

thread_local!(static SYNCS_FAIL: Cell<bool> = const { Cell::new(false) });

/// Takes the place of the C library's in this program, for RocksDB too.
#[unsafe(no_mangle)]
extern "C" fn fdatasync(fd: libc::c_int) -> libc::c_int {
    // SAFETY: the call takes no pointer, and `errno` is this thread's.
    unsafe {
        if SYNCS_FAIL.get() {
            *libc::__errno_location() = libc::EIO;
            return -1;
        }
        libc::syscall(libc::SYS_fdatasync, fd) as _
    }
}

#[test]
fn a_failed_sync_of_the_log_leaves_the_commit_in_doubt_and_then_whole() {
    let dir = warehouse();
    let here = options().connect(&dir).unwrap();
    let mut bystander = Member::join(dir.path());
    bystander.does("begin; append 2");
    let txn = here.transaction().unwrap();
    txn.table("t").unwrap().append(rows(&[3, 4])).unwrap();
    SYNCS_FAIL.set(true);
    let (unknown, refused) = (txn.commit().unwrap_err(), here.table("t").unwrap_err());
    SYNCS_FAIL.set(false);
    assert_eq!((unknown.kind(), refused.kind()), (ErrorKind::CommitUnknown, ErrorKind::Io));
    let log = format!("{}/_skep/metastore/0", dir.path().canonicalize().unwrap().display());
    assert!(unknown.to_string().contains(&log), "{unknown}");

    // The record had reached the file, so recovery finds it and syncs it anew.
    bystander.does("commit; close");
    here.maintain().unwrap();
    assert_eq!((ids(&here), open_transactions(&here).len()), (vec![1, 2, 3, 4], 0));
    here.close().unwrap();
    assert!(options().connect(&dir).unwrap().verify().unwrap().findings.is_empty());
}

#[test]
fn a_process_that_only_reads_misses_no_commit_while_owners_come_and_go() {
    let dir = warehouse();
    chmod(dir.path(), "a+rX");
    let mut reader = Member::start(dir.path());
    reader.does("demote");
    for last in 2..20 {
        reader.tell("open");
        options().connect(&dir).unwrap().table("t").unwrap().append(rows(&[last])).unwrap();
        assert_eq!(reader.answer(), "ok");
        let seen = reader.ask("ids");
        let is_up_to = |end| seen == format!("{:?}", Vec::from_iter(1..=end));
        assert!(is_up_to(last - 1) || is_up_to(last), "{seen} beside the commit of {last}");
        reader.does("close");
    }
}
