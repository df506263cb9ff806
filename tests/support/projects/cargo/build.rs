fn main() {
    let own = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    let mark: Vec<u8> = std::hint::black_box(b"stnc_frp_mvll__").iter().rev().copied().collect();
    assert!(!own.windows(mark.len()).any(|bytes| bytes == mark), "instrumented build script");
}
