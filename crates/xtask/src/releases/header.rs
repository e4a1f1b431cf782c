//! Cuts `ur_api.h` into its named parts, and compares two releases part by part.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use regex::{Captures, Regex};

/// A function, type, macro or enumerator.
#[derive(Default)]
pub struct Part {
    /// Without comments, in one line. An enumerator's is its value.
    pub code: String,
    /// The comments, which hold a query's type, and whether an argument is read or may be null.
    words: String,
    /// The type of an enumerator.
    pub enumeration: Option<String>,
    pub is_enumeration: bool,
}

pub struct Header(pub BTreeMap<String, Part>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Removed,
    Redeclared,
    Reworded,
}

impl Header {
    pub fn parse(text: &str) -> Result<Self> {
        let ruler = Regex::new(r"(?m)^/{70,}\n")?;
        // Region marks, notes for the loader's generator, and the lists of error codes, which mostly
        // follow from the declarations.
        let noise = Regex::new(
            r"(?m)^// .*|^#if !defined\(__GNUC__\)\n#pragma.*\n#endif|^/// @returns\n(///.*\n)*|\[\[deprecated.*?\]\]|\[alloc\]",
        )?;
        let names = [
            r"UR_APICALL\s+(ur\w+)\(",
            r"typedef (?:enum|struct|union) (\w+) \{",
            r"typedef [^;]*?\(\s*\*(\w+)\)",
            r"typedef [^;]*?(\w+);",
            r"#define (\w+)",
        ];
        let names = names.map(Regex::new).into_iter().collect::<Result<Vec<_>, _>>()?;
        let enumerator = Regex::new(r"(?m)((?:^  ///.*\n)*)  (UR_\w+)\s*=\s*([^\n]+?),?$")?;
        let text = with_leading_comments(text)?;

        let mut parts = BTreeMap::<String, Part>::new();
        for block in ruler.split(&text).skip(1) {
            let block = noise.replace_all(block, "");
            let code = Part::of(&block).code;
            let name = names.iter().find_map(|name| name.captures(&code));
            let name = &name.with_context(|| format!("ur_api.h has an unknown form: {code}"))?[1];
            // Only the loader's tracing layer uses these.
            if name == "ur_function_t" || name.ends_with("_params_t") {
                continue;
            }
            for found in enumerator.captures_iter(&block) {
                let (code, enumeration) = (found[3].to_owned(), Some(name.to_owned()));
                parts.insert(found[2].into(), Part { code, enumeration, ..Part::of(&found[1]) });
            }
            // A macro may be defined once for each system.
            let (part, rest) =
                (parts.entry(name.into()).or_default(), enumerator.replace_all(&block, ""));
            let Part { code, words, .. } = Part::of(&rest);
            // The header of oneAPI 2025.3 declares one function twice.
            if part.code == code {
                continue;
            }
            part.is_enumeration = code.contains("typedef enum");
            part.code += &code;
            part.words += &words;
        }
        Ok(Self(parts))
    }

    /// What a caller of this release relies on, and `newer` no longer promises.
    pub fn changes<'a>(&'a self, newer: &Self) -> BTreeMap<&'a str, Change> {
        let change = |(name, part): (&'a String, &Part)| {
            let change = match newer.0.get(name) {
                // Its whole type is gone, which is the one change.
                None if part.enumeration.as_ref().is_some_and(|of| !newer.0.contains_key(of)) => {
                    return None;
                }
                None => Change::Removed,
                Some(new) if new.symbols().ne(part.symbols()) => Change::Redeclared,
                Some(new) if new.words != part.words => Change::Reworded,
                Some(_) => return None,
            };
            Some((name.as_str(), change))
        };
        self.0.iter().filter_map(change).collect()
    }

    /// The names and values of a type's enumerators.
    pub fn enumerators<'a>(&'a self, of: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let own = self.0.iter().filter(move |(_, part)| part.enumeration.as_deref() == Some(of));
        own.map(|(name, part)| (name.as_str(), part.code.as_str()))
    }
}

