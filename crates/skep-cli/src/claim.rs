//! `skep claim`: taking over the data root of the warehouse of which this is a copy.

use skep::internals;

use crate::failure::Failure;
use crate::messages;
use crate::settings::Settings;

pub(crate) fn run(settings: &Settings) -> Result<(), Failure> {
    let warehouse = settings.existing_warehouse()?;
    let root = internals::connection(&warehouse)?.claim_data_root()?;
    messages::note(format!("{root} is this warehouse's"));
    Ok(warehouse.close()?)
}
