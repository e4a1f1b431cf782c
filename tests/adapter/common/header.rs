//! Reads Intel's installed UR headers, so that tests don't take their lists from our bindings.

use std::fs;

/// A query's name without its prefix, its value, and the type that its comment gives.
pub struct Query {
    pub name: String,
    pub value: u32,
    pub type_name: String,
}

fn read(file: &str) -> String {
    let path = testkit::oneapi_prefix().join("include/unified-runtime").join(file);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn entry_points() -> Vec<String> {
    entry_points_in(&read("ur_api_funcs.def"))
}

pub fn entry_points_in(list: &str) -> Vec<String> {
    let name = |line: &str| Some(line.strip_prefix("_UR_API(")?.strip_suffix(')')?.to_owned());
    list.lines().filter_map(name).collect()
}

pub fn table_getters() -> Vec<String> {
    let is_getter = |word: &&str| word.starts_with("urGet") && word.ends_with("ProcAddrTable");
    let header = read("ur_ddi.h");
    let words = header.split(|c: char| !c.is_alphanumeric());
    let mut getters: Vec<_> = words.filter(is_getter).map(String::from).collect();
    getters.sort();
    getters.dedup();
    getters
}

/// The enumerators of `ur_<object>_info_t`.
pub fn queries(object: &str) -> Vec<Query> {
    queries_in(&read("ur_api.h"), object)
}

pub fn queries_in(header: &str, object: &str) -> Vec<Query> {
    let prefix = format!("  UR_{}_INFO_", object.to_uppercase());
    let (_, body) = header.split_once(&format!("enum ur_{object}_info_t {{")).expect("the enum");
    let (body, _) = body.split_once("/// @cond").expect("its end");
    // Each piece ends in the comment of the enumerator that starts the next.
    let pieces: Vec<_> = body.split(&format!("\n{prefix}")).collect();
    let query = |pair: &[&str]| {
        let type_name = pair[0].split_once("/// [")?.1.split_once(']')?.0.trim_matches(':').into();
        let (name, value) = pair[1].split_once(',')?.0.split_once('=')?;
        let value = match value.trim().strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16),
            None => value.trim().parse(),
        };
        // An attribute may follow the name.
        Some(Query { name: name.split(' ').next()?.into(), value: value.ok()?, type_name })
    };
    pieces.windows(2).map(|pair| query(pair).expect(pair[1])).collect()
}
