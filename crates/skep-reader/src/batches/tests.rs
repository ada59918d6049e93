use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use arrow::array::{AsArray, UInt64Array};
use arrow::datatypes::UInt64Type;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn batch_of(number: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([("n", Arc::new(UInt64Array::from(vec![number as u64])) as _)])?)
}

fn number_in(batch: Result<RecordBatch>) -> usize {
    batch.unwrap().column(0).as_primitive::<UInt64Type>().value(0) as usize
}

/// Splits of so many batches each, which `decode` makes from their numbers in the whole scan.
fn scan(
    sizes: Vec<usize>,
    (threads, consumer): (usize, Consumer),
    decode: impl Fn(usize) -> Result<RecordBatch> + Clone + Send + 'static,
) -> Parallel {
    let mut end = 0;
    let split = move |size| {
        end += size;
        Box::new((end - size..end).map(decode.clone())) as BatchIter
    };
    Parallel::new(sizes.into_iter().map(split), threads, consumer)
}

fn crews() -> impl Strategy<Value = (usize, Consumer)> {
    (1..5usize, prop_oneof![Just(Consumer::Helps), Just(Consumer::Waits)])
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn batches_come_in_order_from_splits_of_any_size(
        sizes in prop::collection::vec(0..3 * BATCHES_AHEAD, 0..12),
        crew in crews(),
    ) {
        let all = 0..sizes.iter().sum();
        prop_assert!(scan(sizes, crew, batch_of).map(number_in).eq(all));
    }

    #[test]
    fn a_failure_comes_after_every_batch_before_it(failing in 0..100usize, crew in crews()) {
        let decode = move |n| if n == failing { Err(error!(Damaged, "batch {n}")) } else { batch_of(n) };
        let mut batches = scan(vec![10; 10], crew, decode);
        prop_assert!(batches.by_ref().take(failing).map(number_in).eq(0..failing));
        prop_assert_eq!(batches.next().unwrap().unwrap_err(), error!(Damaged, "batch {failing}"));
    }
}

#[test]
fn the_consumer_decodes_beside_its_helper() {
    let both_at_work = Arc::new(Barrier::new(2));
    let decode = move |n| {
        both_at_work.wait();
        batch_of(n)
    };
    assert!(scan(vec![1, 1], (2, Consumer::Helps), decode).map(number_in).eq(0..2));
}

#[test]
fn a_panic_on_the_consumers_thread_is_an_error() {
    let mut batches = scan(vec![1], (1, Consumer::Helps), |_| panic!("expected by this test"));
    assert!(batches.next().unwrap().unwrap_err().to_string().contains("panicked"));
}

#[test]
fn a_scan_that_is_dropped_has_decoded_little() {
    let decoded = Arc::new(AtomicUsize::new(0));
    let count = decoded.clone();
    let decode = move |n| {
        count.fetch_add(1, Ordering::Relaxed);
        batch_of(n)
    };
    assert_eq!(scan(vec![1000; 100], (3, Consumer::Helps), decode).next().map(number_in), Some(0));
    assert!(decoded.load(Ordering::Relaxed) <= (3 + SPARE_SPLITS) * (BATCHES_AHEAD + 2));
}