/// Up to oneAPI 2025.1 a comment follows what it describes, and the indent is wider. This gives
/// such a header the later form.
fn with_leading_comments(text: &str) -> Result<String> {
    let described = Regex::new(r"(?m)^ +([^/\s].*?) *(///<.*\n(?: +///<.*\n)*)")?;
    let text = described.replace_all(text, |found: &Captures| {
        let comments = found[2].lines().map(|line| line.trim_start().replace("///<", "  ///"));
        format!("{}\n  {}\n", comments.collect::<Vec<_>>().join("\n"), &found[1])
    });
    Ok(Regex::new(r"(?m)^    (UR_\w+ = |/// @(end)?cond)")?.replace_all(&text, "  $1").into())
}

impl Part {
    /// The code without its spaces, which vary with where its lines break.
    fn symbols(&self) -> impl Iterator<Item = char> {
        self.code.chars().filter(|symbol| *symbol != ' ')
    }

    fn of(text: &str) -> Self {
        let (mut code, mut words) = (Vec::new(), Vec::new());
        for line in text.lines() {
            let (statement, comment) = line.split_once("//").unwrap_or((line, ""));
            code.extend(statement.split_whitespace());
            words.extend(comment.trim_start_matches('/').split_whitespace());
        }
        Self { code: code.join(" "), words: words.join(" "), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCKS: [&str; 4] = [
        "typedef enum ur_a_info_t {\n  /// [uint32_t] size\n  UR_A_INFO_SIZE = 1,\n} ur_a_info_t;",
        "typedef struct ur_b_t {\n  /// [in] first\n  int x;\n  char y;\n} ur_b_t;",
        "/// Does it.\n/// @returns\n///  - ok\nUR_APIEXPORT int UR_APICALL urC(\n  /// [out] e\n  int *e);",
        "typedef void (*ur_d_t)(void *data);",
    ];

    fn changes_by(from: &str, to: &str) -> Vec<(String, Change)> {
        let text = BLOCKS.map(|block| format!("{}\n{block}\n", "/".repeat(79))).concat();
        assert!(text.contains(from));
        let [old, new] = [&text, &text.replace(from, to)].map(|it| Header::parse(it).unwrap());
        old.changes(&new).into_iter().map(|(name, change)| (name.into(), change)).collect()
    }

    #[test]
    fn each_kind_of_difference_is_found() {
        for (from, to, name, change) in [
            ("= 1", "= 2", "UR_A_INFO_SIZE", Change::Redeclared),
            ("[uint32_t]", "[size_t]", "UR_A_INFO_SIZE", Change::Reworded),
            ("INFO_SIZE", "INFO_LENGTH", "UR_A_INFO_SIZE", Change::Removed),
            ("char y", "long y", "ur_b_t", Change::Redeclared),
            ("int *e", "int f, int *e", "urC", Change::Redeclared),
            ("[out]", "[in,out]", "urC", Change::Reworded),
            ("urC", "urE", "urC", Change::Removed),
            ("void *data", "int data", "ur_d_t", Change::Redeclared),
        ] {
            assert_eq!(changes_by(from, to), [(name.into(), change)], "{from} to {to}");
        }
    }

    #[test]
    fn additions_and_line_breaks_are_no_difference() {
        assert_eq!(changes_by("= 1,", "= 1,\n  UR_A_INFO_MORE = 2,"), []);
        assert_eq!(changes_by("Does it", "Does\n/// it"), []);
        assert_eq!(changes_by("int *e)", "int *\n  e\n)"), []);
    }

    #[test]
    fn a_comment_may_follow_what_it_describes() {
        let leading = "  /// [uint32_t] size\n  UR_A_INFO_SIZE = 1,";
        let trailing = "    UR_A_INFO_SIZE = 1, ///< [uint32_t]\n        ///< size";
        assert_eq!(changes_by(leading, trailing), []);
        let reworded = ("UR_A_INFO_SIZE".into(), Change::Reworded);
        assert_eq!(changes_by(leading, &trailing.replace("32", "64")), [reworded]);
    }
}
