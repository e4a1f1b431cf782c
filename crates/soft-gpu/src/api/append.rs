//! The commands that order, signal and time other commands.

use std::ffi::c_void;
use std::sync::Arc;

use ur_l0_sys::ze::*;

use crate::abi::argument::{Address, Array, Handles, null_pointer};
use crate::abi::chain::Chain;
use crate::engine::{Command, Order, Work};
use crate::error::Result;
use crate::handle::Object;
use crate::object::event::Event;
use crate::object::list::{Events, List};
use crate::report::breach;

pub type Signal = Option<Arc<Event>>;

/// The three arguments that most commands end with.
pub fn events(signal: Signal, wait_count: u32, waits: Handles<Event>) -> Result<Events> {
    Ok(Events { signal, waits: waits.objects(wait_count)? })
}

fn ordering(order: Order) -> Command {
    Command { order, ..Default::default() }
}

/// With events to wait for, the specification doesn't have a barrier wait for earlier commands.
pub fn barrier(list: Arc<List>, signal: Signal, wait_count: u32, waits: Handles<Event>) -> Result {
    let is_for_one_tile = |event: &Arc<Event>| event.timestamps && event.place.is_none();
    if list.target.device.tile_count() > 1 && signal.as_ref().is_some_and(is_for_one_tile) {
        breach!("Intel's driver aborts at a barrier across tiles with a timed event of no pool");
    }
    let order = if wait_count == 0 { Order::Barrier } else { Order::Gate };
    append_ordering(&list, order, events(signal, wait_count, waits)?)
}

/// Intel's driver skips a command that only signals an untimed counter-based event, and gives that
/// the list's count.
fn append_ordering(list: &List, order: Order, events: Events) -> Result {
    let is_counted = |event: &Arc<Event>| event.is_counter_based() && !event.timestamps;
    let is_skipped = events.waits.is_empty() && events.signal.as_ref().is_some_and(is_counted);
    let is_premature = is_skipped && list.has_no_count();
    list.append(ordering(order), events)?;
    if is_premature {
        breach!("{} opens with a signal, which Intel's driver takes for complete", list.label());
    }
    Ok(())
}

pub fn ranges_barrier(
    list: Arc<List>,
    range_count: u32,
    sizes: Array<usize>,
    starts: Array<*const c_void>,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let mut command = ordering(Order::Barrier);
    for (&start, &size) in
        starts.read(range_count as usize)?.iter().zip(sizes.read(range_count as usize)?)
    {
        list.touch(&mut command, start as usize, size)?;
    }
    list.append(command, events(signal, wait_count, waits)?)
}

pub fn signal(list: Arc<List>, event: Arc<Event>) -> Result {
    append_ordering(&list, Order::Gate, Events { signal: Some(event), waits: Vec::new() })
}

pub fn wait(list: Arc<List>, count: u32, waits: Handles<Event>) -> Result {
    list.append(ordering(Order::Gate), events(None, count, waits)?)
}

pub fn reset(list: Arc<List>, event: Arc<Event>) -> Result {
    event.check_ordinary("reset")?;
    let mut command = Command { work: Work::Reset(event.flag()), ..ordering(Order::Gate) };
    command.needs(event);
    list.append(command, Events::default())
}

pub fn global_timestamp(
    list: Arc<List>,
    place: Address,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let place = place.non_null()?;
    let mut command =
        Command { work: Work::WriteGlobalTimestamp(place), ..ordering(Order::Barrier) };
    list.touch(&mut command, place, size_of::<u64>())?;
    list.append(command, events(signal, wait_count, waits)?)
}

pub fn kernel_timestamps(
    list: Arc<List>,
    count: u32,
    timed: Handles<Event>,
    results: Address,
    offsets: Array<usize>,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    const SIZE: usize = size_of::<ze_kernel_timestamp_result_t>();
    let results = results.non_null()?;
    let offsets = if offsets.is_null() { &[] } else { offsets.read(count as usize)? };
    let (mut command, mut places) = (Command::default(), Vec::new());
    for (index, event) in timed.objects::<Event>(count)?.into_iter().enumerate() {
        event.check_timestamps()?;
        let place = results.saturating_add(offsets.get(index).copied().unwrap_or(index * SIZE));
        list.touch(&mut command, place, SIZE)?;
        places.push((event.flag(), place));
        if !event.is_counter_based() {
            command.needs(event);
        }
    }
    command.work = Work::WriteKernelTimestamps(places);
    list.append(command, events(signal, wait_count, waits)?)
}

pub fn host_function(
    list: Arc<List>,
    function: ze_host_function_callback_t,
    argument: Address,
    _: Chain,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let work =
        Work::HostFunction { function: function.ok_or_else(null_pointer)?, argument: argument.0 };
    list.append(Command { work, ..ordering(Order::Gate) }, events(signal, wait_count, waits)?)
}

pub fn lists(
    list: Arc<List>,
    count: u32,
    lists: Handles<List>,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    list.append_lists(&lists.objects(count)?, events(signal, wait_count, waits)?)
}

pub fn lists_with_parameters(
    list: Arc<List>,
    count: u32,
    regular: Handles<List>,
    _: Chain,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    lists(list, count, regular, signal, wait_count, waits)
}
