//! The software GPU as a program sees it, through the real Level Zero loader.

#[macro_use]
mod support;

mod adversary;
mod breaches;
mod commands;
mod events;
mod fabric;
mod generations;
mod graphs;
mod hooks;
mod images;
mod intel_adapters;
mod kernels;
mod lifetime;
mod memory;
mod modules;
mod mutable;
mod on_demand;
mod opencl;
mod settings;
mod sharing;
mod subgroups;
mod tables;
mod topology;
mod virtual_memory;
