//! The numbers of ranks that a C test names in a comment, as in `/* … ranks: 2 3 */`.

const USUAL: [usize; 3] = [1, 2, 5];

/// The counts that `source` names, or the usual ones. Whatever looks like such a line must be one.
pub fn stated(source: &str) -> Result<Vec<usize>, String> {
    let mut lines = comments(source).flat_map(str::lines).filter(|line| seems_to_state(line));
    let Some(line) = lines.next() else { return Ok(USUAL.into()) };
    if let Some(second) = lines.next() {
        return Err(format!("both {line:?} and {second:?} seem to name the ranks; keep one"));
    }
    let list = line.split_once("ranks:").map_or("", |(_, list)| list.trim_end().trim_end_matches('.'));
    let words = list.split([' ', ',']).filter(|word| !word.is_empty());
    let counts: Option<Vec<_>> = words.map(|word| word.parse().ok().filter(|&count| count > 0)).collect();
    counts.filter(|counts| !counts.is_empty()).ok_or_else(|| {
        format!(
            "{line:?} is not understood; end the line with the counts, as in \"ranks: 2 3\", or reword it"
        )
    })
}

/// Whether it has "ranks:", or numbers after a slip such as "Rank :".
fn seems_to_state(line: &str) -> bool {
    let slip = |(colon, _)| {
        let (before, after) = (line[..colon].trim_end().to_lowercase(), line[colon + 1..].trim_start());
        before.trim_end_matches('s').ends_with("rank")
            && after.starts_with(|first: char| first.is_ascii_digit())
    };
    line.contains("ranks:") || line.match_indices(':').any(slip)
}

fn comments(mut source: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let found = [("/*", "*/"), ("//", "\n")].map(|(open, close)| Some((source.find(open)?, close)));
        let (start, close) = found.into_iter().flatten().min()?;
        let comment;
        (comment, source) = source[start + 2..].split_once(close).unwrap_or((&source[start + 2..], ""));
        Some(comment)
    })
}

#[test]
fn a_line_is_obeyed_wherever_it_stands_or_else_refused() {
    for source in
        ["/* Words. ranks: 2 3 */", "/* Words.\n * ranks: 2, 3.\n */", "/* a */ int a; // ranks: 2 3"]
    {
        assert_eq!(stated(source), Ok(vec![2, 3]), "{source}");
    }
    assert_eq!(stated("/* On each rank: a sum. */ int n = a ? ranks: 1;"), Ok(USUAL.into()));
    let wrong = ["ranks:", "ranks: two", "ranks: 2 or 3", "ranks: 2-4", "ranks: 0", "Ranks: 2", "rank : 2"];
    for line in wrong.into_iter().chain(["ranks: 2\nranks: 3"]) {
        assert!(stated(&format!("/* {line} */")).is_err(), "{line}");
    }
}
