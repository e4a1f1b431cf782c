//! Record and replay: the standard `Ext` functions from the loader, or their forerunners, the
//! experimental `Exp` functions, from the driver.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use ur_l0_sys::ze::{self, ze_result_t, zel_handle_type_t as Kind};

use super::ddi::DdiTables;
use super::table::{Source, table};
use crate::base::error::{Error, Result};
use crate::ze::{
    Context, Device, EventArgs, ExecutableGraphHandle, GraphHandle, List, ListHandle, Ownership,
    RawHandle, call,
};

// The forerunner's codes, which the bindings lack.
const EXPERIMENTAL_TRUE: ze_result_t = ze_result_t(0x7fff_0000);
const EXPERIMENTAL_FALSE: ze_result_t = ze_result_t(0x7fff_0001);
const EXPERIMENTAL_INVALID_GRAPH: ze_result_t = ze_result_t(0x7fff_0002);

table! {
    /// The forerunner's functions have the standard types, but for the order that `tail` corrects.
    GraphFns since 17 {
        zeGraphCreateExt = Graph.pfnCreateExt or zeGraphCreateExp,
        zeGraphDestroyExt = Graph.pfnDestroyExt or zeGraphDestroyExp,
        zeGraphIsEmptyExt = Graph.pfnIsEmptyExt or zeGraphIsEmptyExp,
        zeGraphDumpContentsExt = Graph.pfnDumpContentsExt or zeGraphDumpContentsExp,
        zeGraphInstantiateExt = Graph.pfnInstantiateExt or zeCommandListInstantiateGraphExp,
        zeExecutableGraphDestroyExt = ExecutableGraph.pfnDestroyExt or zeExecutableGraphDestroyExp,
        zeCommandListBeginGraphCaptureExt = CommandList.pfnBeginGraphCaptureExt
            or zeCommandListBeginGraphCaptureExp,
        zeCommandListBeginCaptureIntoGraphExt = CommandList.pfnBeginCaptureIntoGraphExt
            or zeCommandListBeginCaptureIntoGraphExp,
        zeCommandListEndGraphCaptureExt = CommandList.pfnEndGraphCaptureExt
            or zeCommandListEndGraphCaptureExp,
        zeCommandListIsGraphCaptureEnabledExt = CommandList.pfnIsGraphCaptureEnabledExt
            or zeCommandListIsGraphCaptureEnabledExp,
        zeCommandListAppendGraphExt = CommandList.pfnAppendGraphExt or zeCommandListAppendGraphExp,
    }
}

table! {
    CaptureFns since 17 {
        zeCommandListGetGraphExt = CommandList.pfnGetGraphExt or zeCommandListGetGraphExp,
    }
}

pub struct Graph {
    creator: Creator,
    functions: &'static GraphFns,
}

enum Creator {
    Owned {
        handle: GraphHandle,
        ownership: Ownership,
    },
    /// The driver creates the graph when a capture begins on this list, and hands it over at the
    /// end.
    Capture {
        list: Option<ListHandle>,
        capture: &'static CaptureFns,
    },
}

/// An instance of a graph. It must be dropped before that graph.
pub struct ExecutableGraph {
    pub handle: ExecutableGraphHandle,
    functions: &'static GraphFns,
    _ownership: Ownership,
}

impl GraphFns {
    /// `zeCommandListGetGraphExt` from the same source, if the driver is known to have it.
    pub fn for_captures(&self, ddi: DdiTables) -> Option<CaptureFns> {
        match self.source {
            Source::Loader => CaptureFns::from_loader(ddi.are_shown(), ddi),
            driver => CaptureFns::resolve(driver),
        }
    }

    pub fn work_on(&self, device: Device) -> Result<bool> {
        let flags = match self.source {
            Source::Loader => {
                device.extension::<ze::ze_record_replay_graph_ext_properties_t>()?.graphFlags
            }
            Source::Driver(_) => {
                device.extension::<ze::ze_record_replay_graph_exp_properties_t>()?.graphFlags
            }
        };
        let any_kind = ze::ZE_RECORD_REPLAY_GRAPH_EXT_FLAG_IMMUTABLE_GRAPH
            | ze::ZE_RECORD_REPLAY_GRAPH_EXT_FLAG_MUTABLE_GRAPH;
        Ok(flags & any_kind != 0)
    }

    pub fn is_capturing(&self, list: &List) -> Result<bool> {
        // SAFETY: a live handle.
        answer(unsafe {
            call!(self => zeCommandListIsGraphCaptureEnabledExt(self.source.list(list)))
        })
    }

    /// The last two arguments of a call: a null `pNext`, and `out`. The forerunner swaps them.
    fn tail<T>(&self, out: *mut T) -> (*const c_void, *mut T) {
        if self.source == Source::Loader { (null(), out) } else { (out.cast(), null_mut()) }
    }
}

impl Graph {
    pub fn new(functions: &'static GraphFns, context: &Context) -> Result<Self> {
        let context = functions.source.translate(Kind::ZEL_HANDLE_CONTEXT, context.raw());
        let handle = GraphHandle::produced_by(|graph| {
            let (second, third) = functions.tail(graph);
            // SAFETY: a live handle, and room for the answer.
            unsafe { call!(functions => zeGraphCreateExt(context, second, third)) }
        })?;
        Ok(Self { creator: Self::owning(functions, handle), functions })
    }

