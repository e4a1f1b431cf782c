//! `.ci/run`

use std::os::unix::fs::symlink;
use std::process::Command;

/// Runs it with only `client` on the path, so that it can install and build nothing.
fn complaint(client: Option<&str>) -> String {
    let path = tempfile::tempdir().unwrap();
    if let Some(client) = client {
        symlink("/bin/true", path.path().join(client)).unwrap();
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.ci/run");
    let output = Command::new("/bin/bash").arg(script).env("PATH", path.path()).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn it_refuses_to_start_without_a_conda_client() {
    assert!(complaint(None).contains("put micromamba, mamba or conda on PATH"));
    for client in ["micromamba", "mamba", "conda"] {
        assert!(complaint(Some(client)).contains("apt-get: command not found"));
    }
}
