//! The rules for imports between the files of a crate: `cargo test -p xtask --test imports`.

mod sources;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use self::Rule::{Downward, NoCircleIn};
use self::sources::Sources;

enum Rule {
    /// No files of this folder import one another in a circle. `""` is the whole crate.
    NoCircleIn(&'static str),
    /// A top-level module imports only from those that `lib.rs` declares after it.
    Downward,
}

struct Crate {
    /// Where `lib.rs` is.
    folder: &'static str,
    rules: &'static [Rule],
    /// The exact files of each circle that may stay. Give the reason with each.
    allowed_circles: &'static [&'static [&'static str]],
}

const ADAPTER: Crate =
    Crate { folder: "src", rules: &[NoCircleIn("queue"), Downward], allowed_circles: &[] };

const SOFT_GPU: Crate = Crate {
    folder: "crates/soft-gpu/src",
    rules: &[NoCircleIn("")],
    allowed_circles: &[
        // Level Zero's objects refer to one another: kernels, images and graphs are appended to
        // command lists, and a list updates its kernels, captures graphs and runs on a queue. An
        // event remembers the list that signalled it, as in Intel's driver.
        &[
            "object/bindless.rs",
            "object/capture.rs",
            "object/event.rs",
            "object/event/signaller.rs",
            "object/graph.rs",
            "object/image.rs",
            "object/kernel.rs",
            "object/list.rs",
            "object/list/mutation.rs",
            "object/pixels.rs",
            "object/queue.rs",
        ],
        // Each OpenCL object starts with the dispatch table, whose functions create the objects.
        &["icd/context.rs", "icd/device.rs", "icd/mod.rs", "icd/object.rs", "icd/program.rs"],
        // An export is made from an allocation, and freeing the allocation ends the export. An
        // allocation that doesn't fit completes the deferred frees.
        &["object/export.rs", "object/free.rs", "object/memory.rs"],
        // A mapping is made from physical memory, which must not be destroyed while it is mapped.
        &["object/physical.rs", "object/virtual_memory.rs"],
    ],
};

#[test]
fn the_adapter_and_the_software_gpu_keep_their_rules() {
    let workspace = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    let faults = [ADAPTER, SOFT_GPU].map(|it| it.faults(workspace)).concat();
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

impl Crate {
    fn faults(&self, workspace: &Path) -> Vec<String> {
        let sources = Sources::read(&workspace.join(self.folder));
        let (imports, ranks) = (sources.imports(), sources.ranks());
        assert!(!imports.is_empty(), "no import was found in {}", self.folder);

        let mut faults = Vec::new();
        let mut circles = BTreeSet::new();
        for rule in self.rules {
            match rule {
                NoCircleIn(folder) => circles.extend(circles_in(folder, &imports)),
                Downward => {
                    let upward = imports.iter().filter(|(from, to)| ranks[from] > ranks[to]);
                    faults.extend(upward.map(|(from, to)| format!("{from:?} imports up: {to:?}")));
                }
            }
        }
        for allowed in self.allowed_circles {
            if !circles.remove(&allowed.iter().map(Path::new).collect::<Circle>()) {
                faults.push(format!("{allowed:?} is allowed as a circle, but is none"));
            }
        }
        faults.extend(circles.iter().map(|circle| describe(circle, &imports)));
        faults.iter().map(|fault| format!("{}: {fault}", self.folder)).collect()
    }
}

type Imports<'a> = BTreeSet<(&'a Path, &'a Path)>;
/// Files of which each reaches every other through imports.
type Circle<'a> = BTreeSet<&'a Path>;

fn circles_in<'a>(folder: &str, imports: &Imports<'a>) -> Vec<Circle<'a>> {
    // `queue.rs` belongs to the folder `queue`.
    let is_inside = |file: &Path| file.with_extension("").starts_with(folder);
    let inside = imports.iter().copied().filter(|(from, to)| is_inside(from) && is_inside(to));
    let graph = DiGraphMap::<_, ()>::from_edges(inside);
    assert!(graph.edge_count() > 0, "no import was found between the files of `{folder}`");
    let circles = kosaraju_scc(&graph).into_iter().filter(|files| files.len() > 1);
    circles.map(Circle::from_iter).collect()
}

/// Names each file, with the files of the circle that it imports.
fn describe(circle: &Circle, imports: &Imports) -> String {
    let mut text = format!("a circle of {} files", circle.len());
    for &file in circle {
        let imported = circle.iter().filter(|&&other| imports.contains(&(file, other)));
        let imported: Vec<_> = imported.map(|other| other.to_string_lossy()).collect();
        text += &format!("\n  {} -> {}", file.display(), imported.join(", "));
    }
    text
}

/// The faults of a sample crate, whose `top.rs` imports `Low` from `low/inner.rs`.
fn faults_of_sample(
    rules: &'static [Rule],
    allowed_circles: &'static [&'static [&'static str]],
    inner: &str,
) -> Vec<String> {
    let files = [
        ("lib.rs", "mod top; mod low;"),
        ("top.rs", "use crate::low; pub struct Top(low::Renamed); pub fn make<T>() {}"),
        ("low/mod.rs", "#[cfg_attr(unix, path = \"inner.rs\")] mod os; pub use os::*;"),
        ("low/inner.rs", &format!("pub struct Low; pub use self::Low as Renamed; {inner}")),
    ];
    let workspace = tempfile::tempdir().unwrap();
    fs::create_dir_all(workspace.path().join("src/low")).unwrap();
    for (name, text) in files {
        fs::write(workspace.path().join("src").join(name), text).unwrap();
    }
    Crate { folder: "src", rules, allowed_circles }.faults(workspace.path())
}

#[test]
fn every_form_of_import_closes_a_circle() {
    let circle = "src: a circle of 2 files\n  low/inner.rs -> top.rs\n  top.rs -> low/inner.rs";
    for import in [
        "use crate::top::Top;",
        "use crate::{top::{self as other}}; type Alias = other::Top;",
        "use super::super::top::*;",
        "fn f() { use crate::top::{Top as _}; }",
        "fn f() { crate::top::make::<u8>() }",
        "fn f() { assert!(crate::top::Top::is_valid()) }",
        "macro_rules! m { () => { $crate::top::MADE_BY_A_MACRO } }",
        "mod inline { use crate::top::Top; }",
    ] {
        assert_eq!(faults_of_sample(&[NoCircleIn("")], &[], import), [circle], "{import}");
    }
}

#[test]
fn comments_strings_and_unit_tests_import_nothing() {
    let inner = "/// [`crate::top::Top`]
        const TEXT: &str = \"crate::top::Top\";
        #[cfg(test)] mod tests { use crate::top::Top; }";
    assert_eq!(faults_of_sample(&[NoCircleIn(""), Downward], &[], inner), [""; 0]);
}

#[test]
fn an_upward_import_is_no_circle_of_one_folder() {
    let faults = faults_of_sample(&[NoCircleIn("low"), Downward], &[], "use crate::top::Top;");
    assert_eq!(faults, [r#"src: "low/inner.rs" imports up: "top.rs""#]);
}

#[test]
fn an_allowed_circle_must_exist() {
    let faults = |inner| faults_of_sample(&[NoCircleIn("")], &[&["top.rs", "low/inner.rs"]], inner);
    assert_eq!(faults("use crate::top::Top;"), [""; 0]);
    assert!(faults("")[0].ends_with("is allowed as a circle, but is none"));
}
