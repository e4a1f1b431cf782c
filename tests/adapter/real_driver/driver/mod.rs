//! Intel's driver by itself: what the emulated device executes, and how the driver's events behave.

#[macro_use]
mod card;
mod device;
mod events;
mod frees;
mod presets;
