//! Kernels' names for people to read. SYCL names a kernel by a mangled C++ type.

use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

/// A short mangled name can stand for one of any length, so demangling stops here.
const MAX_BYTES: usize = 16 * 1024;
const CUT: &str = "...";

/// The demangled name, on one line of at most `width` characters. One that is too long loses its
/// functions' parameters, then its namespaces, and then its end.
pub fn readable(name: &str, width: usize) -> String {
    let mut text = String::new();
    for character in demangled(name).as_deref().unwrap_or(name).chars() {
        match character.is_control() {
            true => text.extend(character.escape_debug()),
            false => text.push(character),
        }
    }
    for shorten in [without_parameters, without_namespaces] {
        if text.chars().count() > width {
            text = shorten(&text);
        }
    }
    match text.chars().count() > width {
        true => text.chars().take(width - CUT.len()).chain(CUT.chars()).collect(),
        false => text,
    }
}

fn demangled(name: &str) -> Option<String> {
    struct Bounded(String);
    impl fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text;
            if self.0.len() > MAX_BYTES { Err(fmt::Error) } else { Ok(()) }
        }
    }
    // The crate also takes a bare type, and would turn a kernel called `f` into `float`.
    let symbol = Symbol::new(name).ok().filter(|_| name.starts_with("_Z"))?;
    let mut text = Bounded(String::new());
    let outcome = symbol.structured_demangle(&mut text, &DemangleOptions::new().no_return_type());
    let Bounded(text) = text;
    (outcome.is_ok() || text.len() > MAX_BYTES)
        .then(|| text.trim_start_matches("typeinfo name for ").into())
}

fn without_parameters(name: &str) -> String {
    let mut depth = 0usize;
    let is_outside = |character: &char| {
        let before = depth;
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        before == 0 && depth == 0
    };
    name.replace("(anonymous namespace)::", "").chars().filter(is_outside).collect()
}

/// A scope stays if a lambda or an operator follows, since those have no telling name of their own.
fn without_namespaces(name: &str) -> String {
    let mut parts = name.split("::");
    let mut short = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let outer = short.trim_end_matches(|it: char| it.is_alphanumeric() || it == '_').len();
        match outer == short.len() || part.starts_with(['{', '$']) || part.starts_with("operator") {
            true => short += "::",
            false => short.truncate(outer),
        }
        short += part;
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_what_says_least_first() {
        let name = "_ZTSZN4ggml5scaleEPKfiEUlN4sycl3_V17nd_itemILi3EEEE_";
        let expected = [
            "ggml::scale(float const*, int)::{lambda(sycl::_V1::nd_item<3>)#1}",
            "ggml::scale::{lambda#1}",
            "scale::{lambda#1}",
            "scale::...",
        ];
        assert_eq!([65, 64, 22, 10].map(|width| readable(name, width)), expected);
    }

    #[test]
    fn any_other_name_stays_as_it_is_on_one_line() {
        for name in ["f", "gemm_kernel", "_Zork", "größe"] {
            assert_eq!(readable(name, 11), name);
        }
        assert_eq!(readable("a\n\u{1b}b", 20), "a\\n\\u{1b}b");
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_cut_off() {
        let step = |digit| format!("S_IS{digit}_S{digit}_E");
        let steps: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(step).collect();
        let name = format!("_ZTS1AIS_IiiE{steps}E");
        assert_eq!(readable(&name, 20), "A<A<int, int>, A<...");
    }
}
