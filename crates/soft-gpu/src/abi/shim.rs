//! Wraps a function of `api` as the C function that the bindings declare.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{mem, ptr};

use ur_l0_sys::ze::{ze_context_handle_t, ze_result_t};

use super::argument::FromC;
use crate::error::{Error, Result, error};
use crate::function::{Fault, Function};
use crate::report::breach;
use crate::{engine, os};

/// Names a [`Function`] by a type, since an `extern "C"` function can capture no value.
pub trait Marker {
    fn function() -> &'static Function;
}

/// A C function pointer type that can wrap the Rust function `Body`, which takes `Parameters`.
pub trait Shim<Body, Parameters> {
    fn wrapping<M: Marker>(body: Body) -> Self;
}

/// What a C function returns.
pub trait Reply {
    type Value;
    fn from_result(result: Result<Self::Value, ze_result_t>) -> Self;
}

impl Reply for ze_result_t {
    type Value = ();
    fn from_result(result: Result<(), ze_result_t>) -> Self {
        result.err().unwrap_or(Self::SUCCESS)
    }
}

impl Reply for ze_context_handle_t {
    type Value = Self;
    fn from_result(result: Result<Self, ze_result_t>) -> Self {
        result.unwrap_or(ptr::null_mut())
    }
}

/// Runs a call behind the panic barrier. Keeps an error's text for
/// `zeDriverGetLastErrorDescription`.
fn call<T>(
    function: &'static Function,
    body: impl FnOnce() -> Result<T>,
) -> Result<T, ze_result_t> {
    if os::exit_has_ended_threads() {
        breach!("the driver is called after the exit has ended its threads");
        return Err(ze_result_t::ERROR_UNINITIALIZED);
    }
    if os::is_forked_child() {
        return Err(ze_result_t::ERROR_UNINITIALIZED);
    }
    function.enter(|| {
        catch_unwind(AssertUnwindSafe(|| run_or_inject_fault(function, body)))
            .unwrap_or_else(|_| Err(error!(ERROR_UNKNOWN, "the driver panicked")))
            .inspect_err(|error| error.remember(function.name))
            .map_err(|error| error.code)
    })
}

/// Counts a call, and runs `body` unless a fault was injected for the call.
fn run_or_inject_fault<T>(function: &Function, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let code = match function.count_call() {
        None => return body(),
        Some(Fault::Error(code)) => code,
        Some(Fault::Loss) => {
            engine::lose();
            // A lost device doesn't keep a program from cleaning up.
            let clean_up = ["Destroy", "Free", "Unmap", "EndGraphCapture"];
            if clean_up.iter().any(|verb| function.name.contains(verb)) {
                let _ = body();
            }
            ze_result_t::ERROR_DEVICE_LOST
        }
    };
    Err(Error { code, message: "an injected error".into() })
}

/// Implements [`Shim`] for functions of each number of parameters, from one to the number given.
macro_rules! shims {
    () => {};
    (@one $(($raw:ident $C:ident $P:ident))+) => {
        impl<Body, R, $($C, $P),+> Shim<Body, ($($P,)+)> for unsafe extern "C" fn($($C),+) -> R
        where
            Body: Fn($($P),+) -> Result<R::Value> + Copy,
            R: Reply,
            $($P: FromC<$C>),+
        {
            fn wrapping<M: Marker>(_: Body) -> Self {
                const { assert!(size_of::<Body>() == 0) };

                unsafe extern "C" fn shim<M, Body, R, $($C, $P),+>($($raw: $C),+) -> R
                where
                    M: Marker,
                    Body: Fn($($P),+) -> Result<R::Value>,
                    R: Reply,
                    $($P: FromC<$C>),+
                {
                    // SAFETY: `Body` is `Copy` and zero-sized, and `wrapping` got a value of it.
                    let body: Body = unsafe { mem::zeroed() };
                    // SAFETY: these are the arguments of a call in progress.
                    R::from_result(call(M::function(), || unsafe { body($($P::from_c($raw)?),+) }))
                }
                shim::<M, Body, R, $($C, $P),+>
            }
        }
    };
    ($first:tt $($rest:tt)*) => {
        shims!(@one $first $($rest)*);
        shims!($($rest)*);
    };
}

shims! {
    (a CA PA) (b CB PB) (c CC PC) (d CD PD) (e CE PE) (f CF PF)
    (g CG PG) (h CH PH) (i CI PI) (j CJ PJ) (k CK PK) (l CL PL)
}
