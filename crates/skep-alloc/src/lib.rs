//! Makes mimalloc the allocator of whatever says `use skep_alloc as _`.
//!
//! It does not ask Linux for huge pages, unless `MIMALLOC_ALLOW_THP=2` is set. Each is cleared whole at its
//! first touch, and a virtual machine's host may first have to find 512 small pages for it. That can take
//! longer than a short statement does. mimalloc's `no_thp` feature would turn them off for the whole process
//! and its children, which is not for a Python package to decide.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs after mimalloc's own constructor, which has a priority, and before the first allocation.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "Rust allocates before `main`, and mimalloc then has asked already")]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn prefer_small_pages() {
        // SAFETY: it only stores a number, in an option that exists.
        unsafe { mimalloc::sys::mi_option_set_default(mimalloc::sys::mi_option_allow_thp, 0) }
    }
    prefer_small_pages
};

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn the_heap_does_not_ask_for_huge_pages() {
        let block = vec![1u8; 8 << 20];
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let holds_block = |line: &str| {
            let (start, end) = line.split_once(' ')?.0.split_once('-')?;
            let address = |hex| usize::from_str_radix(hex, 16).ok();
            Some((address(start)?..address(end)?).contains(&block.as_ptr().addr()))
        };
        let mut about_block = maps.lines().skip_while(|line| holds_block(line) != Some(true));
        let flags = about_block.find(|line| line.starts_with("VmFlags:")).unwrap();
        assert!(!flags.split(' ').any(|flag| flag == "hg"), "{flags}");
    }
}
