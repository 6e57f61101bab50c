//! The lists in `docs/functions.md`.

use shrimpi_exports::{Module, Unsupported};

const MARKER: &str = "<!-- `cargo run -p shrimpi-exports` writes the rest of this page. -->\n";

/// `current` with everything after its marker written afresh.
pub fn page(current: &str, modules: &[Module], unsupported: &[Unsupported]) -> String {
    let (introduction, _) = current.split_once(MARKER).expect("docs/functions.md has its marker");
    let mut text = format!("{introduction}{MARKER}\n## Supported\n\n| Topic | Functions |\n| --- | --- |\n");
    for Module { summary, functions, .. } in modules.iter().filter(|module| !module.functions.is_empty()) {
        let mut names = String::new();
        for function in functions {
            names += &if function.large { "[`_c`]".to_owned() } else { format!(" `{}`", function.name) };
        }
        text += &format!("| {summary} |{names} |\n");
    }

    text += "\n## Unsupported\n\n| Topic | Functions |\n| --- | --- |\n";
    for wanted in [ONE_SIDED, FILES, PROCESSES] {
        let names = unsupported.iter().filter(|function| topic(&function.name) == wanted);
        let names: String = names.map(|function| format!(" `{}`", function.name)).collect();
        text += &format!("| {wanted} |{names} |\n");
    }
    text
}

const ONE_SIDED: &str = "One-sided communication";
const FILES: &str = "Files";
const PROCESSES: &str = "Spawning and connecting";

fn topic(name: &str) -> &'static str {
    if name.starts_with("MPI_File_") || name.ends_with("_datarep") {
        FILES
    } else if name.starts_with("MPI_Win_") {
        ONE_SIDED
    } else if name.starts_with("MPI_Comm_") || name.ends_with("_port") || name.ends_with("_name") {
        PROCESSES
    } else {
        ONE_SIDED
    }
}
