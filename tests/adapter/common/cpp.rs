//! Builds the tests' C++ programs.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Runs `compiler`, which names `source`. The program is kept for later runs, since SYCL's headers
/// take long to compile.
pub fn built(mut compiler: Command, source: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (format!("{compiler:?}"), fs::read(source).unwrap()).hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let program = folder.join(format!("sycl-program-{:x}", hasher.finish()));
    if !program.exists() {
        let new = tempfile::NamedTempFile::new_in(folder).unwrap().into_temp_path();
        // These lead to the newest release.
        compiler.env_remove("CPLUS_INCLUDE_PATH").env_remove("LIBRARY_PATH");
        let status = compiler.args(["-std=c++17", "-o"]).arg(&new).status();
        assert!(status.expect("a compiler").success(), "{compiler:?} fails");
        new.persist(&program).unwrap();
    }
    program
}
