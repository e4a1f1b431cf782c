use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;

use crate::support::*;

fn json(command: &mut std::process::Command) -> Value {
    serde_json::from_str(&said(command).stdout).unwrap()
}

#[test]
fn the_tree_has_cards_and_their_tiles() {
    let vars = [("SOFT_GPU_PRESET", "pvc-2x2"), ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE")];
    let text = said(User::new().ur_l0_rs(&["devices"]).envs(vars)).ok();
    for part in ["gpu 0:", "tile 0.1:", "gpu 1:", "tile 1.1:", "ZE_extension_eu_count 1.0"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn the_strategy_follows_the_device_and_the_settings() {
    for (preset, force, is_batched) in
        [("bmg", "0", false), ("tgllp", "0", true), ("bmg", "On", true)]
    {
        let vars = [("SOFT_GPU_PRESET", preset), ("UR_L0_V2_FORCE_BATCHED", force)];
        let found = json(User::new().ur_l0_rs(&["devices", "--json"]).envs(vars));
        assert_eq!(found["platforms"][0]["devices"][0]["strategy"]["batched"], is_batched);
    }
}

#[test]
fn a_users_text_leaves_the_json_valid() {
    let value = OsStr::from_bytes(b"\"},\\\n\xff");
    let found = json(User::new().ur_l0_rs(&["devices", "--json"]).env("UR_L0_BATCH_SIZE", value));
    assert!(found["ignored_settings"][0].as_str().unwrap().contains('\u{fffd}'), "{found}");
}

#[test]
fn without_a_gpu_it_fails_and_the_json_says_why() {
    let said = said(User::new().ur_l0_rs(&["devices", "--json"]).env("ZE_AFFINITY_MASK", "7"));
    said.fails(1, "`ur-l0-rs doctor`");
    assert!(serde_json::from_str::<Value>(&said.stdout).unwrap()["error"].is_string());
}

#[test]
fn the_manual_has_every_setting() {
    let manual = include_str!("../../../../docs/guide/settings.md");
    let found = json(&mut User::new().ur_l0_rs(&["devices", "--json"]));
    let names = found["settings"].as_array().unwrap();
    assert!(names.contains(&"UR_L0_RS_TRACE".into()));
    for name in names.iter().map(|name| name.as_str().unwrap()) {
        let name = name.replace("SYCL_PI_LEVEL_ZERO_", "UR_L0_");
        assert!(manual.contains(&format!("| `{name}` |")), "{name} has no row");
    }
}
