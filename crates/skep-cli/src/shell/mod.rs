//! The interactive shell.

mod completion;
mod editor;
mod names;

use std::cell::RefCell;
use std::time::Instant;

use clap::ValueEnum;
use skep_sql::{Script, Session, Sql};
use skep_text::printable;

use self::editor::{Editor, Input};
use crate::failure::Failure;
use crate::output::Format;
use crate::settings::Settings;
use crate::{interrupt, messages, sql};

const HELP: &str = r"A statement ends with ; and may take several lines. Try SHOW TABLES; or DESCRIBE name;

  Tab                      complete a keyword, a table or a column
  Up, Down, Ctrl-R         go through or search earlier statements
  Ctrl-C                   cancel the running statement, or drop what is typed
  \format table|csv|json   choose how rows are printed
  exit, quit, \q, Ctrl-D   leave, and roll back an open transaction

The prompt names the current database, and has a * inside a transaction.";

pub(crate) fn run(settings: &Settings, format: Format) -> Result<(), Failure> {
    let path = settings.warehouse_path();
    // The editor asks it for names while a line is being typed.
    let session = RefCell::new(settings.session()?);
    messages::status(format!(
        "Skep {}, with the warehouse at {}. End a statement with ; or type help.",
        env!("CARGO_PKG_VERSION"),
        skep::internals::absolute(&path).unwrap_or(path).display()
    ));
    let outcome = Editor::new(&session).map_err(Failure::from).and_then(|editor| {
        Shell { session: &session, editor, format, script: Script::default(), entry: String::new() }
            .converse()
    });
    sql::finish(session.into_inner(), outcome)
}

struct Shell<'a> {
    session: &'a RefCell<Session>,
    editor: Editor<'a>,
    format: Format,
    /// What has been typed and not yet run.
    script: Script,
    /// The lines since the last fresh prompt, which history keeps as one.
    entry: String,
}

impl Shell<'_> {
    fn converse(mut self) -> Result<(), Failure> {
        loop {
            let prompt = self.prompt();
            let input = self.editor.read(&prompt, &self.entry)?;
            interrupt::clear();
            match input {
                Input::Line(line) if self.entry.is_empty() => {
                    let command = line.trim().trim_end_matches(';').to_lowercase();
                    match Vec::from_iter(command.split_whitespace())[..] {
                        ["exit" | "quit" | r"\q"] => return Ok(()),
                        ["help" | r"\h" | r"\?"] => HELP.lines().for_each(messages::status),
                        [r"\format", name] => self.set_format(name),
                        [other, ..] if other.starts_with('\\') => {
                            messages::error(format!(
                                "'{command}' is not a command; help lists them"
                            ));
                        }
                        _ => self.take(&line)?,
                    }
                }
                Input::Line(line) => {
                    if matches!(line.trim(), "exit" | "quit" | r"\q") {
                        messages::note(
                            "a statement is unfinished; Ctrl-C drops it, and Ctrl-D leaves",
                        );
                    }
                    self.take(&line)?;
                }
                Input::Dropped => self.start_afresh(),
                Input::End => {
                    if !self.entry.is_empty() {
                        messages::note("the last statement has no ; and was not run");
                        self.start_afresh();
                    }
                    return Ok(());
                }
            }
            interrupt::clear();
        }
    }

    fn prompt(&self) -> String {
        let session = self.session.borrow();
        let mark = if session.in_transaction() { "*" } else { "" };
        let fresh = format!("skep:{}{mark}> ", printable(session.database()));
        if self.entry.is_empty() {
            fresh
        } else {
            format!("{:>1$}", "...> ", fresh.chars().count())
        }
    }

    fn set_format(&mut self, name: &str) {
        match Format::from_str(name, true) {
            Ok(format) => self.format = format,
            Err(_) => messages::error(format!("'{name}' is not a format: try table, csv or json")),
        }
    }

    /// Runs the statements that the line ends. An error drops the rest of it, and the shell goes on.
    fn take(&mut self, line: &str) -> Result<(), Failure> {
        let line = format!("{line}\n");
        self.script.push(&line);
        self.entry.push_str(&line);
        match self.run_ended() {
            Err(failure @ Failure::Engine(_)) => {
                failure.report();
                self.start_afresh();
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn run_ended(&mut self) -> Result<(), Failure> {
        let mut ended = Vec::new();
        while let Some(statement) = self.script.next_statement()? {
            ended.push(statement);
        }
        // First, so that history has even a statement that never ends.
        if self.script.is_empty() {
            self.start_afresh();
        }
        ended.into_iter().try_for_each(|statement| self.execute(statement))
    }

    fn execute(&mut self, statement: Sql) -> Result<(), Failure> {
        let started = Instant::now();
        let outcome = sql::execute(&mut self.session.borrow_mut(), statement, self.format)?;
        messages::status(format!("{outcome} ({:.3} s)", started.elapsed().as_secs_f64()));
        Ok(())
    }

    fn start_afresh(&mut self) {
        self.editor.remember(std::mem::take(&mut self.entry).trim());
        self.script = Script::default();
    }
}
