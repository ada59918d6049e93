//! Parquet's bit-packed encodings of integers. Each function gives `None` for bytes that do not hold what is asked.

/// Fills `out`, whose length is a multiple of 8, with values of `WIDTH` bits. Missing bytes count as zeros.
fn unpack_fixed<const WIDTH: usize>(bytes: &[u8], out: &mut [u32]) {
    let eight = |window: &[u8]| -> [u32; 8] {
        std::array::from_fn(|index| {
            let bit = index * WIDTH;
            let word = window[bit / 8..].first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
            (word >> (bit % 8) & ((1 << WIDTH) - 1)) as u32
        })
    };
    for (group, values) in out.as_chunks_mut().0.iter_mut().enumerate() {
        let rest = bytes.get(group * WIDTH..).unwrap_or_default();
        *values = match rest.get(..WIDTH + 8) {
            Some(window) => eight(window),
            None => {
                let mut padded = [0; 40];
                padded[..rest.len()].copy_from_slice(rest);
                eight(&padded)
            }
        };
    }
}

type Unpack = fn(&[u8], &mut [u32]);

macro_rules! by_width {
    ($($width:literal)*) => { [$(unpack_fixed::<$width>),*] };
}

const UNPACK: [Unpack; 33] = by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if *byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn length(bytes: &mut &[u8]) -> Option<usize> {
    u32::try_from(varint(bytes)?).ok().map(|length| length as usize)
}

fn signed(bytes: &mut &[u8]) -> Option<i64> {
    varint(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Whether levels of one bit begin with a run of `count` ones.
pub(super) fn are_all_set(mut levels: &[u8], count: usize) -> bool {
    length(&mut levels).is_some_and(|run| run & 1 == 0 && run / 2 >= count)
        && levels.first() == Some(&1)
}

/// Sets `out` to `count` values in the hybrid of runs and packed groups.
pub(super) fn hybrid(
    mut bytes: &[u8],
    width: usize,
    count: usize,
    out: &mut Vec<u32>,
) -> Option<()> {
    let (unpack, mut done) = (UNPACK.get(width)?, 0);
    out.resize(count + 8, 0);
    while done < count {
        let header = length(&mut bytes)?;
        if header & 1 == 0 {
            let stored = bytes.split_off(..width.div_ceil(8))?.iter().rev();
            let (value, len) =
                (stored.fold(0, |value, byte| value << 8 | u32::from(*byte)), header / 2);
            let len = len.min(count - done);
            out[done..done + len].fill(value);
            done += len;
        } else {
            let len = (header / 2 * 8).min(count - done);
            bytes.get(..(len * width).div_ceil(8))?;
            unpack(bytes, &mut out[done..done + len.next_multiple_of(8)]);
            bytes = bytes.get(header / 2 * width..).unwrap_or_default();
            done += len;
        }
    }
    out.truncate(count);
    Some(())
}

/// The value at `index` among those of more than 32 bits.
fn wide(bytes: &[u8], width: usize, index: usize) -> u64 {
    let (bit, mut padded) = (index * width, [0; 16]);
    let rest = bytes.get(bit / 8..).unwrap_or_default();
    let word = rest.first_chunk().copied().unwrap_or_else(|| {
        padded[..rest.len()].copy_from_slice(rest);
        padded
    });
    (u128::from_le_bytes(word) >> (bit % 8)) as u64 & u64::MAX >> (64 - width)
}

/// Appends `count` values in DELTA_BINARY_PACKED. Sums wrap, so `narrow` gives those of 32 bits too.
pub(super) fn deltas<T>(
    mut bytes: &[u8],
    count: usize,
    narrow: impl Fn(i64) -> T,
    out: &mut Vec<T>,
) -> Option<()> {
    let Some(mut left) = count.checked_sub(1) else { return Some(()) };
    let (block, parts, total) = (length(&mut bytes)?, length(&mut bytes)?, length(&mut bytes)?);
    let part = block.checked_div(parts).filter(|part| *part > 0 && part % 8 == 0)?;
    let mut last = signed(&mut bytes).filter(|_| total >= count && part * parts == block)?;
    let mut steps = vec![0; part.min(count.next_multiple_of(8))];
    out.push(narrow(last));
    while left > 0 {
        let (least, widths) = (signed(&mut bytes)?, bytes.split_off(..parts)?);
        for width in widths.iter().map(|width| usize::from(*width)) {
            let len = part.min(left);
            if len == 0 {
                break;
            }
            bytes.get(..(len * width).div_ceil(8)).filter(|_| width <= 64)?;
            let mut advance = |step: u64| {
                last = last.wrapping_add(least.wrapping_add(step as i64));
                narrow(last)
            };
            match UNPACK.get(width) {
                Some(unpack) => {
                    unpack(bytes, &mut steps[..len.next_multiple_of(8)]);
                    out.extend(steps[..len].iter().map(|step| advance((*step).into())));
                }
                None => out.extend((0..len).map(|index| advance(wide(bytes, width, index)))),
            }
            bytes = bytes.get(part / 8 * width..).unwrap_or_default();
            left -= len;
        }
    }
    Some(())
}
