//! Readies the buffers, images and samplers of a command for the queue's device.
//!
//! In a context of several devices, a buffer or an image may have to move to the device that is to
//! use it. A migration guard then keeps it there, until the command has been appended. The wait for
//! its earlier users comes before that guard, which other threads need for all their buffers or images.

use super::Queue;
use crate::base::error::{Code, Result, require};
use crate::base::lock_order::{BUFFER_MIGRATION, IMAGE_MIGRATION, ReentrantGuard};
use crate::command::Recorder;
use crate::memory::{Buffer, Image, Memory};
use crate::program::Argument;

/// `None` in a context where nothing moves.
pub type MigrationGuard<'a, const RANK: usize> = Option<ReentrantGuard<'a, RANK>>;

/// Makes `record` drop the guard. A blocking command must not wait with it, since other threads need
/// the guard for any of their commands. The command keeps its memory, since a move first waits for
/// the commands that name it.
#[inline]
pub fn then_release<const RANK: usize>(
    guard: MigrationGuard<RANK>,
    record: impl FnOnce(&mut Recorder) -> Result,
) -> impl FnOnce(&mut Recorder) -> Result {
    |recorder| record(recorder).map(|()| drop(guard))
}

/// Runs `enqueue` with the buffers where the device can reach them.
#[inline]
pub fn with_buffers<'a, T>(
    queue: &Queue,
    buffers: impl Iterator<Item = &'a Buffer> + Clone,
    enqueue: impl FnOnce(MigrationGuard<BUFFER_MIGRATION>) -> Result<T>,
) -> Result<T> {
    buffers.clone().try_for_each(|buffer| buffer.await_move(queue.device()))?;
    let (mut guard, mut has_foreign) = (None, false);
    for buffer in buffers.clone() {
        if !std::ptr::eq(buffer.context(), queue.context()) {
            let why = "the buffer is of another context, in which it may move";
            require(
                !buffer.context().is_split() && buffer.anchor(None),
                Code::ERROR_INVALID_MEM_OBJECT,
                why,
            )?;
            buffer.context().member_for(queue.device())?;
            has_foreign = true;
        }
        guard = guard.or_else(|| queue.context().pin_buffers());
        buffer.prepare(queue.device())?;
    }
    let outcome = enqueue(guard)?;
    keep_for_replays(queue, buffers.clone(), false)?;
    if has_foreign && !queue.is_capturing() {
        // The buffer's own context may not track this queue, and would free it under the command.
        let is_foreign = |it: &&Buffer| !std::ptr::eq(it.context(), queue.context());
        buffers.filter(is_foreign).for_each(|buffer| buffer.keep_for(&queue.context().heap));
    }
    Ok(outcome)
}

/// Runs `enqueue` with the images on the device.
#[inline]
pub fn with_images<'a, T>(
    queue: &Queue,
    images: impl Iterator<Item = &'a Image> + Clone,
    enqueue: impl FnOnce(MigrationGuard<IMAGE_MIGRATION>) -> Result<T>,
) -> Result<T> {
    images.clone().try_for_each(|image| image.await_move(queue.device()))?;
    let mut guard = None;
    for image in images {
        let is_ours = std::ptr::eq(&*image.context, queue.context());
        require(is_ours, Code::ERROR_INVALID_MEM_OBJECT, "the image is of another context")?;
        guard = guard.or_else(|| queue.context().pin_images());
        image.prepare(queue.device())?;
    }
    let may_move = guard.is_some();
    let outcome = enqueue(guard)?;
    keep_for_replays(queue, std::iter::empty(), may_move).map(|()| outcome)
}

/// Runs `enqueue` with a mix of buffers and images ready.
#[inline]
pub fn with_memory<'a, T>(
    queue: &Queue,
    memory: impl Iterator<Item = &'a Memory> + Clone,
    enqueue: impl FnOnce() -> Result<T>,
) -> Result<T> {
    memory.clone().filter_map(Memory::image).try_for_each(|it| it.await_move(queue.device()))?;
    with_buffers(queue, memory.clone().filter_map(Memory::buffer), |_buffers| {
        with_images(queue, memory.filter_map(Memory::image), |_images| enqueue())
    })
}

/// Runs `enqueue` with all that a launch's arguments name ready.
#[inline]
pub fn with_arguments(
    queue: &Queue,
    arguments: &[Argument],
    enqueue: impl FnOnce() -> Result,
) -> Result {
    for sampler in arguments.iter().filter_map(Argument::sampler) {
        let is_ours = std::ptr::eq(&*sampler.context, queue.context());
        require(is_ours, Code::ERROR_INVALID_SAMPLER, "the sampler is of another context")?;
    }
    with_memory(queue, arguments.iter().filter_map(Argument::memory), enqueue)
}

/// If the command was captured, each replay will look for its memory at the same addresses.
#[inline]
fn keep_for_replays<'a>(
    queue: &Queue,
    buffers: impl Iterator<Item = &'a Buffer> + Clone,
    images_may_move: bool,
) -> Result {
    let Some(graph) = queue.capture_graph() else { return Ok(()) };
    if images_may_move || !buffers.clone().all(|buffer| buffer.anchor(Some(queue.device()))) {
        return graph.invalidate("a captured buffer or image may move between devices");
    }
    buffers.clone().for_each(Buffer::expose);
    graph.keep_alive(|kept| buffers.for_each(|buffer| kept.buffer(buffer)));
    Ok(())
}
