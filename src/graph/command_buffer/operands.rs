//! The buffers and images that a command buffer's commands use. The lists contain their addresses
//! and handles, so each run first migrates them back.

use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::CommandBuffer;
use crate::abi::{Counted, Handle};
use crate::base::error::{Code, Result, require};
use crate::event::Event;
use crate::memory::{Buffer, Memory, Object, RecordedBuffer};
use crate::program::Argument;
use crate::ze;

#[derive(Default)]
pub struct Operands {
    /// Keyed by the address of their storage. The commands that use a buffer own it together, so an
    /// update that replaces its last use releases it.
    buffers: FxHashMap<usize, Weak<RecordedBuffer>>,
    /// How many entries the last pruning left.
    pruned_to: usize,
    /// Keyed by their UR handles, each with the native image that was recorded.
    images: FxHashMap<usize, (Arc<Memory>, ze::ImageHandle)>,
}

impl Operands {
    /// Migrates the buffer to where earlier commands recorded it, or else to the command buffer's
    /// device. Hold the migration guard for buffers.
    pub fn add_buffer(
        &mut self,
        owner: &CommandBuffer,
        buffer: &Buffer,
    ) -> Result<Arc<RecordedBuffer>> {
        let is_ours = std::ptr::eq(buffer.context(), &*owner.context);
        require(is_ours, Code::ERROR_INVALID_MEM_OBJECT, "the buffer is of another context")?;
        let storage = Arc::as_ptr(buffer.owner()) as usize;
        if let Some(recorded) = self.buffers.get(&storage).and_then(Weak::upgrade) {
            return recorded.restore().map(|()| recorded);
        }
        let recorded = Arc::new(buffer.for_recording(owner.device)?);
        self.prune();
        self.buffers.insert(storage, Arc::downgrade(&recorded));
        Ok(recorded)
    }

    /// Like [`Self::add_buffer`], for the buffer or image in a kernel argument. For an image, the
    /// caller also keeps images from migrating.
    pub fn add_argument(
        &mut self,
        owner: &CommandBuffer,
        argument: &Argument,
    ) -> Result<Option<Arc<RecordedBuffer>>> {
        let is_ours = |context| std::ptr::eq(context, &*owner.context);
        let is_valid = argument.sampler().is_none_or(|sampler| is_ours(&*sampler.context));
        require(is_valid, Code::ERROR_INVALID_SAMPLER, "the sampler is of another context")?;
        let Some(memory) = argument.memory() else { return Ok(None) };
        match &memory.object {
            Object::Buffer(buffer) => self.add_buffer(owner, buffer).map(Some),
            Object::Image(image) => {
                let why = "the image is of another context";
                require(is_ours(&*image.context), Code::ERROR_INVALID_MEM_OBJECT, why)?;
                let native = image.native_on(Some(owner.device))?;
                let entry = self.images.entry(memory.handle() as usize);
                require_same_image(entry.or_insert_with(|| (memory.share(), native)).1, native)?;
                Ok(None)
            }
        }
    }

    pub fn bytes(&self) -> usize {
        let buffers = self.buffers.values().filter_map(Weak::upgrade).map(|it| it.size());
        buffers.chain(self.images.values().map(|(image, _)| image.size())).sum()
    }

    /// Forgets released buffers once the entries have doubled, which spreads the cost over them.
    fn prune(&mut self) {
        if self.buffers.len() > 2 * self.pruned_to {
            self.buffers.retain(|_, buffer| buffer.strong_count() > 0);
            self.pruned_to = self.buffers.len();
        }
    }

    /// Makes the next move of each buffer wait for this run. Hold the guards of [`Self::restore`].
    pub fn note_run(&self, owner: &CommandBuffer, end: &Event) {
        if owner.context.moves_buffers() {
            // A command buffer outlives its runs, so no other has its address meanwhile.
            let key = std::ptr::from_ref(owner).addr();
            self.buffers.values().filter_map(Weak::upgrade).for_each(|it| it.note_run(key, end));
        }
    }

    /// Migrates back whatever has moved to another device. Returns the migration guards.
    pub fn restore<'a>(&self, owner: &'a CommandBuffer) -> Result<impl Sized + use<'a>> {
        let buffers = (!self.buffers.is_empty()).then(|| owner.context.pin_buffers());
        let images = (!self.images.is_empty()).then(|| owner.context.pin_images());
        if owner.context.moves_buffers() {
            self.buffers.values().filter_map(Weak::upgrade).try_for_each(|it| it.restore())?;
        }
        for (memory, recorded) in self.images.values() {
            let Some(image) = memory.image() else { continue };
            require_same_image(*recorded, image.native_on(Some(owner.device))?)?;
        }
        Ok((buffers, images))
    }
}

fn require_same_image(recorded: ze::ImageHandle, current: ze::ImageHandle) -> Result {
    let why = "a recorded image has since moved between a device and its partition";
    require(recorded == current, Code::ERROR_UNSUPPORTED_FEATURE, why)
}
