//! Chooses programs and cases by parts of their names.

#[derive(Clone, Default, clap::Args)]
pub struct Filter {
    /// Run only what has these words in its name. May be repeated
    #[arg(long = "filter", value_name = "PROGRAM[::CASE]")]
    pub wanted: Vec<String>,
    /// Leave out what has these words in its name. May be repeated
    #[arg(long = "skip", value_name = "PROGRAM[::CASE]")]
    pub unwanted: Vec<String>,
}

impl Filter {
    pub fn admits_program(&self, program: &str) -> bool {
        let is_wanted = self.wanted.iter().any(|words| program.contains(parts(words).0));
        (is_wanted || self.wanted.is_empty()) && !any_matches(&self.unwanted, program, "")
    }

    pub fn admits(&self, program: &str, case: &str) -> bool {
        (any_matches(&self.wanted, program, case) || self.wanted.is_empty())
            && !any_matches(&self.unwanted, program, case)
    }
}

fn any_matches(list: &[String], program: &str, case: &str) -> bool {
    list.iter().map(|words| parts(words)).any(|it| program.contains(it.0) && case.contains(it.1))
}

fn parts(words: &str) -> (&str, &str) {
    words.split_once("::").unwrap_or((words, ""))
}
