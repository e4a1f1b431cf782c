//! Tells the cargo tests where each release is installed.

use std::path::PathBuf;

use anyhow::Result;

use super::list::List;
use crate::setup::{sycl_compiler, wheels};
use crate::stack::Stack;

/// The last release before those served.
const UNSERVED: &str = "2025.0.5";
/// The version of the memory library that Intel's adapters of that release need.
const UNSERVED_UMF: &str = "0.9.1";

/// Installs them, and gives the variables that `testkit::releases` reads.
pub fn variables(Stack { cache, oneapi, .. }: &Stack) -> Result<Vec<(String, PathBuf)>> {
    let unserved = wheels::with_own_umf(cache, oneapi, UNSERVED, UNSERVED_UMF)?;
    let mut variables = vec![("ONEAPI_UNSERVED".into(), unserved)];
    for version in List::read()?.versions() {
        let name = format!("ONEAPI_RELEASE_{}", version.replace('.', "_"));
        variables.push((name, wheels::runtime(cache, oneapi, version)?));
    }
    variables.extend(sycl_compiler::install(cache)?.map(|at| ("ONEAPI_COMPILER".into(), at)));
    Ok(variables)
}
