//! Installs the software that the commands need, once, outside the checkout.

mod apt;
pub mod cache;
pub mod intel_gpu;
pub mod level_zero;
pub mod oneapi;
pub mod onednn;
pub mod rust_source;
pub mod sycl_compiler;
pub mod uv;
pub mod wheels;
pub mod windows;
pub mod wine;
