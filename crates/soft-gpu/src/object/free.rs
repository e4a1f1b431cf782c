//! The three ways to free an allocation, and what each waits for on Intel's driver.
//!
//! That driver counts a kernel with indirect access as a user of every allocation older than its
//! launch. From Battlemage on, it may instead keep a freed allocation for reuse, and wait for less.
//! This is how it frees once that cache is full.

use std::sync::Arc;

use parking_lot::Mutex;

use super::export;
use super::memory::{Allocation, Kind};
use crate::config::settings;
use crate::engine::{self, EngineId, FOREVER, Task, TaskId};
use crate::error::Result;
use crate::report::breach;

/// Each allocation that still takes its device's memory, and the tasks that it waits for.
static DEFERRED: Mutex<Vec<(Arc<Allocation>, Vec<TaskId>)>> = Mutex::new(Vec::new());

/// Waits only for the launch that made the allocation resident on each engine, which is the first.
pub fn plain(allocation: &Allocation) -> Result {
    if engine::is_using(allocation.id) {
        breach!("{allocation} is freed while commands that use it are in flight");
        return allocation.free(false);
    }
    let is_first = |task: &Task| task.previous_indirect <= allocation.made_after;
    after(engine::tasks(|id, task| may_touch(allocation, id, task) && is_first(task)), allocation)
}

pub fn blocking(allocation: &Allocation) -> Result {
    after(users(allocation), allocation)
}

/// Never waits. The device gets the bytes back at a later free, or when it runs out.
pub fn deferred(allocation: Arc<Allocation>) -> Result {
    let users = users(&allocation);
    allocation.invalidate(!users.is_empty())?;
    DEFERRED.lock().push((allocation, users));
    complete_deferred();
    Ok(())
}

/// Completes the deferred frees whose users are done, and tells whether there were any.
pub fn complete_deferred() -> bool {
    let mut deferred = DEFERRED.lock();
    let unused = deferred.extract_if(.., |(_, users)| !engine::is_any_pending(users));
    unused.inspect(|(allocation, _)| allocation.release()).count() > 0
}

/// The end of any context waits for all deferred frees.
pub fn wait_for_deferred() {
    let users = DEFERRED.lock().iter().flat_map(|(_, users)| users.clone()).collect();
    // The wait fails only on a lost device, whose context can still be destroyed.
    let _ = engine::wait_for_tasks(users, FOREVER);
    complete_deferred();
}

fn after(mut tasks: Vec<TaskId>, allocation: &Allocation) -> Result {
    export::drop_reference_of_pool(allocation);
    complete_deferred();
    if settings().gpu.frees_drain_engines {
        let mut engines = engine::indirect_engines_since(allocation.made_after);
        engines.retain(|&engine| is_visible_to(allocation, engine));
        engines.extend(allocation.engines.lock().iter());
        tasks.extend(engine::tasks_on(&engines));
    }
    // The wait fails only on a lost device, whose memory can still be freed.
    allocation.free(engine::wait_for_tasks(tasks, FOREVER).is_err())
}

fn users(allocation: &Allocation) -> Vec<TaskId> {
    engine::tasks(|id, task| {
        task.command.uses.contains(&allocation.id) || may_touch(allocation, id, task)
    })
}

fn may_touch(allocation: &Allocation, id: TaskId, Task { command, .. }: &Task) -> bool {
    let is_visible = command.engine.is_some_and(|engine| is_visible_to(allocation, engine));
    command.is_indirect && id > allocation.made_after && is_visible
}

/// Indirect access covers host and shared memory, and the device memory of the kernel's own card.
fn is_visible_to(allocation: &Allocation, engine: EngineId) -> bool {
    !matches!(&allocation.kind, Kind::Device(owner) if owner.card != engine.card)
}
