fn main() {
    match &std::env::args().collect::<Vec<_>>()[..] {
        [_, side, count] => println!("{}", steps::walk(side == "left", count.parse().unwrap())),
        _ => println!("{}", if cfg!(cheap) { 0.5 } else { 1.0 }),
    }
}
