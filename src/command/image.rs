//! Copies to, from and between images.

use std::sync::Arc;

use ur_l0_sys::ze::{ze_image_region_t, ze_result_t};

use super::Recorder;
use crate::abi::Counted;
use crate::context::{Context, ListKind, Loan};
use crate::error::Result;
use crate::memory::{Image, Window};
use crate::ze::{self, Direction, Sync, Transfer};

impl Recorder<'_> {
    pub fn copy_image(
        &mut self,
        (to, to_region): (&Image, ze_image_region_t),
        (from, from_region): (&Image, ze_image_region_t),
    ) -> Result {
        if [to_region.width, to_region.height, to_region.depth].contains(&0) {
            return Ok(());
        }
        let (to, from) = (self.hold_image(to), self.hold_image(from));
        self.append(|list, sync| list.copy_image((&to, &to_region), (&from, &from_region), sync))
    }

    pub fn transfer_image(
        &mut self,
        image: &Image,
        direction: Direction,
        window: Window,
    ) -> Result {
        let mut transfers = window.transfers(direction, self.device.driver.can.pitched_images);
        while let Some(transfer) = transfers.next() {
            match transfers.len() {
                0 => self.insist(|this| this.transfer(image, &transfer))?,
                _ => self.early(|this| this.transfer(image, &transfer))?,
            }
        }
        Ok(())
    }

    pub(super) fn hold_image(&mut self, image: &Image) -> Arc<ze::Image> {
        let native = image.native();
        self.held.shared(&native);
        native
    }

    /// Only the driver knows whether it would give this copy to a copy engine. Those can't convert
    /// three-channel pixels, and it then refuses before it has appended anything.
    fn transfer(&mut self, image: &Image, transfer: &Transfer) -> Result {
        let (native, sync) = (self.hold_image(image), self.sync);
        let copy = |list: &mut ze::List, sync: Sync| list.transfer(&native, transfer, sync);
        match self.append_step(copy) {
            Err(error)
                if image.shape.format.has_three_channels()
                    && error.driver_result() == Some(ze_result_t::ERROR_UNSUPPORTED_FEATURE) =>
            {
                self.sync = sync;
                self.on_compute_engine(&image.context, copy)
            }
            outcome => outcome,
        }
    }

    /// Runs a command on a list that doesn't offload, at this point in the order of ours.
    fn on_compute_engine(
        &mut self,
        context: &Context,
        command: impl FnOnce(&mut ze::List, Sync) -> Result,
    ) -> Result {
        let (start, end) =
            (context.ordinary_event(self.device)?, context.ordinary_event(self.device)?);
        self.held.event(&start);
        self.held.event(&end);
        self.early(|this| {
            this.sync.signal = start.native.raw();
            this.finish()
        })?;

        let engine = self.device.engine_without_offload();
        let mut list = context.lists.take(engine, ListKind::Immediate)?;
        let (start, end) = (start.native.raw(), end.native.raw());
        let outcome = command(&mut list, Sync { waits: &[start as usize], signal: end });
        self.held.shared(&Arc::new(Loan::new(context.share(), engine, list)));
        outcome?;
        self.insist(|this| {
            this.append(|list, sync| list.barrier(Sync { waits: &[end as usize], ..sync }))
        })
    }
}
