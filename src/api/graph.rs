//! The GraphExp table, and the queue's calls that capture and replay.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

use ur_l0_sys::ur::*;

use crate::abi::{Callback, Out};
use crate::base::error::{Code, Error, Result};
use crate::context::Context;
use crate::graph::ExecutableGraph;
use crate::queue::{Dependencies, Graph, Queue};
use crate::ze;

pub fn graph_create_exp(context: &Context) -> Result<ur_exp_graph_handle_t> {
    Ok(Graph::new(context)?.hand_over())
}

pub fn graph_destroy_exp(graph: Arc<Graph>) {
    if graph.is_capturing() {
        // The graph is being destroyed, so an invalid capture no longer matters.
        let _ = graph.end();
    }
}

pub fn graph_is_empty_exp(graph: &Graph) -> Result<bool> {
    graph.is_empty()
}

pub fn graph_get_id_exp(graph: &Graph) -> u64 {
    graph.id
}

pub fn graph_set_destruction_callback_exp(graph: &Graph, callback: Callback) {
    graph.on_destruction(callback);
}

pub fn graph_dump_contents_exp(graph: &Graph, path: &CStr) -> Result {
    graph.dump(path)
}

pub fn graph_get_native_handle_exp(graph: &Graph) -> Result<ze::GraphHandle> {
    graph.native()
}

pub fn graph_instantiate_graph_exp(graph: &Graph) -> Result<Arc<ExecutableGraph>> {
    ExecutableGraph::new(graph)
}

pub fn graph_executable_graph_destroy_exp(executable: Arc<ExecutableGraph>) {
    executable.release();
}

pub fn graph_executable_graph_get_native_handle_exp(
    executable: &ExecutableGraph,
) -> ze::ExecutableGraphHandle {
    executable.native.handle
}

pub fn queue_begin_graph_capture_exp(queue: &Queue) -> Result {
    queue.begin_capture(&*Graph::for_capture(queue.context())?)
}

pub fn queue_begin_capture_into_graph_exp(queue: &Queue, graph: &Graph) -> Result {
    queue.begin_capture(graph)
}

pub fn queue_end_graph_capture_exp(queue: &Queue) -> Result<ur_exp_graph_handle_t> {
    Ok(queue.end_capture()?.hand_over())
}

/// SYCL asks this on ordinary submissions.
#[inline]
pub fn queue_is_graph_capture_enabled_exp(queue: &Queue) -> Result<bool> {
    queue.is_capturing_in_any_way()
}

pub fn queue_get_graph_exp(queue: &Queue, out: Out<ur_exp_graph_handle_t>) -> Result {
    let graph = queue.capture_graph();
    out.put(graph.as_deref().map_or(null_mut(), Graph::hand_over));
    let idle = || Error::new(Code::ERROR_INVALID_OPERATION, "the queue is not capturing");
    graph.map(drop).ok_or_else(idle)
}

pub fn enqueue_graph_exp(
    queue: &Queue,
    executable: &ExecutableGraph,
    deps: Dependencies,
) -> Result {
    executable.replay(queue, deps)
}
