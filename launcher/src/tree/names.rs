//! A list of host names, in which `n009, n010, n011` take the room of one.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Names(Vec<Run>);

/// Names that differ in one number, which counts up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Run {
    before: String,
    /// The first number and its least width; `None` for one name, which is all in `before`.
    number: Option<(u32, u8)>,
    after: String,
    count: u32,
}

impl Run {
    fn name(&self, index: u32) -> String {
        let Some((first, width)) = self.number else { return self.before.clone() };
        let (number, width) = (u64::from(first) + u64::from(index), usize::from(width));
        format!("{}{number:0width$}{}", self.before, self.after)
    }

    /// The run that also holds `next`, if there is one. Any number in a single name may be the one that counts.
    fn extended(&self, next: &str) -> Option<Self> {
        let fits = |run: &Self| run.name(self.count) == next;
        if self.number.is_some() {
            return Some(Self { count: self.count + 1, ..self.clone() }).filter(fits);
        }
        let mut at = 0;
        self.before.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).find_map(|piece| {
            let (before, rest) = self.before.split_at(at);
            let (digits, after) = rest.split_at(piece.len());
            at += piece.len();
            let number = Some((digits.parse().ok()?, digits.len().try_into().ok()?));
            Some(Self { before: before.into(), number, after: after.into(), count: 2 }).filter(fits)
        })
    }
}

impl Names {
    pub fn new(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut runs = Vec::<Run>::new();
        for name in names {
            let longer = runs.last().and_then(|run| run.extended(name.as_ref()));
            runs.truncate(runs.len() - usize::from(longer.is_some()));
            let single =
                || Run { before: name.as_ref().into(), number: None, after: String::new(), count: 1 };
            runs.push(longer.unwrap_or_else(single));
        }
        Self(runs)
    }

    pub fn iter(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|run| (0..run.count).map(|index| run.name(index)))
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
            let names = Names::new(list.split(' '));
            assert_eq!((&*names.iter().collect::<Vec<_>>().join(" "), names.0.len()), (list, runs));
        }
    }
}
