//! The doctor's findings, and how they are shown.

use serde::{Deserialize, Serialize};

/// One check, on a host or between two.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub check: String,
    pub is_fault: bool,
    /// What was found, in one line, and then any evidence.
    pub detail: String,
    pub remedy: Option<String>,
}

impl Row {
    pub fn ok(check: &str, detail: impl Into<String>) -> Self {
        Self { check: check.into(), is_fault: false, detail: detail.into(), remedy: None }
    }

    /// Worth knowing, but no job fails by it.
    pub fn note(check: &str, detail: impl Into<String>, remedy: &str) -> Self {
        Self { is_fault: false, ..Self::fault(check, detail, remedy) }
    }

    pub fn fault(check: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { is_fault: true, remedy: Some(remedy.into()), ..Self::ok(check, detail) }
    }
}

/// The table for rows that each come with their place, and whether it is free of faults.
pub fn render(rows: &[(String, Row)]) -> (String, bool) {
    let places = rows.iter().map(|(place, _)| place.chars().count()).fold("WHERE".len(), usize::max);
    let checks = rows.iter().map(|(_, row)| row.check.len()).fold("CHECK".len(), usize::max);
    let mut text = format!("{:places$}  {:checks$}  RESULT\n", "WHERE", "CHECK");
    for (place, Row { check, is_fault, detail, remedy }) in rows {
        let verdict = if *is_fault { "FAULT" } else { remedy.as_ref().map_or("ok", |_| "note") };
        let detail = Vec::from_iter(detail.lines().map(str::trim)).join("\n    ");
        text += &format!("{place:places$}  {check:checks$}  {verdict:5}  {detail}\n");
        text.extend(remedy.iter().map(|remedy| format!("    Remedy: {remedy}\n")));
    }
    let faults = rows.iter().filter(|(_, row)| row.is_fault).count();
    let summary = match faults {
        0 => "No fault found.".into(),
        1 => "1 fault found.".into(),
        _ => format!("{faults} faults found."),
    };
    (format!("{text}\n{summary}\n"), faults == 0)
}
