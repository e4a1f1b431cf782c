//! The trace and the statistics: what they hold, and that they leave the program as it was.

use std::fs;
use std::ptr::{null, null_mut};

use serde_json::{Value, json};
use tempfile::TempDir;
use ur_l0_sys::ur::*;

use crate::common::rig::*;
use crate::common::*;

/// A child runs its test from the start, with folders of its own. So a test reads these last.
struct Run {
    folder: TempDir,
    stderr: String,
}

fn traced(vars: &[(&str, &str)], body: impl FnOnce()) -> Run {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("trace.json");
    let own = [("UR_L0_RS_TRACE", file.to_str().unwrap()), ("UR_L0_RS_STATS", "ON")];
    let stderr = isolated(&[&own, vars].concat(), body).stderr;
    Run { folder, stderr }
}

impl Run {
    fn events(&self, name: &str) -> Vec<Value> {
        let text = fs::read(self.folder.path().join("trace.json")).unwrap();
        let trace: Value = serde_json::from_slice(&text).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().iter();
        events.filter(|event| event["name"] == name).cloned().collect()
    }

    /// The numbers in the table's first row of that name.
    fn row(&self, name: &str) -> Vec<f64> {
        let row = self.stderr.lines().find_map(|line| line.strip_suffix(&format!("  {name}")));
        let row = row.unwrap_or_else(|| panic!("no {name} in:\n{}", self.stderr));
        row.split_whitespace().map(|number| number.parse().unwrap()).collect()
    }
}

fn add_without_event(queue: Queue, kernel: ur_kernel_handle_t, data: Shared<i32>) {
    let arguments = [Argument::Pointer(data.start()), Argument::Int(1)];
    let launch =
        Launch { kernel, arguments: &c_arguments(&arguments), global: 1, ..Launch::default() };
    assert_eq!(queue.try_launch(launch, null_mut()), ur_result_t::SUCCESS);
}

#[test]
fn each_call_and_each_command_is_there_once_on_every_kind_of_queue() {
    const LAUNCHES: usize = 300;
    let runs = SUBMIT_MODES.map(|vars| {
        traced(vars, || {
            let gpu = Gpu::start();
            let rig = Rig::new(&gpu);
            let (kernel, data, queue) = (rig.kernel(c"add"), rig.host(&[0]), rig.queue(IN_ORDER));
            (0..LAUNCHES).for_each(|_| add_without_event(queue, kernel, data));
            queue.finish();
            let other = rig.queue(OUT_OF_ORDER);
            other.run(kernel, 1, &[Argument::Pointer(data.start()), Argument::Int(1)]);
            assert_eq!(other.read::<i32>(data.start(), 1), [LAUNCHES as i32 + 1]);
        })
    });
    for run in runs {
        let (calls, kernels) = (run.events("urEnqueueKernelLaunchWithArgsExp"), run.events("add"));
        assert_eq!([calls.len(), kernels.len()], [LAUNCHES + 1; 2]);
        for (call, kernel) in calls.iter().zip(&kernels) {
            assert_eq!([&call["cat"], &kernel["cat"]], ["host", "device"]);
            assert!(kernel["dur"].as_f64() > Some(0.0) && kernel["tid"] != call["tid"], "{kernel}");
        }
        // Both are on the host's clock. A second allows for a thread that loses its core.
        let time = |event: &Value| event["ts"].as_f64().unwrap();
        let (last, context_released) = (&kernels[LAUNCHES], &run.events("urContextRelease")[0]);
        assert!(time(last) > time(&calls[LAUNCHES - 1]));
        assert!(time(last) < time(context_released) + 1e6);

        let copies = run.events("urEnqueueUSMMemcpy");
        assert_eq!((copies.len(), &copies[1]["args"]["bytes"]), (2, &4.into()));
        assert_eq!(run.row("add")[0], (LAUNCHES + 1) as f64);
        assert_eq!(run.row("urEnqueueKernelLaunchWithArgsExp")[0], (LAUNCHES + 1) as f64);
        assert!(!run.stderr.contains("without device times"), "{}", run.stderr);
    }
}

