//! Work for three crates: `crates NAME PHASE`. Prints a number that depends on all of it.

use std::{env, fs};

fn markdown(phase: &str) -> usize {
    let text = fs::read_to_string(format!("{phase}.md")).unwrap();
    let render = |part: &[&str]| {
        let mut html = String::new();
        pulldown_cmark::html::push_html(&mut html, pulldown_cmark::Parser::new(&part.join("\n\n")));
        html.len()
    };
    let blocks: Vec<_> = text.split("\n\n").collect();
    (0..3).flat_map(|_| blocks.chunks(200)).map(render).sum()
}

fn search(phase: &str) -> usize {
    let patterns = match phase {
        "train" => [r"\b([a-z]+u)\b", r"(\w+) (\d+)", r"(?i)REN\w*?on"],
        "select" => [r"(\d+)\.\d", r"(?i)gal.+?WEN", r"\b[^\W\d]{8,}"],
        _ => [r"^(\d+)(\.\d\d)?", r"\b(qui|tho)\w+", r"(\w+)ex (\w+)"],
    };
    let text = fs::read_to_string(format!("{phase}.small")).unwrap();
    let count = |pattern| {
        let compiled = regex::Regex::new(pattern).unwrap();
        text.lines().flat_map(|line| compiled.captures_iter(line)).count()
    };
    patterns.into_iter().map(count).sum()
}

fn json(phase: &str) -> usize {
    let text = fs::read_to_string(format!("{phase}.txt")).unwrap();
    let round_trip = |line: &str| {
        let (number, rest) = line.split_once(' ').unwrap();
        let words: Vec<_> = rest.split(' ').collect();
        let value = serde_json::json!({"at": number.parse::<f64>().ok(), "text": rest, "words": words});
        let read: serde_json::Value = serde_json::from_str(&value.to_string()).unwrap();
        serde_json::to_string_pretty(&read).unwrap().len()
    };
    text.lines().map(round_trip).sum()
}

fn main() {
    let arguments: Vec<_> = env::args().collect();
    let work = match arguments[1].as_str() {
        "pulldown-cmark" => markdown,
        "regex" => search,
        _ => json,
    };
    println!("{}", work(&arguments[2]));
}