    /// A graph for a capture that is about to begin, which saves the call to `zeGraphCreateExt`.
    pub fn for_capture(functions: &'static GraphFns, capture: &'static CaptureFns) -> Self {
        Self { creator: Creator::Capture { list: None, capture }, functions }
    }

    fn owning(functions: &'static GraphFns, handle: GraphHandle) -> Creator {
        // SAFETY: a graph of ours, and its last use.
        let destroy = move || unsafe { call!(functions => zeGraphDestroyExt(handle.raw())) };
        Creator::Owned { handle, ownership: Ownership::ending_with(destroy) }
    }

    pub fn handle(&self) -> Result<GraphHandle> {
        match self.creator {
            Creator::Owned { handle, .. } => Ok(handle),
            // SAFETY: a live handle, and room for the answer.
            Creator::Capture { list, capture } => GraphHandle::produced_by(|graph| unsafe {
                call!(capture => zeCommandListGetGraphExt(list.map_or(null_mut(), ListHandle::raw), graph))
            }),
        }
    }

    /// `list` must be immediate, and outlive the graph. It can't be synchronised until the capture
    /// ends.
    pub fn begin_capture(&mut self, list: &mut List) -> Result {
        let (functions, on) = (self.functions, self.functions.source.list(list));
        match &mut self.creator {
            // SAFETY: live handles.
            Creator::Owned { handle, .. } => unsafe {
                call!(functions => zeCommandListBeginCaptureIntoGraphExt(on, handle.raw(), null()))
            },
            Creator::Capture { list, .. } => {
                // SAFETY: the list outlives the capture.
                *list = unsafe { ListHandle::from_raw(on) };
                // SAFETY: a live handle.
                unsafe { call!(functions => zeCommandListBeginGraphCaptureExt(on, null())) }
            }
        }
    }

    /// The graph uses the events that were captured until it is destroyed.
    pub fn end_capture(&mut self, list: &mut List) -> Result {
        let (functions, mut graph): (_, ze::ze_graph_handle_t) = (self.functions, null_mut());
        let (list, (second, third)) = (functions.source.list(list), functions.tail(&raw mut graph));
        // SAFETY: a live handle, and room for the answer.
        let outcome =
            unsafe { call!(functions => zeCommandListEndGraphCaptureExt(list, second, third)) };
        // SAFETY: the driver has just written the handle.
        match (&mut self.creator, unsafe { GraphHandle::from_raw(graph) }) {
            (Creator::Owned { ownership, .. }, _) => ownership.renew(),
            // The driver hands a graph over even if it has a fork that isn't joined.
            (_, Some(handle)) => self.creator = Self::owning(functions, handle),
            (_, None) => {}
        }
        outcome
    }

    pub fn is_empty(&self) -> Result<bool> {
        let graph = self.handle()?.raw();
        // SAFETY: a live handle.
        answer(unsafe { call!(self.functions => zeGraphIsEmptyExt(graph)) })
    }

    pub fn dump(&self, path: &CStr) -> Result {
        let graph = self.handle()?.raw();
        // SAFETY: a live handle, and a C string.
        unsafe { call!(self.functions => zeGraphDumpContentsExt(graph, path.as_ptr(), null())) }
    }

    pub fn instantiate(&mut self) -> Result<ExecutableGraph> {
        let (functions, graph) = (self.functions, self.handle()?.raw());
        let handle = ExecutableGraphHandle::produced_by(|executable| {
            let (second, third) = functions.tail(executable);
            // SAFETY: a live handle, and room for the answer.
            unsafe { call!(functions => zeGraphInstantiateExt(graph, second, third)) }
        })?;
        // SAFETY: the instance that was created, and its last use.
        let destroy =
            move || unsafe { call!(functions => zeExecutableGraphDestroyExt(handle.raw())) };
        Ok(ExecutableGraph { handle, functions, _ownership: Ownership::ending_with(destroy) })
    }
}

impl ExecutableGraph {
    /// `list` must be immediate. The driver may also append to the lists of the graph's forks.
    pub fn append_to(&self, list: &mut List, events: EventArgs) -> Result {
        let source = self.functions.source;
        // SAFETY: translated live handles.
        source.with_events(events, |events| unsafe {
            call!(self.functions => zeCommandListAppendGraphExt(
                source.list(list), self.handle.raw(), null(),
                events.raw_signal(), events.waits.len() as u32, events.raw_waits()
            ))
        })
    }
}

/// A query about graphs gives its answer as a result code.
fn answer(outcome: Result) -> Result<bool> {
    let Err(error) = outcome else { return Err(Error::unanswerable("the driver gave no answer")) };
    match error.driver_result() {
        Some(ze_result_t::QUERY_TRUE | EXPERIMENTAL_TRUE) => Ok(true),
        Some(ze_result_t::QUERY_FALSE | EXPERIMENTAL_FALSE) => Ok(false),
        Some(EXPERIMENTAL_INVALID_GRAPH) => {
            Err(Error::driver("zeGraphIsEmptyExp", ze_result_t::ERROR_INVALID_GRAPH))
        }
        _ => Err(error),
    }
}
