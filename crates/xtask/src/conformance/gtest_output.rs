//! Reads what a GoogleTest program prints. Its XML and JSON reports are lost in a crash.

use super::results::{Outcome, Test};

const START: &str = "[ RUN      ] ";
const ENDS: [(&str, Outcome); 3] = [
    ("[       OK ] ", Outcome::Passed),
    ("[  SKIPPED ] ", Outcome::Skipped),
    ("[  FAILED  ] ", Outcome::Failed),
];
const BREACHES: [&str; 2] = ["soft-gpu: breach: ", "xe-device: error: "];
const MESSAGE_LENGTH: usize = 400;

/// The names in the output of `--gtest_list_tests`, less those that never run.
pub fn listed_tests(output: &str) -> Vec<String> {
    let mut suite = None;
    let mut names = Vec::new();
    for line in output.lines() {
        let name = line.split("  # ").next().unwrap_or_default();
        let Some(word) = Some(name.trim()).filter(|word| !word.contains(' ')) else { continue };
        if name.starts_with("  ") {
            names.extend(suite.map(|suite| format!("{suite}{word}")));
        } else if word.ends_with('.') {
            suite = Some(word);
        }
    }
    names.retain(|name| !name.split(['.', '/']).any(|part| part.starts_with("DISABLED_")));
    names
}

/// Follows the output of one process.
#[derive(Default)]
pub struct Progress {
    pub finished: Vec<(String, Test)>,
    running: Option<(String, Vec<String>)>,
    /// What was printed outside any test.
    outside: Vec<String>,
}

impl Progress {
    pub fn read_line(&mut self, line: &str) {
        // A marker follows in mid-line where the test's own output lacks a line end.
        let after = |marker| line.split_once(marker).map(|(_, rest)| rest);
        let Some((name, lines)) = &mut self.running else {
            match after(START) {
                Some(name) => self.running = Some((name.to_owned(), Vec::new())),
                None => self.outside.push(line.to_owned()),
            }
            return;
        };
        let is_own = |rest: &str| rest.split([' ', ',']).next() == Some(name);
        match ENDS.iter().find(|(marker, _)| after(marker).is_some_and(is_own)) {
            Some(&(_, outcome)) => {
                let kind = if outcome == Outcome::Failed { "Failure" } else { "Skipped" };
                let message = first_message(lines, kind).unwrap_or_default();
                self.finish(outcome, message);
            }
            None => lines.push(line.to_owned()),
        }
    }

    /// Grows whenever a test starts or ends.
    pub fn steps(&self) -> usize {
        2 * self.finished.len() + usize::from(self.running.is_some())
    }

    /// Blames the running test, if there is one, for the end of the process.
    pub fn interrupt(&mut self, outcome: Outcome, cause: &str) -> bool {
        let Some((_, lines)) = &self.running else { return false };
        self.finish(outcome, explained(cause, lines));
        true
    }

    pub fn explain_fault(&self, cause: &str) -> String {
        explained(cause, &self.outside)
    }

    pub fn failed_outside_tests(&self) -> bool {
        first_message(&self.outside, "Failure").is_some()
    }

    fn finish(&mut self, outcome: Outcome, message: String) {
        let Some((name, lines)) = self.running.take() else { return };
        let breach_in = |line: &String| {
            BREACHES.iter().find_map(|mark| Some(line.split_once(mark)?.1.to_owned()))
        };
        let breach = lines.iter().find_map(breach_in);
        self.finished.push((name, Test { outcome, message, breach }));
    }
}

fn explained(cause: &str, lines: &[String]) -> String {
    let last_words = || lines.iter().rfind(|line| !line.is_empty()).map(|line| shortened(line));
    match first_message(lines, "Failure").or_else(last_words) {
        Some(words) => format!("{cause}, after: {words}"),
        None => cause.to_owned(),
    }
}

/// A message starts with `path:line: kind`, and ends with an empty line.
fn first_message(lines: &[String], kind: &str) -> Option<String> {
    let ending = format!(": {kind}");
    let start = lines.iter().position(|line| line.ends_with(&ending))?;
    let place = lines[start].strip_suffix(&ending)?.rsplit('/').next()?;
    let text = lines[start + 1..].iter().take_while(|line| !line.is_empty());
    let words: Vec<_> = text.flat_map(|line| line.split_whitespace()).collect();
    Some(shortened(format!("{place}: {}", words.join(" ")).trim_end_matches([':', ' '])))
}

fn shortened(text: &str) -> String {
    text.chars().take(MESSAGE_LENGTH).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_gives_the_tests_that_can_run() {
        let output = "a warning.\nA.\n  B/0  # GetParam() = 4\n  DISABLED_C\n\
                      T/0.  # TypeParam = int\n  D\nDISABLED_E.\n  F\n";
        assert_eq!(listed_tests(output), ["A.B/0", "T/0.D"]);
    }

    #[test]
    fn a_test_keeps_its_first_failure_and_its_breach() {
        let mut progress = Progress::default();
        "[ RUN      ] A.B\nsoft-gpu: breach: zeMemFree: in use\n\
         /x/a.cpp:3: Failure\nExpected:\n  1\n\n/x/a.cpp:4: Failure\nlater\n\n\
         [       OK ] A.Bc (0 ms)\nno line end[  FAILED  ] A.B, where GetParam() = 1 (0 ms)\n\
         [  FAILED  ] A.B, where GetParam() = 1"
            .lines()
            .for_each(|line| progress.read_line(line));
        let [(name, test)] = progress.finished.as_slice() else { panic!("one test ran") };
        assert_eq!((name.as_str(), test.outcome), ("A.B", Outcome::Failed));
        assert_eq!(test.message, "a.cpp:3: Expected: 1");
        assert_eq!(test.breach.as_deref(), Some("zeMemFree: in use"));
    }
}
