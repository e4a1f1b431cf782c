//! What there is much of, and how the adapter is set up. `bench/growth.cpp` has each scene's calls.

use super::super::cases::Driver::{self, Idle, Working};

pub struct Scene {
    pub name: &'static str,
    pub title: &'static str,
    /// The software GPU's mode. Only one that works can keep a command pending.
    pub driver: fn(&'static str) -> Driver,
    pub presets: &'static [&'static str],
    /// Divides the number of objects.
    pub divisor: usize,
}

pub struct Setup {
    pub title: &'static str,
    pub preset: &'static str,
    /// Whether the trace and the statistics are on.
    pub is_traced: bool,
}

const fn scene(name: &'static str, title: &'static str) -> Scene {
    Scene { name, title, driver: Working, presets: &["bmg", "tgllp"], divisor: 1 }
}

pub const SCENES: &[Scene] = &[
    scene("launches", "Pending launches, each with a freed allocation"),
    scene("commands", "The same with fills"),
    scene("unordered_commands", "The same, out of order"),
    scene("queues", "Busy queues"),
    scene("buffers", "Buffers in use"),
    scene("mappings", "Mappings of one buffer"),
    scene("callbacks", "Pending callbacks"),
    // A context's maps have a shard for each core, so on a large machine 100,000 take gigabytes.
    Scene { driver: Idle, divisor: 10, ..scene("contexts", "Contexts, a tenth as many") },
    Scene { driver: Idle, ..scene("nodes", "Launches in a command buffer, each with a buffer") },
    Scene { presets: &["bmg"], ..scene("captured", "Captured commands") },
    // The software GPU's own cost grows with the square of the forks.
    Scene {
        presets: &["bmg"],
        divisor: 10,
        ..scene("forks", "Queues in one capture, a tenth as many")
    },
];

pub const SETUPS: &[Setup] = &[
    Setup { title: "Battlemage", preset: "bmg", is_traced: false },
    Setup { title: "Battlemage, traced", preset: "bmg", is_traced: true },
    Setup { title: "Tiger Lake", preset: "tgllp", is_traced: false },
    Setup { title: "Tiger Lake, traced", preset: "tgllp", is_traced: true },
];