#[test]
fn a_kernel_has_its_launch_sizes_with_or_without_the_host_calls() {
    let runs = ["", " Off "].map(|value| {
        traced(&[("UR_L0_RS_TRACE_HOST_CALLS", value)], || {
            let gpu = Gpu::start();
            let rig = Rig::new(&gpu);
            let program = rig.built("kernel void _ZTSN2ns5scaleIfEE() {}");
            let (kernel, queue) =
                (rig.kernel_of(program, c"_ZTSN2ns5scaleIfEE"), rig.queue(IN_ORDER));
            let (global, local) = ([8, 6, 2], [4, 3, 1]);
            for (dimensions, local) in [(3, local.as_ptr()), (2, local.as_ptr()), (1, null())] {
                ok!(urEnqueueKernelLaunchWithArgsExp(
                    queue.0,
                    kernel,
                    dimensions,
                    null(),
                    global.as_ptr(),
                    local,
                    0,
                    null(),
                    null(),
                    0,
                    null(),
                    null_mut()
                ));
            }
            queue.finish();
        })
    });
    let expected = [
        json!({ "global_size": [8, 6, 2], "local_size": [4, 3, 1] }),
        json!({ "global_size": [8, 6], "local_size": [4, 3] }),
        json!({ "global_size": [8] }),
    ];
    for (run, calls) in runs.iter().zip([3, 0]) {
        let kernels = run.events("_ZTSN2ns5scaleIfEE");
        assert_eq!(Vec::from_iter(kernels.iter().map(|it| it["args"].clone())), expected);
        assert_eq!(run.events("urEnqueueKernelLaunchWithArgsExp").len(), calls);
        assert_eq!(run.row("urEnqueueKernelLaunchWithArgsExp")[0], 3.0);
        assert_eq!(run.row("ns::scale<float>")[0], 3.0);
    }
}

#[test]
fn a_command_in_an_open_batch_is_not_taken_for_ended() {
    const LAUNCHES: usize = 600;
    let run = traced(&[("UR_L0_BATCH_SIZE", "1000")], || {
        let gpu = Gpu::start();
        let rig = Rig::new(&gpu);
        let (kernel, data) = (rig.kernel(c"add"), rig.host(&[0]));
        let queue = rig.queue(UR_QUEUE_FLAG_SUBMISSION_BATCHED);
        (0..LAUNCHES).for_each(|_| add_without_event(queue, kernel, data));
        queue.finish();
    });
    let kernels = run.events("add");
    let timed = kernels.iter().filter(|kernel| kernel["dur"].as_f64() > Some(0.0));
    assert_eq!(timed.count(), LAUNCHES);
}

#[test]
fn a_wait_asks_the_driver_about_no_more_queues_when_more_are_busy() {
    traced(&[], || {
        let gpu = Gpu::start();
        let rig = Rig::new(&gpu);
        let (kernel, data, idle) = (rig.kernel(c"add"), rig.host(&[0]), rig.queue(IN_ORDER));
        let (arguments, gate) = ([Argument::Pointer(data.start()), Argument::Int(1)], rig.gate());
        idle.finish();
        let mut busy = Vec::new();
        let [beside_few, beside_many] = [10, 90].map(|more| {
            for _ in 0..more {
                let queue = *busy.push_mut(rig.queue(IN_ORDER));
                rig.keep(queue.launch(kernel, 1, &arguments, &[gate.event]));
            }
            soft_gpu::calls_during(|| idle.finish())
        });
        gate.open();
        busy.into_iter().for_each(Queue::finish);
        assert_eq!(beside_few, beside_many);
    });
}

#[test]
fn a_released_queue_leaves_its_number_to_the_next() {
    let run = traced(&[], || {
        let gpu = Gpu::start();
        let rig = Rig::new(&gpu);
        let (kernel, data) = (rig.kernel(c"add"), rig.host(&[0]));
        for _ in 0..20 {
            let queue = Queue(get!(urQueueCreate(rig.context, gpu.device, null())));
            add_without_event(queue, kernel, data);
            queue.finish();
            ok!(urQueueRelease(queue.0));
            // Takes the address that the next queue might otherwise get.
            rig.queue(IN_ORDER);
        }
    });
    let tracks = run.events("thread_name");
    let names = tracks.iter().filter_map(|track| track["args"]["name"].as_str());
    let queues: Vec<_> = names.filter(|name| name.starts_with("Queue")).collect();
    assert!(queues.iter().all(|name| name.starts_with("Queue 0 ")), "{queues:?}");
    assert_eq!(run.events("add").len(), 20);
}

