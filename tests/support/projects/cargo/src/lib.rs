#[cfg(not(configured))]
compile_error!("the flags in .cargo/config.toml were lost");

use std::hint::black_box;

#[inline(never)]
fn step(left: bool, value: u64) -> u64 {
    if left {
        black_box(value * 3)
    } else {
        black_box(value.to_string().len() as u64)
    }
}

#[no_mangle]
pub extern "C" fn walk(left: bool, count: u64) -> u64 {
    (0..count).map(|value| step(black_box(left), value)).sum()
}
