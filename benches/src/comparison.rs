//! Timing the same queries on Skep, which is side 0, and on DataFusion.

use std::time::Instant;

use arrow::array::RecordBatch;

use crate::{Result, median};

/// The milliseconds of each run, for each query and side. An untimed first round warms both up, and gives
/// `check` each answer with its query's index and its side.
pub fn time_both(
    queries: &[impl AsRef<str>],
    rounds: usize,
    mut run: impl FnMut(usize, &str) -> Result<Vec<RecordBatch>>,
    mut check: impl FnMut(usize, usize, &[RecordBatch]) -> Result<()>,
) -> Result<Vec<[Vec<f64>; 2]>> {
    if rounds == 0 {
        return Err("SKEP_BENCH_ROUNDS must be at least 1".into());
    }
    let mut times = vec![[Vec::new(), Vec::new()]; queries.len()];
    for round in 0..=rounds {
        for (at, query) in queries.iter().enumerate() {
            // They take turns to go first.
            for side in [round % 2, 1 - round % 2] {
                let start = Instant::now();
                let answer = run(side, query.as_ref())?;
                match round {
                    0 => check(at, side, &answer)?,
                    _ => times[at][side].push(start.elapsed().as_secs_f64() * 1000.0),
                }
            }
        }
    }
    Ok(times)
}

/// Prints a table of the medians, and whether the ratio of their sums is within `target`.
pub fn print_times(title: &str, times: Vec<[Vec<f64>; 2]>, target: f64) {
    let print = |name: &str, [skep, plain]: [f64; 2]| {
        println!("| {name} | {skep:.1} | {plain:.1} | {:.2} |", skep / plain);
    };
    println!(
        "\n## {title}\n\n| Query | Skep ms | DataFusion ms | Ratio |\n| --- | --- | --- | --- |"
    );
    let medians = Vec::from_iter(times.into_iter().map(|sides| sides.map(median)));
    (1..).zip(&medians).for_each(|(number, sides)| print(&number.to_string(), *sides));
    let totals = [0, 1].map(|side| medians.iter().map(|sides| sides[side]).sum::<f64>());
    print("Total", totals);
    let ratio = totals[0] / totals[1];
    let verdict = if ratio <= target { "met" } else { "MISSED" };
    println!("\nThe ratio is {ratio:.3}; the target of {target} is {verdict}.");
}
