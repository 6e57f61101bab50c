//! The doctor's findings, and how they are shown.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

/// How a check came out.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Ok,
    /// Worth knowing, but no job fails by it.
    Note,
    Fault,
}

/// One check, on a host or between two.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub check: String,
    pub verdict: Verdict,
    /// What was found, in one line, and then any evidence.
    pub detail: String,
    pub remedy: Option<String>,
}

impl Row {
    pub fn ok(check: &str, detail: impl Into<String>) -> Self {
        Self { check: check.into(), verdict: Verdict::Ok, detail: detail.into(), remedy: None }
    }

    pub fn fault(check: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fault, remedy: Some(remedy.into()), ..Self::ok(check, detail) }
    }
}

/// The table for rows that each come with their place, and whether it is free of faults.
pub fn render(rows: &[(String, Row)]) -> (String, bool) {
    let places = rows.iter().map(|(place, _)| place.chars().count()).fold("WHERE".len(), usize::max);
    let checks = rows.iter().map(|(_, row)| row.check.len()).fold("CHECK".len(), usize::max);
    let mut text = format!("{:places$}  {:checks$}  RESULT\n", "WHERE", "CHECK");
    for (place, Row { check, verdict, detail, remedy }) in rows {
        let verdict = match verdict {
            Verdict::Ok => "ok",
            Verdict::Note => "note",
            Verdict::Fault => "FAULT",
        };
        let mut lines = detail.lines().map(str::trim);
        let _ = writeln!(
            text,
            "{place:places$}  {check:checks$}  {verdict:5}  {}",
            lines.next().unwrap_or_default()
        );
        for line in lines.map(str::to_owned).chain(remedy.iter().map(|remedy| format!("Remedy: {remedy}"))) {
            let _ = writeln!(text, "    {line}");
        }
    }
    let faults = rows.iter().filter(|(_, row)| row.verdict == Verdict::Fault).count();
    let summary = match faults {
        0 => "No fault found.".into(),
        1 => "1 fault found.".into(),
        _ => format!("{faults} faults found."),
    };
    (format!("{text}\n{summary}\n"), faults == 0)
}
