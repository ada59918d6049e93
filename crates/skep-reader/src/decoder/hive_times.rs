//! Undoes what Hive does to dates and times on their way into a Parquet file, as its footer records.
//!
//! Hive converts an INT96 from the writer's time zone to UTC. Hive 4 then counts days before October
//! 1582 by the Julian calendar: always in an INT96, and in a date unless it is told not to. Hive 3.1
//! leaves the days alone, and has no key about the calendar.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType};
use parquet::basic::Type as PhysicalType;
use skep_core::{Result, error};
use skep_layout::{PROLEPTIC_DATES_KEY, from_orc};
use skep_orc::{Zone, rebase_hybrid_day};

use super::ParquetDecoder;
use crate::BatchIter;

const ZONE_KEY: &str = "writer.time.zone";
const OLD_ZONE_RULES_KEY: &str = "writer.zone.conversion.legacy";
const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

pub(super) struct HiveTimes {
    /// `None` unless the file has INT96 timestamps from Hive.
    zone: Option<String>,
    has_old_zone_rules: bool,
    has_julian_times: bool,
    has_julian_dates: bool,
}

impl HiveTimes {
    pub(super) fn of(file: &ParquetDecoder) -> Self {
        let mut leaves = file.footer.parquet_schema().columns().iter();
        let has_int96 = leaves.any(|leaf| leaf.physical_type() == PhysicalType::INT96);
        let proleptic_dates = file.footer_value(PROLEPTIC_DATES_KEY);
        Self {
            zone: file.footer_value(ZONE_KEY).filter(|_| has_int96).map(str::to_owned),
            has_old_zone_rules: file.footer_value(OLD_ZONE_RULES_KEY) == Some("true"),
            has_julian_times: proleptic_dates.is_some(),
            has_julian_dates: proleptic_dates == Some("false"),
        }
    }

    pub(super) fn restore_all(self, batches: BatchIter) -> BatchIter {
        if self.zone.is_none() && !self.has_julian_dates {
            return batches;
        }
        Box::new(batches.map(move |batch| {
            let batch = batch?;
            if batch.num_columns() == 0 {
                return Ok(batch);
            }
            let columns = batch.columns().iter().map(|values| self.restore(values));
            Ok(RecordBatch::try_new(batch.schema(), columns.collect::<Result<_>>()?)?)
        }))
    }

    /// The values as Hive was given them. Dates keep their order, so bounds stay bounds.
    pub(super) fn restore(&self, values: &ArrayRef) -> Result<ArrayRef> {
        Ok(match (values.data_type(), &self.zone) {
            (DataType::Date32, _) if self.has_julian_dates => {
                let rebase =
                    |day: i32| rebase_hybrid_day(day.into()).try_into().map_err(|_| too_far());
                Arc::new(values.as_primitive::<Date32Type>().try_unary::<_, Date32Type, _>(rebase)?)
            }
            (DataType::Timestamp(TimeUnit::Microsecond, None), Some(zone)) => {
                let zone = Zone::named(zone, self.has_old_zone_rules).map_err(from_orc)?;
                let times = values.as_primitive::<TimestampMicrosecondType>();
                let restore = |micros| self.on_writers_clock(zone, micros).ok_or_else(too_far);
                Arc::new(times.try_unary::<_, TimestampMicrosecondType, _>(restore)?)
            }
            (nested, _) if nested.is_nested() => {
                let data = values.to_data();
                let restore = |child| Ok(self.restore(&make_array(child))?.to_data());
                let children =
                    data.child_data().iter().cloned().map(restore).collect::<Result<_>>()?;
                make_array(data.into_builder().child_data(children).build()?)
            }
            _ => values.clone(),
        })
    }

    fn on_writers_clock(&self, zone: Zone, stored: i64) -> Option<i64> {
        let day = stored.div_euclid(MICROS_PER_DAY);
        let days_off = if self.has_julian_times { rebase_hybrid_day(day) - day } else { 0 };
        let instant = stored.checked_add(days_off * MICROS_PER_DAY)?;
        let offset = zone.offset_at(instant.div_euclid(MICROS_PER_SECOND))?;
        instant.checked_add(offset * MICROS_PER_SECOND)
    }
}

fn too_far() -> skep_core::Error {
    error!(Invalid, "a date or timestamp is too far off to be converted from Hive's form")
}
