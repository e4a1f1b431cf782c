//! The tests that contradict UR's specification, or demand the refusal of input that SYCL sends.

use anyhow::{Context, Result, ensure};
use glob::Pattern;

const FILE: &str = "crates/xtask/src/conformance/contradictions.txt";

#[derive(Debug)]
pub struct Contradictions(pub Vec<Pattern>);

impl Contradictions {
    pub fn committed() -> Result<Self> {
        Self::parse(include_str!("contradictions.txt")).context(FILE)
    }

    pub fn parse(text: &str) -> Result<Self> {
        let mut patterns = Vec::new();
        let mut unproven = None;
        // An empty line ends an entry, and so does the end of the text.
        for line in text.lines().filter(|line| !line.starts_with('#')).chain([""]) {
            if line.trim().is_empty() {
                ensure!(unproven.is_none(), "`{}` has no evidence", unproven.unwrap_or_default());
            } else if line.starts_with(char::is_whitespace) {
                unproven = None;
            } else {
                let pattern = Pattern::new(line.trim_end());
                patterns.push(pattern.with_context(|| format!("`{line}` is no pattern"))?);
                unproven = Some(line);
            }
        }
        Ok(Self(patterns))
    }

    pub fn excuse(&self, id: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_entry_needs_evidence() {
        Contradictions::committed().unwrap();
        assert!(Contradictions::parse("A.B/*\nA.C\n  why\n").unwrap().excuse("A.B/device0"));
        for text in ["A.B\n", "A.B\n\nA.C\n  why\n"] {
            let error = Contradictions::parse(text).unwrap_err();
            assert_eq!(error.to_string(), "`A.B` has no evidence");
        }
    }
}
