//! The `zeImage` and `zeSampler` functions, and the commands that copy images.

use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::append::{Signal, events};
use super::{answer, bindless};
use crate::abi::argument::{Address, Handles};
use crate::abi::chain::Extensible;
use crate::config::settings;
use crate::engine::{Command, Rows, Work};
use crate::error::Result;
use crate::handle::Object;
use crate::object;
use crate::object::context::Context;
use crate::object::device::Device;
use crate::object::event::Event;
use crate::object::image::{Image, Sampler};
use crate::object::list::{Events, List};
use crate::report::refusal;

/// Null stands for the whole image.
type Region<'a> = Option<&'a ze_image_region_t>;

pub fn properties(_: Arc<Device>, _: &ze_image_desc_t, out: &mut ze_image_properties_t) -> Result {
    let filters = if settings().gpu.images { ZE_IMAGE_SAMPLER_FILTER_FLAG_LINEAR } else { 0 };
    answer(&mut out.samplerFilterFlags, filters)
}

pub fn create(
    context: Arc<Context>,
    device: Arc<Device>,
    desc: &ze_image_desc_t,
    out: &mut ze_image_handle_t,
) -> Result {
    context.check_has(&device)?;
    answer(out, bindless::create_over(bindless::source_in(desc.chain())?, device, desc)?)
}

pub fn destroy(image: Arc<Image>) -> Result {
    image.destroy()
}

pub fn create_sampler(
    context: Arc<Context>,
    device: Arc<Device>,
    desc: &ze_sampler_desc_t,
    out: &mut ze_sampler_handle_t,
) -> Result {
    context.check_has(&device)?;
    answer(out, Sampler::new(desc)?.publish())
}

pub fn destroy_sampler(sampler: Arc<Sampler>) -> Result {
    object::destroy(&*sampler)
}

pub fn copy(
    list: Arc<List>,
    to: Arc<Image>,
    from: Arc<Image>,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    copy_region(list, to, from, None, None, signal, wait_count, waits)
}

pub fn copy_region(
    list: Arc<List>,
    to: Arc<Image>,
    from: Arc<Image>,
    to_region: Region,
    from_region: Region,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let ((destination, room), (source, extent)) = (to.rows(to_region)?, from.rows(from_region)?);
    if room != extent || to.surface.format.pixel_size() != from.surface.format.pixel_size() {
        return Err(refusal!(
            ERROR_INVALID_ARGUMENT,
            "the regions of {} and {} differ in their extents or their pixels' sizes",
            to.label(),
            from.label()
        ));
    }
    let work = Work::Copy { destination, source, extent };
    let mut command = Command { work, ..Default::default() };
    to.bind_to_copy(&mut command, &list)?;
    from.bind_to_copy(&mut command, &list)?;
    list.append(command, events(signal, wait_count, waits)?)
}

pub fn read(
    list: Arc<List>,
    to: Address,
    image: Arc<Image>,
    region: Region,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    read_pitched(list, to, image, region, 0, 0, signal, wait_count, waits)
}

pub fn read_pitched(
    list: Arc<List>,
    to: Address,
    image: Arc<Image>,
    region: Region,
    row_pitch: u32,
    slice_pitch: u32,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let (source, extent) = image.rows(region)?;
    let destination = memory_rows(to, row_pitch, slice_pitch, extent)?;
    let work = Work::Copy { destination, source, extent };
    transfer(&list, image, destination, extent, work, events(signal, wait_count, waits)?)
}

pub fn write(
    list: Arc<List>,
    image: Arc<Image>,
    from: Address,
    region: Region,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    write_pitched(list, image, from, region, 0, 0, signal, wait_count, waits)
}

pub fn write_pitched(
    list: Arc<List>,
    image: Arc<Image>,
    from: Address,
    region: Region,
    row_pitch: u32,
    slice_pitch: u32,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    let (destination, extent) = image.rows(region)?;
    let source = memory_rows(from, row_pitch, slice_pitch, extent)?;
    let work = Work::Copy { destination, source, extent };
    transfer(&list, image, source, extent, work, events(signal, wait_count, waits)?)
}

/// A pitch of zero means packed.
fn memory_rows(
    start: Address,
    row_pitch: u32,
    slice_pitch: u32,
    [width, height, depth]: [usize; 3],
) -> Result<Rows> {
    let row_pitch = if row_pitch == 0 { width } else { row_pitch as usize };
    let slice_pitch = if slice_pitch == 0 { row_pitch * height } else { slice_pitch as usize };
    if row_pitch < width || depth > 1 && slice_pitch < row_pitch * height {
        return Err(refusal!(ERROR_INVALID_SIZE, "a pitch is smaller than the region"));
    }
    Ok(Rows { start: start.non_null()?, row_pitch, slice_pitch })
}

fn transfer(
    list: &List,
    image: Arc<Image>,
    memory: Rows,
    [width, height, depth]: [usize; 3],
    work: Work,
    events: Events,
) -> Result {
    image.check_converts_on(list)?;
    let span = width + (height - 1) * memory.row_pitch + (depth - 1) * memory.slice_pitch;
    let mut command = Command { work, ..Default::default() };
    list.touch(&mut command, memory.start, span)?;
    image.bind_to_copy(&mut command, list)?;
    list.append(command, events)
}