#[test]
fn a_kernels_name_stays_text() {
    let run = traced(&[], || {
        // The software GPU's compiler takes no such name.
        libraries::load_ze_loader_with(
            r#"struct description { int type; void *next; int flags; const char *name; };
               int zeKernelCreate(void *module, struct description *asked, void *kernel) {
                   struct description renamed = *asked;
                   renamed.name = "add";
                   return REAL(zeKernelCreate)(module, &renamed, kernel);
               }"#,
        );
        let gpu = Gpu::start();
        let rig = Rig::new(&gpu);
        let (kernel, data) = (rig.kernel(c"a\"},{\\\n\x01\xff z"), rig.host(&[0]));
        add_without_event(rig.queue(IN_ORDER), kernel, data);
    });
    assert_eq!(run.events("a\"},{\\\n\u{1}\u{fffd} z").len(), 1);
    assert_eq!(run.row("a\"},{\\\\n\\u{1}\u{fffd} z")[0], 1.0);
}

#[test]
fn memory_has_its_peak_and_what_is_held_at_exit() {
    const MIB: usize = 1 << 20;
    let run = traced(&[("SOFT_GPU_LEAKS", "off")], || {
        let gpu = Gpu::start();
        let context = get!(urContextCreate(1, &gpu.device, null()));
        let allocate = |size| get!(urUSMDeviceAlloc(context, gpu.device, null(), null_mut(), size));
        let [first, _kept] = [16 * MIB, 8 * MIB].map(allocate);
        ok!(urUSMFree(context, first));
    });
    assert_eq!(run.row("device"), [2.0, 24.0 * 1024.0, 8.0 * 1024.0]);
    let counts: Vec<_> =
        run.events("device memory").iter().map(|e| e["args"]["bytes"].clone()).collect();
    assert_eq!(counts, [16 * MIB, 24 * MIB, 8 * MIB]);
}

#[test]
fn a_failed_call_has_its_result_and_no_command() {
    let run = traced(&[], || {
        let gpu = Gpu::start();
        let rig = Rig::new(&gpu);
        let queue = rig.queue(IN_ORDER).0;
        fails!(
            ERROR_INVALID_NULL_POINTER,
            urEnqueueUSMMemcpy(queue, true, null_mut(), null(), 4, 0, null(), null_mut())
        );
    });
    let [call] = &run.events("urEnqueueUSMMemcpy")[..] else { panic!("{}", run.stderr) };
    assert_eq!(call["args"]["result"], ur_result_t::ERROR_INVALID_NULL_POINTER.0);
}

#[test]
fn the_exit_waits_for_no_command_and_counts_those_that_it_leaves() {
    let run = traced(&[("SOFT_GPU_LEAKS", "off")], || {
        let gpu = Gpu::start();
        let rig = Rig::new(&gpu);
        let (gate, kernel, data) = (rig.gate(), rig.kernel(c"add"), rig.host(&[0]));
        let arguments = [Argument::Pointer(data.start()), Argument::Int(1)];
        rig.queue(IN_ORDER).launch(kernel, 1, &arguments, &[gate.event]);
        std::mem::forget(rig);
    });
    assert!(run.events("add").is_empty());
    assert!(run.stderr.contains("commands left without device times: 1\n"), "{}", run.stderr);
}

#[test]
fn a_forked_child_repeats_nothing() {
    let run = traced(&[], || {
        let gpu = Gpu::start();
        drop(Rig::new(&gpu));
        // SAFETY: the child only exits, and the parent waits for it.
        unsafe {
            match libc::fork() {
                0 => libc::exit(0),
                child => assert_eq!(libc::waitpid(child, null_mut(), 0), child),
            }
        }
    });
    assert_eq!(run.events("urContextCreate").len(), 1);
    assert_eq!(run.stderr.matches("statistics of process").count(), 1);
}

#[test]
fn a_file_that_is_no_trace_is_kept_and_the_program_goes_on() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("notes.json");
    fs::write(&file, "{\"notes\":[\n]}\n").unwrap();
    let output = with_rig(&[("UR_L0_RS_TRACE", file.to_str().unwrap())], |rig| {
        rig.queue(IN_ORDER).finish();
    });
    assert_eq!(output.stderr.matches("other than a trace").count(), 1, "{output:?}");
    assert_eq!(fs::read_to_string(file).unwrap(), "{\"notes\":[\n]}\n");
}
