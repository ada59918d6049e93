//! An input is a script. Its statements run where there is no warehouse and none may be created.

use std::panic;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use skep::{Options, Result};
use skep_core::fold_case;
use skep_sql::{Output, Script, Session, Sql};

use crate::{Target, from_texts};

/// Splitting, parsing and planning SQL, and its functions.
pub const SQL: Target = Target { name: "sql", run, seeds };

/// A query reads a file only if its name has one of these.
const EXTENSIONS: [&str; 5] = [".parq", ".pq", ".orc", ".csv", ".tsv"];
/// With these a few bytes can rightly ask for any amount of work, so the query is only planned.
const UNBOUNDED: [&str; 7] = ["pad", "range", "recursive", "repeat", "resize", "series", "space"];
/// How a session words a panic that it caught.
const CAUGHT_PANIC: &str = "the query engine failed";

/// Kept between inputs, because making one costs more than most statements do.
static SESSION: Mutex<Option<Session>> = Mutex::new(None);
static IS_FORGIVING: AtomicBool = AtomicBool::new(false);

/// A session turns a panic in DataFusion into an error. After this call that is no finding, and only
/// the other panics reach the hook that was set before.
pub fn forgive_caught_panics_of_dependencies() {
    IS_FORGIVING.store(true, Ordering::Relaxed);
    let strict = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match panic.location() {
        Some(place) if place.file().contains("/registry/") => eprintln!("forgiven: {place}"),
        _ => strict(panic),
    }));
}

fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let statements = split(&[&text]);
    let (front, back) = text.split_at(text.ceil_char_boundary(text.len() / 2));
    assert!(split(&[front, back]).iter().map(Sql::text).eq(statements.iter().map(Sql::text)));

    let mut session = SESSION.lock().take().unwrap_or_else(|| {
        let nowhere = std::env::temp_dir().join(format!("skep-fuzz-{}", std::process::id()));
        Session::connect(nowhere, Options::new().create(false).threads(1)).unwrap()
    });
    for statement in statements {
        if let Err(error) = attempt(&mut session, statement) {
            let has_panicked = error.to_string().starts_with(CAUGHT_PANIC);
            assert!(!has_panicked || IS_FORGIVING.load(Ordering::Relaxed), "{error}");
        }
    }
    if !session.in_transaction() && !fold_case(&text).contains("memory_limit") {
        *SESSION.lock() = Some(session);
    }
}

fn split(parts: &[&str]) -> Vec<Sql> {
    let (mut script, mut statements) = (Script::default(), Vec::new());
    for part in parts {
        script.push(part);
        statements.extend(std::iter::from_fn(|| script.next_statement().ok()?));
    }
    statements.extend(script.finish());
    statements
}

/// Whether it might name a file to be read, perhaps by way of an escape.
fn may_read_a_file(text: &str) -> bool {
    let has_any = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
    has_any(&EXTENSIONS)
        || (has_any(&["\\", "u&"]) && has_any(&["from", "join", "table", "using", "desc"]))
}

fn attempt(session: &mut Session, statement: Sql) -> Result<()> {
    let text = fold_case(statement.text());
    if may_read_a_file(&text) {
        return Ok(());
    }
    if text.contains("location") {
        // This parses a statement that has a LOCATION, and refuses to run it.
        return session.query(statement).map(drop);
    }
    let is_unbounded = UNBOUNDED.iter().any(|word| text.contains(word));
    let statement =
        if is_unbounded { Sql::new(format!("DESCRIBE {}", statement.text())) } else { statement };
    match session.sql(statement)? {
        Output::Rows(mut rows) => rows.try_for_each(|batch| batch.map(drop)),
        _ => Ok(()),
    }
}

fn seeds() -> Vec<Vec<u8>> {
    from_texts(include_str!("seeds.sql").lines())
}
