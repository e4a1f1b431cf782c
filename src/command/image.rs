//! Copies to, from and between images.

use std::sync::Arc;

use ur_l0_sys::ze::{ze_image_region_t, ze_result_t};

use super::Recorder;
use crate::abi::Counted;
use crate::base::error::Result;
use crate::context::{BorrowedList, Context, ListKind};
use crate::memory::{Image, ImageCopy, NativeImage};
use crate::ze::{self, Direction, EventArgs, Transfer};

impl Recorder<'_> {
    pub fn copy_image(
        &mut self,
        (to, to_region): (&Image, ze_image_region_t),
        (from, from_region): (&Image, ze_image_region_t),
    ) -> Result {
        if [to_region.width, to_region.height, to_region.depth].contains(&0) {
            return Ok(());
        }
        let (to, from) = (self.use_image(to), self.use_image(from));
        self.append_named(|list, events| {
            list.copy_image((&to, &to_region), (&from, &from_region), events)
        })
    }

    pub fn transfer_image(
        &mut self,
        image: &Image,
        direction: Direction,
        copy: ImageCopy,
    ) -> Result {
        let mut transfers = copy.transfers(direction, self.device.driver.can.pitched_images);
        while let Some(transfer) = transfers.next() {
            match transfers.len() {
                0 => self.retry_on_oom(|this| this.transfer(image, &transfer))?,
                _ => self.without_signal(|this| this.transfer(image, &transfer))?,
            }
        }
        Ok(())
    }

    /// Makes sure that the image isn't destroyed or moved under the command.
    pub(super) fn use_image(&mut self, image: &Image) -> Arc<NativeImage> {
        let native = image.native();
        self.name(&[native.name()]);
        if self.timeline.is_none() {
            native.expose();
            self.keep_alive.shared(&native);
        }
        native
    }

    /// Only the driver knows whether it offloads this copy to a copy engine. A copy engine can't
    /// convert three-channel pixels, so the driver then refuses before it appends anything, and the
    /// copy is redone on the compute engine.
    fn transfer(&mut self, image: &Image, transfer: &Transfer) -> Result {
        let (native, events) = (self.use_image(image), self.events);
        let append =
            |list: &mut ze::List, events: EventArgs| list.transfer(&native, transfer, events);
        match self.append_step(&[transfer.memory], append) {
            Err(error)
                if image.shape.format.has_three_channels()
                    && error.driver_result() == Some(ze_result_t::ERROR_UNSUPPORTED_FEATURE) =>
            {
                self.events = events;
                self.on_compute_engine(&image.context, append)
            }
            outcome => outcome,
        }
    }

    /// Runs a command on a separate list without copy offload. Two events order it between the
    /// earlier and the later commands of `self.list`.
    fn on_compute_engine(
        &mut self,
        context: &Context,
        command: impl FnOnce(&mut ze::List, EventArgs) -> Result,
    ) -> Result {
        let (start, end) =
            (context.unsignalled_event(self.device)?, context.unsignalled_event(self.device)?);
        self.keep_alive.event(&start);
        self.keep_alive.event(&end);
        self.without_signal(|this| {
            this.events.signal = Some(start.native.handle());
            this.finish()
        })?;

        let engine = self.device.engine_without_offload();
        let mut list = context.lists.take(engine, ListKind::Immediate)?;
        let (start, end) = (start.native.handle(), end.native.handle());
        let outcome = command(&mut list, EventArgs { waits: &[start], signal: Some(end) });
        self.keep_alive.shared(&Arc::new(BorrowedList::new(context.share(), engine, list)));
        outcome?;
        self.retry_on_oom(|this| {
            this.append_named(|list, events| list.barrier(EventArgs { waits: &[end], ..events }))
        })
    }
}
