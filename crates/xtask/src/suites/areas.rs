//! Which tests the suites hold.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Area {
    Elementwise,
    Reductions,
    Creation,
    Indexing,
    Sorting,
    Dpctl,
}

impl Area {
    /// Relative to `site-packages`.
    pub fn paths(self) -> Vec<String> {
        let names: &[&str] = match self {
            Self::Dpctl => return vec!["dpctl/tests".into()],
            Self::Creation => &["arraycreation", "fill"],
            Self::Elementwise => &[
                "absolute",
                "binary_two_outputs_ufuncs",
                "binary_ufuncs",
                "bitwise",
                "logic",
                "mathematical",
                "special",
                "strides",
                "umath",
                "unary_two_outputs_ufuncs",
            ],
            Self::Indexing => &["flat", "indexing"],
            Self::Reductions => &["amin_amax", "counting", "nanfunctions", "statistics", "sum"],
            Self::Sorting => &["search", "sort"],
        };
        names.iter().map(|name| format!("dpnp/tests/test_{name}.py")).collect()
    }

    /// `--quick` runs about one test in this many.
    pub fn quick_sample(self) -> u32 {
        match self {
            Self::Dpctl => 1,
            _ => 40,
        }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&super::value_name(self))
    }
}

/// Patterns for the ids of the tests that run on no target.
pub fn left_out() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("../../needs-gpu-code.txt").lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}
