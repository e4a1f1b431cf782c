//! Finds the suite's programs in a folder.

use std::path::{self, Path, PathBuf};

use anyhow::{Result, ensure};

/// Each part is judged by itself, and needs all its programs, so that a partial build can't pass.
pub const PARTS: [(&str, &[&str]); 2] =
    [("core", &CORE), ("recorded", &["exp_command_buffer", "exp_graph"])];

const CORE: [&str; 21] = [
    "adapter",
    "context",
    "device",
    "enqueue",
    "event",
    "exp_host_task",
    "exp_kernel_launch_with_args",
    "exp_reusable_events",
    "exp_usm_context_memcpy",
    "exp_usm_host_mem_register",
    "exp_usm_p2p",
    "integration",
    "kernel",
    "memory",
    "memory-migrate",
    "platform",
    "program",
    "queue",
    "sampler",
    "usm",
    "virtual_memory",
];

#[derive(Clone, Debug)]
pub struct Program {
    pub name: String,
    pub path: PathBuf,
    pub kernels: PathBuf,
}

/// The programs that were `named`, or all.
pub fn find(folder: &Path, named: &[String]) -> Result<Vec<Program>> {
    ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    let known = PARTS.map(|(_, programs)| programs).concat();
    for name in named {
        ensure!(known.contains(&name.as_str()), "`{name}` is none of: {}", known.join(", "));
    }
    let folder = path::absolute(folder)?;
    let kernels = folder.join("device_binaries");
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for name in known {
        if !named.is_empty() && !named.iter().any(|each| each == name) {
            continue;
        }
        let file = format!("{name}-test");
        match locate(&folder, &file)? {
            Some(path) => found.push(Program { name: name.into(), path, kernels: kernels.clone() }),
            None => missing.push(file),
        }
    }
    if !kernels.is_dir() {
        missing.push("device_binaries".into());
    }
    ensure!(missing.is_empty(), "{} lacks {}", folder.display(), missing.join(", "));
    Ok(found)
}

/// The suite's own build puts each program in a subfolder.
fn locate(folder: &Path, file: &str) -> Result<Option<PathBuf>> {
    let mut places = vec![folder.to_owned()];
    for entry in folder.read_dir()? {
        places.push(entry?.path());
    }
    places.sort();
    Ok(places.into_iter().map(|place| place.join(file)).find(|path| path.is_file()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_partial_build_serves_only_for_the_programs_that_it_has() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["queue", "device_binaries"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        for name in ["queue/queue-test", "usm-test"] {
            fs::write(folder.path().join(name), "").unwrap();
        }
        let error = |named: &[String]| find(folder.path(), named).unwrap_err().to_string();
        assert_eq!(find(folder.path(), &["queue".into(), "usm".into()]).unwrap().len(), 2);
        assert!(error(&[]).contains("lacks adapter-test"));
        assert!(error(&[]).contains("exp_graph-test"));
        assert!(error(&["exp_graph".into()]).contains("lacks exp_graph-test"));
        assert!(error(&["queues".into()]).contains("`queues` is none of"));
    }
}
