//! The server's log: one JSON object a line, on standard error.

use std::io::{self, Write};

use log::kv::{self, Key, Value, VisitSource};
use log::{Level, LevelFilter, Log, Metadata, Record};
use serde_json::{Map, json};
use skep_core::{Clock, SystemClock, time_text};

pub(super) fn start() {
    if log::set_logger(&JsonLog).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

struct JsonLog;

struct Fields(Map<String, serde_json::Value>);

impl VisitSource<'_> for Fields {
    fn visit_pair(&mut self, key: Key<'_>, value: Value<'_>) -> Result<(), kv::Error> {
        let typed = value.to_i64().map(|it| json!(it)).or(value.to_bool().map(|it| json!(it)));
        self.0.insert(key.to_string(), typed.unwrap_or_else(|| json!(value.to_string())));
        Ok(())
    }
}

impl Log for JsonLog {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= Level::Info && metadata.target().starts_with("skep")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let time = time_text(SystemClock.now() as i64 * 1000).replace(' ', "T") + "Z";
        let (level, message) = (record.level().as_str().to_lowercase(), record.args().to_string());
        let own = [("time", time), ("level", level), ("message", message)];
        let mut fields = Fields(own.into_iter().map(|(key, it)| (key.into(), json!(it))).collect());
        let _ = record.key_values().visit(&mut fields);
        let _ = io::stderr().write_all(format!("{}\n", json!(fields.0)).as_bytes());
    }

    fn flush(&self) {}
}
