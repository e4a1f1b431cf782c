//! A native image, which is destroyed only once its commands are done.

use std::ops::Deref;
use std::sync::Arc;

use crate::abi::Address;
use crate::base::error::Result;
use crate::device::Device;
use crate::usm::{Exposure, Footprint, Heap, Kind, MemoryId, Reach, Waiting};
use crate::ze;

pub struct NativeImage {
    /// `None` only while this is dropped.
    native: Option<ze::Image>,
    exposure: Exposure,
    device: &'static Device,
    bytes: usize,
    footprint: Option<Footprint>,
    heap: Arc<Heap>,
}

impl NativeImage {
    pub fn new(heap: &Arc<Heap>, device: &'static Device, native: ze::Image, bytes: usize) -> Self {
        Self {
            native: Some(native),
            exposure: Exposure::never(),
            device,
            bytes,
            footprint: Some(heap.count(Kind::Device(device).memory(), bytes)),
            heap: heap.clone(),
        }
    }

    /// What commands name the image by. No memory of theirs can lie at a handle.
    pub fn name(&self) -> Address {
        Address(self.handle().native())
    }

    /// Call it before the program or a graph gets the handle.
    pub fn expose(&self) {
        self.exposure.begin(self.heap.now());
    }

    pub fn size(&self) -> (MemoryId, usize) {
        (Kind::Device(self.device).memory(), self.bytes)
    }

    pub fn wait_for_users(&self) -> Result {
        self.heap.deferred.wait_for_users(&self.reach())
    }

    fn reach(&self) -> Reach {
        self.exposure.reach(&self.heap, self.name()..self.name() + 1)
    }
}

impl Deref for NativeImage {
    type Target = ze::Image;

    fn deref(&self) -> &ze::Image {
        self.native.as_ref().expect("the image is not being dropped")
    }
}

impl Drop for NativeImage {
    fn drop(&mut self) {
        let (reach, size) = (self.reach(), self.size());
        // The heap keeps the native context alive.
        let image = (self.native.take(), self.footprint.take(), self.heap.clone());
        self.heap.deferred.drop_when_unused(image, reach, size, Waiting::IfFarAhead);
    }
}
