//! Carries `tracing` events to the log's file or stream, and to the program's logger callback.
//!
//! TRACE is for driver calls, which happen under locks, so it never reaches the callback.

use std::ffi::{CString, c_char, c_void};
use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};
use ur_l0_sys::ur::ur_logger_level_t as UrLevel;

use crate::base::lock_order::{LOG, Mutex};
use crate::base::settings::{LogOutput, settings, tell_user};

#[derive(Clone, Copy)]
pub struct Callback {
    pub function: unsafe extern "C" fn(UrLevel, *const c_char, *mut c_void),
    pub user_data: usize,
}

struct Sinks {
    stream: Option<Box<dyn Write + Send>>,
    stream_level: LevelFilter,
    callback: Option<Callback>,
    callback_level: LevelFilter,
}

static SINKS: Mutex<Sinks, LOG> = Mutex::new(Sinks {
    stream: None,
    stream_level: LevelFilter::OFF,
    callback: None,
    callback_level: LevelFilter::OFF,
});

/// To be called once, when the adapter is created.
pub fn start() {
    let log = settings().log.as_ref();
    let mut sinks = SINKS.lock();
    sinks.stream = Some(open(log.map_or(&LogOutput::Stderr, |log| &log.output)));
    sinks.stream_level = match settings().trace_driver_calls {
        true => LevelFilter::TRACE,
        false => log.map_or(LevelFilter::OFF, |log| filter(log.level)),
    };
    drop(sinks);
    // This library has its own copy of `tracing`, so nobody else can have set a subscriber.
    let _ = tracing::subscriber::set_global_default(Logger);
}

pub fn set_callback(callback: Callback) {
    SINKS.lock().callback = Some(callback);
}

pub fn set_callback_level(level: UrLevel) {
    SINKS.lock().callback_level = filter(level);
    tracing_core::callsite::rebuild_interest_cache();
}

fn open(output: &LogOutput) -> Box<dyn Write + Send> {
    match output {
        LogOutput::Stderr => Box::new(io::stderr()),
        LogOutput::Stdout => Box::new(io::stdout()),
        LogOutput::File(path) => match File::options().create(true).append(true).open(path) {
            Ok(file) => Box::new(file),
            Err(error) => {
                tell_user(&format!("UR_LOG_LEVEL_ZERO: logging to stderr, as {path:?}: {error}"));
                Box::new(io::stderr())
            }
        },
    }
}

fn filter(level: UrLevel) -> LevelFilter {
    match level {
        UrLevel::DEBUG => LevelFilter::DEBUG,
        UrLevel::INFO => LevelFilter::INFO,
        UrLevel::WARN => LevelFilter::WARN,
        UrLevel::ERROR => LevelFilter::ERROR,
        _ => LevelFilter::OFF,
    }
}

struct Logger;

impl Subscriber for Logger {
    fn max_level_hint(&self) -> Option<LevelFilter> {
        let sinks = SINKS.lock();
        Some(sinks.stream_level.max(sinks.callback_level))
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
    }

    fn event(&self, event: &Event<'_>) {
        let level = *event.metadata().level();
        let (ur_level, label) = match level {
            Level::ERROR => (UrLevel::ERROR, "ERROR"),
            Level::WARN => (UrLevel::WARN, "WARNING"),
            Level::INFO => (UrLevel::INFO, "INFO"),
            _ => (UrLevel::DEBUG, "DEBUG"),
        };
        let mut line = format!("<LEVEL_ZERO>[{label}]: ");
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| {
            let _ = write!(line, "{value:?}");
        });
        line.push('\n');

        let mut sinks = SINKS.lock();
        let callback = sinks.callback.filter(|_| level <= sinks.callback_level);
        if level <= sinks.stream_level
            && let Some(stream) = &mut sinks.stream
        {
            // A log that can't be written must not fail the call that it describes.
            let _ = stream.write_all(line.as_bytes());
        }
        drop(sinks);
        if let (Some(Callback { function, user_data }), Ok(line)) = (callback, CString::new(line)) {
            // SAFETY: the program registered this function to be called with a C string.
            unsafe { function(ur_level, line.as_ptr(), user_data as *mut c_void) };
        }
    }

    // `enabled` refuses every span, so these are never called.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
