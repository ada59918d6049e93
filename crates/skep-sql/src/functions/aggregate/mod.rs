//! The aggregate functions that DataFusion lacks, or computes otherwise.

mod exact;
mod extreme;
mod float_bounds;
mod percentile;

use std::sync::Arc;

use datafusion::logical_expr::AggregateUDF;
use datafusion_spark::function::aggregate::{collect_list, collect_set};

use self::exact::Exact;
use self::extreme::ExtremeBy;
pub(super) use self::float_bounds::FloatBound;
use self::percentile::Percentile;

pub(super) fn all() -> [Arc<AggregateUDF>; 10] {
    [
        collect_list(),
        collect_set(),
        Arc::new(Exact::sum().into()),
        Arc::new(Exact::average("avg").into()),
        Arc::new(Exact::average("mean").into()),
        Arc::new(ExtremeBy::max().into()),
        Arc::new(ExtremeBy::min().into()),
        Arc::new(Percentile::interpolated().into()),
        Arc::new(Percentile::nearest("percentile_approx").into()),
        Arc::new(Percentile::nearest("approx_percentile").into()),
    ]
}
