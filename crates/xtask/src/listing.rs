//! Lists problems without flooding the terminal.

const EXAMPLES_SHOWN: usize = 20;

/// The count, `title` and the first items, if there are any.
pub fn listing(title: &str, mut items: Vec<String>) -> Option<String> {
    let count = items.len();
    if count > EXAMPLES_SHOWN {
        items.truncate(EXAMPLES_SHOWN);
        items.push("...".into());
    }
    (count > 0).then(|| format!("{count} {title}:\n  {}", items.join("\n  ")))
}
