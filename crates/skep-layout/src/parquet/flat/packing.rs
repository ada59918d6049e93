//! Parquet's bit-packed encodings of integers.

/// A shorter run is packed with its neighbours.
const LEAST_RUN: usize = 16;
/// As in other writers, so that a header takes one byte.
const MOST_PACKED: usize = 63 * 8;
const DELTA_BLOCK: usize = 128;
const DELTA_PART: usize = 32;

pub(super) fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn signed(value: i64, out: &mut Vec<u8>) {
    varint((value << 1 ^ value >> 63) as u64, out);
}

/// Appends values of `width` bits, and zeros up to `count` of them, which is a multiple of 8.
fn pack<T: Copy + Into<u64>>(values: &[T], width: u32, count: usize, out: &mut Vec<u8>) {
    let (end, mut word, mut used) = (out.len() + count / 8 * width as usize, 0u64, 0);
    for value in values.iter().map(|value| (*value).into()) {
        word |= value << used;
        used += width;
        if used >= 64 {
            out.extend_from_slice(&word.to_le_bytes());
            used -= 64;
            word = value.checked_shr(width - used).unwrap_or(0);
        }
    }
    out.extend_from_slice(&word.to_le_bytes());
    out.resize(end, 0);
}

/// Appends a run of one value in the hybrid encoding.
pub(super) fn run(value: u32, len: usize, width: u32, out: &mut Vec<u8>) {
    varint(len as u64 * 2, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

/// Appends values in the hybrid of runs and packed groups.
pub(super) fn hybrid(mut values: &[u32], width: u32, out: &mut Vec<u8>) {
    let begins_run = |rest: &[u32]| {
        let start = rest.first_chunk::<LEAST_RUN>();
        start.is_some_and(|start| start.iter().fold(0, |odd, value| odd | (value ^ start[0])) == 0)
    };
    while let Some(&first) = values.first() {
        let len;
        if begins_run(values) {
            len = values.iter().take_while(|value| **value == first).count();
            run(first, len, width, out);
        } else {
            let most = values.len().min(MOST_PACKED);
            len = (8..most).step_by(8).find(|at| begins_run(&values[*at..])).unwrap_or(most);
            varint(len.div_ceil(8) as u64 * 2 + 1, out);
            pack(&values[..len], width, len.next_multiple_of(8), out);
        }
        values = &values[len..];
    }
}

/// Appends values in DELTA_BINARY_PACKED. Differences wrap at the column's `bits`, which are 32 or 64.
pub(super) fn deltas(values: &[i64], bits: u32, out: &mut Vec<u8>) {
    let wrap = |step: i64| step << (64 - bits) >> (64 - bits);
    for number in [DELTA_BLOCK, DELTA_BLOCK / DELTA_PART, values.len()] {
        varint(number as u64, out);
    }
    signed(values.first().copied().unwrap_or(0), out);
    let mut steps = [0u64; DELTA_BLOCK];
    for (before, block) in
        values.chunks(DELTA_BLOCK).zip(values.get(1..).unwrap_or_default().chunks(DELTA_BLOCK))
    {
        let differences =
            block.iter().zip(before).map(|(value, before)| wrap(value.wrapping_sub(*before)));
        let (least, steps) = (differences.clone().min().unwrap_or(0), &mut steps[..block.len()]);
        steps
            .iter_mut()
            .zip(differences)
            .for_each(|(step, it)| *step = it.wrapping_sub(least) as u64);
        let mut widths = [0; DELTA_BLOCK / DELTA_PART];
        for (width, part) in widths.iter_mut().zip(steps.chunks(DELTA_PART)) {
            *width = 64 - part.iter().fold(0, |all, step| all | step).leading_zeros() as u8;
        }
        signed(least, out);
        out.extend_from_slice(&widths);
        for (width, part) in widths.into_iter().zip(steps.chunks(DELTA_PART)) {
            pack(part, width.into(), DELTA_PART, out);
        }
    }
}
