//! The lists in `docs/functions.md`.

use shrimpi_exports::Module;

const MARKER: &str = "<!-- `cargo run -p shrimpi-exports` writes the rest of this page. -->\n";

/// `current` with everything after its marker written afresh.
pub fn page(current: &str, modules: &[Module]) -> String {
    let (introduction, _) = current.split_once(MARKER).expect("docs/functions.md has its marker");
    let mut text = format!("{introduction}{MARKER}\n## Supported\n\n| Topic | Functions |\n| --- | --- |\n");
    for Module { summary, functions, .. } in modules {
        let mut names = String::new();
        for function in functions {
            let is_second = function.large && function.name.ends_with("_c");
            names += &if is_second { "[`_c`]".to_owned() } else { format!(" `{}`", function.name) };
        }
        text += &format!("| {summary} |{names} |\n");
    }
    text
}
