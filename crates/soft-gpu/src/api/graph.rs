//! Record and replay, in the standard form and in Intel's experimental one.

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::Arc;

use ur_l0_sys::ze::*;

use super::answer;
use super::append::{Signal, events};
use crate::abi::argument::{Address, Handles, null_pointer};
use crate::error::{Error, Result, error};
use crate::handle::Object;
use crate::object::context::Context;
use crate::object::event::Event;
use crate::object::graph::{Executable, Graph};
use crate::object::list::List;
use crate::object::{self, capture};

/// Newer than the headers.
#[allow(non_camel_case_types)]
pub type zeGraphGetIdExt = unsafe extern "C" fn(ze_graph_handle_t, *mut u64) -> ze_result_t;

/// A query answers with a result code, and never with success.
fn verdict(is_true: bool) -> Result {
    let code = if is_true { ze_result_t::QUERY_TRUE } else { ze_result_t::QUERY_FALSE };
    Err(Error { code, message: "the answer to a query".into() })
}

pub fn create(_: Arc<Context>, _: Address, out: &mut ze_graph_handle_t) -> Result {
    answer(out, Graph::new().publish())
}

pub fn destroy(graph: Arc<Graph>) -> Result {
    graph.destroy()
}

pub fn begin(list: Arc<List>, _: Address) -> Result {
    capture::check_can_begin(&list)?;
    capture::begin(list, Graph::from_handle(Graph::new().publish())?)
}

pub fn begin_into(list: Arc<List>, graph: Arc<Graph>, _: Address) -> Result {
    capture::begin(list, graph)
}

pub fn end(list: Arc<List>, _: Address, out: Option<&mut ze_graph_handle_t>) -> Result {
    let (graph, is_joined) = capture::end(&list)?;
    if let Some(out) = out {
        *out = graph.handle();
    }
    is_joined.then_some(()).ok_or_else(|| error!(ERROR_GRAPH_UNJOINED_FORKS, "a fork isn't joined"))
}

pub fn is_capturing(list: Arc<List>) -> Result {
    verdict(capture::graph_of(&list).is_some())
}

pub fn of_list(list: Arc<List>, out: &mut ze_graph_handle_t) -> Result {
    *out = null_mut();
    let idle = || error!(ERROR_COMMAND_LIST_NOT_CAPTURING, "{} is not capturing", list.label());
    answer(out, capture::graph_of(&list).ok_or_else(idle)?.handle())
}

pub fn is_empty(graph: Arc<Graph>) -> Result {
    verdict(graph.is_empty()?)
}

pub fn id(graph: Arc<Graph>, out: &mut u64) -> Result {
    answer(out, graph.id().number())
}

pub fn dump(graph: Arc<Graph>, path: &CStr, _: Address) -> Result {
    std::fs::write(crate::os::path_of(path), graph.to_dot())
        .map_err(|cause| error!(ERROR_UNKNOWN, "can't write {path:?}: {cause}"))
}

pub fn on_destruction(
    graph: Arc<Graph>,
    callback: zex_mem_graph_free_callback_fn_t,
    argument: Address,
    _: Address,
) -> Result {
    graph.on_destruction((callback.ok_or_else(null_pointer)?, argument.0));
    Ok(())
}

pub fn instantiate(
    graph: Arc<Graph>,
    _: Address,
    out: &mut ze_executable_graph_handle_t,
) -> Result {
    answer(out, graph.instantiate()?.publish())
}

pub fn source(executable: Arc<Executable>, out: &mut ze_graph_handle_t) -> Result {
    answer(out, executable.source.handle())
}

pub fn destroy_executable(executable: Arc<Executable>) -> Result {
    object::destroy(&*executable)
}

pub fn append(
    list: Arc<List>,
    executable: Arc<Executable>,
    _: Address,
    signal: Signal,
    wait_count: u32,
    waits: Handles<Event>,
) -> Result {
    list.append_sequence(events(signal, wait_count, waits)?, |stream| executable.replay(stream))
}

/// The functions whose arguments come in another order, or whose answers have other codes.
pub mod experimental {
    use super::*;

    fn recode(mut error: Error) -> Error {
        error.code = match error.code {
            ze_result_t::QUERY_TRUE => ze_result_t(0x7fff_0000),
            ze_result_t::QUERY_FALSE => ze_result_t(0x7fff_0001),
            ze_result_t::ERROR_INVALID_GRAPH => ze_result_t(0x7fff_0002),
            other => other,
        };
        error
    }

    pub fn create(context: Arc<Context>, out: &mut ze_graph_handle_t, next: Address) -> Result {
        super::create(context, next, out)
    }

    pub fn end(list: Arc<List>, out: Option<&mut ze_graph_handle_t>, next: Address) -> Result {
        super::end(list, next, out)
    }

    pub fn instantiate(
        graph: Arc<Graph>,
        out: &mut ze_executable_graph_handle_t,
        next: Address,
    ) -> Result {
        super::instantiate(graph, next, out)
    }

    pub fn is_capturing(list: Arc<List>) -> Result {
        super::is_capturing(list).map_err(recode)
    }

    pub fn is_empty(graph: Arc<Graph>) -> Result {
        super::is_empty(graph).map_err(recode)
    }
}
