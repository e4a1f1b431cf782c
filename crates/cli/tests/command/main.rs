//! Runs `ur-l0-rs` as its users do, with Intel's loaders, over the software GPU.
#![cfg(target_os = "linux")]

mod compare;
mod devices;
mod doctor;
mod install;
mod releases;
mod run;
mod selftest;
mod soft_gpu;
mod support;
