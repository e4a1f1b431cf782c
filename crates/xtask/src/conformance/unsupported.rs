//! Writes the list of unsupported functions at the end of `docs/guide/differences.md`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::checkout;

const DOCUMENT: &str = "docs/guide/differences.md";
const LIST: &str = "src/api/unsupported.txt";
const MARKER: &str = "<!-- `cargo xtask generate` writes the rest of this page. -->\n";

/// The document's name, and the text that it should have.
pub fn document() -> Result<(PathBuf, String)> {
    let read = |name| {
        fs::read_to_string(checkout().join(name)).with_context(|| format!("can't read {name}"))
    };
    Ok((DOCUMENT.into(), with_list(&read(DOCUMENT)?, &read(LIST)?)?))
}

/// A comment in the list, such as a reason, becomes a paragraph above the functions that follow it.
fn with_list(document: &str, list: &str) -> Result<String> {
    let (start, _) = document
        .split_once(MARKER)
        .with_context(|| format!("{DOCUMENT} lacks the line {}", MARKER.trim_end()))?;
    let lines: Vec<_> = list.lines().map(str::trim).collect();
    let mut text = format!("{start}{MARKER}");
    let kind = |line: &str| (line.is_empty(), line.starts_with('#'));
    for block in lines.chunk_by(|a, b| kind(a) == kind(b)).filter(|block| !block[0].is_empty()) {
        text.push('\n');
        text.extend(block.iter().map(|line| match line.strip_prefix('#') {
            Some(comment) => format!("{}\n", comment.trim()),
            None => format!("- `{line}`\n"),
        }));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_replaces_what_follows_the_marker() {
        let text =
            with_list(&format!("kept\n{MARKER}- `urOld`\n"), "# Why.\nurA\nurB\n\n# No.\nurC");
        let expected = format!("kept\n{MARKER}\nWhy.\n\n- `urA`\n- `urB`\n\nNo.\n\n- `urC`\n");
        assert_eq!(text.unwrap(), expected);
        assert!(with_list("no marker", "urA").is_err());
    }
}
