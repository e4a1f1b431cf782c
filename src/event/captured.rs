//! Events of captured commands. They order a graph's commands, and mean nothing outside it.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use ur_l0_sys::ur::ur_command_t;

use super::{Event, IS_CAPTURED, Position};
use crate::abi::Id;
use crate::base::error::{Code, Result, require};

impl Event {
    pub fn assign_captured<Graph: Any + Send + Sync>(
        &self,
        queue: Id,
        command: ur_command_t,
        graph: Weak<Graph>,
    ) {
        self.assign(queue, command, Position::default().movable_if(true));
        self.use_extras().graph = Some(graph);
        self.command.fetch_or(IS_CAPTURED, Relaxed);
    }

    #[inline]
    pub fn is_captured(&self) -> bool {
        self.command.load(Relaxed) & IS_CAPTURED != 0
    }

    pub fn graph<Graph: Any + Send + Sync>(&self) -> Option<Arc<Graph>> {
        self.extras().graph.as_ref()?.upgrade()?.downcast().ok()
    }

    /// A host wait for a captured event would end at once or never, depending on the driver's
    /// state.
    pub(super) fn refuse_if_captured(&self) -> Result {
        let why = "the event is of a captured command, and can be waited for only in that capture";
        require(!self.is_captured(), Code::ERROR_GRAPH_INTERNAL_EVENT, why)
    }
}
