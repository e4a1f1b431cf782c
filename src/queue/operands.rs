//! Readies a command's images and samplers for the queue's device.

use parking_lot::ReentrantMutexGuard;

use super::Queue;
use crate::error::{Code, Result, require};
use crate::memory::{Image, Memory};
use crate::program::Argument;

/// Keeps memory on its device. A move waits for all that is appended, so a command may drop this
/// once it is, and must before it blocks: other threads need the pin for any of their commands.
pub type Pin<'a> = Option<ReentrantMutexGuard<'a, ()>>;

impl Queue {
    /// Runs `enqueue` with the images on the device, and kept there.
    #[inline]
    pub fn with_images<'a, T>(
        &self,
        images: impl Iterator<Item = &'a Image>,
        enqueue: impl FnOnce(Pin) -> Result<T>,
    ) -> Result<T> {
        let mut pinned = None;
        for image in images {
            let is_ours = std::ptr::eq(&*image.context, self.context());
            require(is_ours, Code::ERROR_INVALID_MEM_OBJECT, "the image is of another context")?;
            pinned = pinned.or_else(|| self.context().pin_images());
            image.prepare(self.device())?;
        }
        let may_move = pinned.is_some();
        let outcome = enqueue(pinned)?;
        self.keep_for_replays(std::iter::empty(), may_move).map(|()| outcome)
    }

    /// The same for buffers and images alike. Buffers are always pinned first.
    #[inline]
    pub fn with_memory<'a, T>(
        &self,
        memory: impl Iterator<Item = &'a Memory> + Clone,
        enqueue: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.with_buffers(memory.clone().filter_map(Memory::buffer), |_buffers| {
            self.with_images(memory.filter_map(Memory::image), |_images| enqueue())
        })
    }

    /// The same for all that a launch's arguments name.
    #[inline]
    pub fn with_arguments(
        &self,
        arguments: &[Argument],
        enqueue: impl FnOnce() -> Result,
    ) -> Result {
        for sampler in arguments.iter().filter_map(Argument::sampler) {
            let is_ours = std::ptr::eq(&*sampler.context, self.context());
            require(is_ours, Code::ERROR_INVALID_SAMPLER, "the sampler is of another context")?;
        }
        self.with_memory(arguments.iter().filter_map(Argument::memory), enqueue)
    }
}
