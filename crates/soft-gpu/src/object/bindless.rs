//! The table through which kernels would find bindless images, by their offsets in it.

use parking_lot::Mutex;

use super::image::Image;
use crate::error::{Result, error};
use crate::handle::Object;

const SLOT_SIZE: usize = 64;

/// As in Intel's driver, a slot that is freed is soon used again.
static SLOTS: Mutex<Vec<Option<Slot>>> = Mutex::new(Vec::new());

struct Slot {
    image: usize,
    is_resident: bool,
}

fn with_slot<T>(image: &Image, body: impl FnOnce(usize, &mut Option<Slot>) -> T) -> Option<T> {
    let mut slots = SLOTS.lock();
    let is_its = |slot: &Option<Slot>| {
        slot.as_ref().is_some_and(|slot| slot.image == image.handle() as usize)
    };
    slots.iter().position(is_its).map(|index| body(index, &mut slots[index]))
}

pub fn add(image: &Image) {
    let slot = Some(Slot { image: image.handle() as usize, is_resident: false });
    let mut slots = SLOTS.lock();
    match slots.iter().position(Option::is_none) {
        Some(free) => slots[free] = slot,
        None => slots.push(slot),
    }
}

pub fn remove(image: &Image) {
    with_slot(image, |_, slot| *slot = None);
}

pub fn set_resident(image: &Image, is_resident: bool) {
    with_slot(image, |_, slot| slot.iter_mut().for_each(|slot| slot.is_resident = is_resident));
}

pub fn offset_of(image: &Image) -> Result<u64> {
    with_slot(image, |index, _| ((index + 1) * SLOT_SIZE) as u64)
        .ok_or_else(|| error!(ERROR_NOT_AVAILABLE, "{} is not bindless", image.label()))
}

/// The handle of the resident image at an offset.
pub fn image_at(offset: usize) -> Option<usize> {
    let index = offset.is_multiple_of(SLOT_SIZE).then_some(offset / SLOT_SIZE)?.checked_sub(1)?;
    SLOTS.lock().get(index)?.as_ref().filter(|slot| slot.is_resident).map(|slot| slot.image)
}
