//! A list of host names, in which `n009, n010, n011` take the room of one.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// Runs of names that differ in one number: the first name, which of its [`pieces`] counts up, and how many they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Names(Vec<(String, usize, u32)>);

/// The numbers in a name, and what is between them.
fn pieces(name: &str) -> impl Iterator<Item = Cow<'_, str>> {
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(String::from_utf8_lossy)
}

/// Name number `index` of a run.
fn nth(first: &str, counter: usize, index: u32) -> String {
    let raised = |(at, piece): (usize, Cow<'_, str>)| match piece.parse::<u32>() {
        Ok(number) if at == counter => format!("{:01$}", u64::from(number) + u64::from(index), piece.len()),
        _ => piece.into(),
    };
    pieces(first).enumerate().map(raised).collect()
}

impl Names {
    pub fn new(names: impl IntoIterator<Item = String>) -> Self {
        let mut runs = Vec::<(String, usize, u32)>::new();
        for name in names {
            if let Some((first, counter, count)) = runs.last_mut() {
                let differs = pieces(first).zip(pieces(&name)).position(|(a, b)| a != b);
                let counts = differs.filter(|_| *count == 1).unwrap_or(*counter);
                if nth(first, counts, *count) == name {
                    (*counter, *count) = (counts, *count + 1);
                    continue;
                }
            }
            runs.push((name, 0, 1));
        }
        Self(runs)
    }

    pub fn iter(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|(first, counter, count)| (0..*count).map(|it| nth(first, *counter, it)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_names_come_back_and_numbered_ones_take_one_run() {
        let cases = [
            ("n009 n010 n011", 1),
            ("n9 n10 n11", 1),
            ("r1n1.dc2 r1n2.dc2 r2n1.dc2 r2n2.dc2", 2),
            ("10.0.0.254 10.0.0.255 10.0.1.0", 2),
            ("n1 n02 n3 a é1é é2é fd00::9 fd00::a", 7),
            ("n4294967295 n4294967296 n99999999999 n100000000000", 3),
        ];
        for (list, runs) in cases {
            let names = Names::new(list.split(' ').map(String::from));
            assert_eq!((&*names.iter().collect::<Vec<_>>().join(" "), names.0.len()), (list, runs));
        }
    }
}
