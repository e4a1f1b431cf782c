//! External semaphores, through the standard extension and through Intel's experimental one.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use testkit::{message_from_first_process, open_descriptors, second_process};
use ur_l0_sys::ur::{ur_exp_external_semaphore_type_t as Type, *};

use crate::common::external::*;
use crate::common::rig::Argument::{Int, Pointer};
use crate::common::rig::*;
use crate::common::{Gpu, isolated, libraries, on_gpu, soft_gpu, tree};
use crate::start_up::with_two_drivers;

const ONLY_STANDARD: (&str, &str) =
    ("SOFT_GPU_EXTENSIONS", "-ZE_intel_experimental_external_semaphore");
const ONLY_INTELS: (&str, &str) = ("SOFT_GPU_EXTENSIONS", "-ZE_extension_external_semaphores");
const STANDARD_FUNCTIONS: [&str; 4] = [
    "zeDeviceImportExternalSemaphoreExt",
    "zeDeviceReleaseExternalSemaphoreExt",
    "zeCommandListAppendWaitExternalSemaphoreExt",
    "zeCommandListAppendSignalExternalSemaphoreExt",
];
const INTELS_FUNCTIONS: [&str; 4] = [
    "zeIntelDeviceImportExternalSemaphoreExp",
    "zeIntelDeviceReleaseExternalSemaphoreExp",
    "zeIntelCommandListAppendWaitExternalSemaphoresExp",
    "zeIntelCommandListAppendSignalExternalSemaphoresExp",
];

/// Both ends of a semaphore: the other API's file, and the adapter's handle.
pub struct Semaphore<'a> {
    pub file: File,
    handle: ur_exp_external_semaphore_handle_t,
    is_timeline: bool,
    rig: &'a Rig<'a>,
}

pub fn try_import(
    rig: &Rig,
    descriptor: RawFd,
    kind: Type,
) -> Result<ur_exp_external_semaphore_handle_t, ur_result_t> {
    let (link, stype) = (link(descriptor), ur_structure_type_t::EXP_EXTERNAL_SEMAPHORE_DESC);
    let mut description =
        ur_exp_external_semaphore_desc_t { stype, pNext: (&raw const link).cast() };
    let (context, device, mut handle) = (rig.context, rig.gpu.device, null_mut());
    match ur!(urBindlessImagesImportExternalSemaphoreExp(
        context,
        device,
        kind,
        &mut description,
        &mut handle
    )) {
        ur_result_t::SUCCESS => Ok(handle),
        code => Err(code),
    }
}

impl<'a> Semaphore<'a> {
    pub fn new(rig: &'a Rig, kind: Type) -> Self {
        Self::import(rig, memory_file(&[0; 8]), kind)
    }

    fn import(rig: &'a Rig, file: File, kind: Type) -> Self {
        let handle = try_import(rig, file.as_raw_fd(), kind).unwrap();
        Self { file, handle, is_timeline: kind == Type::TIMELINE_FD, rig }
    }

    /// Like `signal`, returns an event for the caller to release.
    pub fn wait(&self, queue: Queue, value: u64, after: &[ur_event_handle_t]) -> ur_event_handle_t {
        let (count, after) = (after.len() as u32, wait_list(after));
        get!(urBindlessImagesWaitExternalSemaphoreExp(
            queue.0,
            self.handle,
            self.is_timeline,
            value,
            count,
            after
        ))
    }

    pub fn signal(
        &self,
        queue: Queue,
        value: u64,
        after: &[ur_event_handle_t],
    ) -> ur_event_handle_t {
        let (count, after) = (after.len() as u32, wait_list(after));
        get!(urBindlessImagesSignalExternalSemaphoreExp(
            queue.0,
            self.handle,
            self.is_timeline,
            value,
            count,
            after
        ))
    }
}

impl Drop for Semaphore<'_> {
    fn drop(&mut self) {
        ok!(urBindlessImagesReleaseExternalSemaphoreExp(
            self.rig.context,
            self.rig.gpu.device,
            self.handle
        ));
    }
}

fn value(file: &File) -> u64 {
    u64::from_ne_bytes(contents(file).try_into().unwrap())
}

pub fn set(file: &File, value: u64) {
    file.write_all_at(&value.to_ne_bytes(), 0).unwrap();
}

pub fn await_value(file: &File, wanted: u64) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while value(file) != wanted {
        assert!(Instant::now() < deadline, "the signal never came");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// ThreadSanitizer's suppressions name this.
fn read_as_the_other_api(data: &Shared<u8>) -> u8 {
    data.read()[0]
}

/// A fill between a wait and a signal, whose semaphores are released while all three are pending.
fn work_waits_and_then_signals(rig: &Rig, queue: Queue, kind: Type) {
    let (gate, done, data) =
        (Semaphore::new(rig, kind), Semaphore::new(rig, kind), rig.host(&[0u8]));
    let (opening, end) = if gate.is_timeline { (1 << 40, 7) } else { (1, 1) };
    let opened = rig.keep(gate.wait(queue, opening, &[]));
    let filled = rig.keep(get!(urEnqueueUSMFill(
        queue.0,
        data.start(),
        1,
        [9u8].as_ptr().cast(),
        1,
        1,
        &opened
    )));
    let signalled = rig.keep(done.signal(queue, end, &[filled]));
    let [gate, done] = [gate, done].map(|semaphore| semaphore.file.try_clone().unwrap());

    set(&gate, opening - 1);
    let_work_run();
    assert_eq!((is_complete(opened), read_as_the_other_api(&data), value(&done)), (false, 0, 0));
    set(&gate, opening);
    // The other API sees the signal though the program never flushes.
    await_value(&done, end);
    assert_eq!(read_as_the_other_api(&data), 9);
    ok!(urEventWait(1, &signalled));
    let command = |event| info!(urEventGetInfo(event, ur_event_info_t::COMMAND_TYPE)).value();
    let expected =
        [ur_command_t::EXTERNAL_SEMAPHORE_WAIT_EXP, ur_command_t::EXTERNAL_SEMAPHORE_SIGNAL_EXP];
    assert_eq!([opened, signalled].map::<_, ur_command_t>(command), expected);
    queue.finish();
    assert_eq!(value(&gate), if kind == Type::TIMELINE_FD { opening } else { 0 });
}

#[test]
fn both_kinds_order_work_on_every_queue_through_both_extensions() {
    for (extension, functions) in
        [(ONLY_STANDARD, STANDARD_FUNCTIONS), (ONLY_INTELS, INTELS_FUNCTIONS)]
    {
        for mode in SUBMIT_MODES {
            with_rig(&[mode, &[extension]].concat(), |rig| {
                for queue in [IN_ORDER, OUT_OF_ORDER].map(|flags| rig.queue(flags)) {
                    work_waits_and_then_signals(rig, queue, Type::OPAQUE_FD);
                    work_waits_and_then_signals(rig, queue, Type::TIMELINE_FD);
                }
                // Each wait imports once more. The four that were signalled are still kept.
                assert_eq!(functions.map(soft_gpu::calls), [12, 8, 4, 4]);
            });
        }
    }
}

/// Each turn checks that the other process has just had its own, and leaves a mark if not.
const TAKE_TURN: &str = "
    kernel void take_turn(global int *data, int turn) {
        size_t i = get_global_id(0);
        data[i] = data[i] == turn * (int)(i + 1) ? (turn + 1) * (int)(i + 1) : -1;
    }";

/// Player 0 has the even turns. `files` are the buffer, and each player's semaphore.
fn play(
    rig: &Rig,
    player: usize,
    [buffer, first, second]: [&File; 3],
    kind: Type,
    flags: u32,
    rounds: u64,
) {
    let (context, device, queue) = (rig.context, rig.gpu.device, rig.queue(flags));
    let kernel = rig.kernel_of(rig.built(TAKE_TURN), c"take_turn");
    queue.run(kernel, 16, &[Pointer(rig.host(&[0; 16]).start()), Int(0)]);
    let descriptors = open_descriptors();

    let memory = import_memory(rig, buffer);
    let data = get!(urBindlessImagesMapExternalLinearMemoryExp(context, device, 0, 64, memory));
    let semaphores =
        [first, second].map(|file| Semaphore::import(rig, file.try_clone().unwrap(), kind));
    let mut previous = None;
    for round in 0..rounds {
        let turn = 2 * round + player as u64;
        let mine = semaphores[player].wait(queue, turn + 1, previous.as_slice());
        let taken = queue.launch(kernel, 16, &[Pointer(data), Int(turn as i32)], &[mine]);
        let passed = semaphores[1 - player].signal(queue, turn + 2, &[taken]);
        for event in [mine, taken].into_iter().chain(previous.replace(passed)) {
            ok!(urEventRelease(event));
        }
        if round % 100 == 99 {
            queue.finish();
        }
    }
    ok!(urEventRelease(previous.unwrap()));
    drop(semaphores);
    ok!(urBindlessImagesFreeMappedLinearMemoryExp(context, device, data));
    ok!(urBindlessImagesReleaseExternalMemoryExp(context, device, memory));
    queue.finish();
    // The one that this player signalled is still kept.
    assert_eq!((open_descriptors(), soft_gpu::live("semaphore")), (descriptors, 1));
}

/// Intel's driver may still be delivering their signals.
#[test]
fn the_latest_signalled_semaphores_outlast_their_release() {
    with_rig(&[], |rig| {
        let queue = rig.queue(IN_ORDER);
        for round in 1..=20 {
            let semaphore = Semaphore::new(rig, Type::OPAQUE_FD);
            ok!(urEventRelease(semaphore.signal(queue, 0, &[])));
            queue.finish();
            drop((semaphore, Semaphore::new(rig, Type::OPAQUE_FD)));
            assert_eq!(soft_gpu::live("semaphore"), round.min(16));
        }
    });
}

#[track_caller]
fn hand_back_and_forth(vars: &[(&str, &str)], kind: Type, flags: u32, rounds: u64) {
    with_rig(vars, |rig| {
        if let Some(numbers) = message_from_first_process() {
            // SAFETY: the process inherited these descriptors, and nothing else owns them.
            let files = [0, 1, 2].map(|index| unsafe { File::from_raw_fd(numbers[index].into()) });
            return play(rig, 1, files.each_ref(), kind, flags, rounds);
        }
        let files = [&[0; 64][..], &1u64.to_ne_bytes(), &[0; 8]].map(memory_file);
        let other =
            second_process(&files.each_ref().map(|file| file.as_raw_fd().try_into().unwrap()));
        play(rig, 0, files.each_ref(), kind, flags, rounds);
        other.join();
        let expected = (1..=16).flat_map(|place| (2 * rounds as i32 * place).to_ne_bytes());
        assert_eq!(contents(&files[0]), expected.collect::<Vec<_>>());
    });
}

#[test]
fn two_processes_hand_a_buffer_back_and_forth_10_000_times() {
    hand_back_and_forth(SUBMIT_MODES[0], Type::TIMELINE_FD, OUT_OF_ORDER, 10_000);
}

#[test]
fn two_processes_take_turns_with_binary_semaphores_and_with_batches() {
    hand_back_and_forth(
        &[SUBMIT_MODES[0], &[ONLY_INTELS]].concat(),
        Type::OPAQUE_FD,
        IN_ORDER,
        500,
    );
    hand_back_and_forth(SUBMIT_MODES[1], Type::OPAQUE_FD, IN_ORDER, 500);
    hand_back_and_forth(SUBMIT_MODES[2], Type::TIMELINE_FD, OUT_OF_ORDER, 500);
}

fn assert_off(gpu: &Gpu) {
    assert!(
        !tree::ask(gpu.device, ur_device_info_t::EXTERNAL_SEMAPHORE_IMPORT_SUPPORT_EXP).is_true()
    );
    let outcome = try_import(&Rig::new(gpu), memory_file(&[0; 8]).as_raw_fd(), Type::OPAQUE_FD);
    assert_eq!(outcome, Err(ur_result_t::ERROR_UNSUPPORTED_FEATURE));
}

#[test]
fn with_any_one_function_missing_the_feature_is_off() {
    for missing in STANDARD_FUNCTIONS {
        on_gpu(&[ONLY_STANDARD, ("SOFT_GPU_MISSING", missing)], assert_off);
        isolated(&[ONLY_STANDARD], || {
            libraries::load_ze_loader_without(missing);
            assert_off(&Gpu::start());
        });
    }
    for missing in INTELS_FUNCTIONS {
        on_gpu(&[ONLY_INTELS, ("SOFT_GPU_MISSING", missing)], assert_off);
    }
    on_gpu(&[ONLY_STANDARD, ("SOFT_GPU_API_VERSION", "1.11")], assert_off);
}

#[test]
fn intels_extension_stands_in_only_for_a_broken_standard_one() {
    for (missing, imports) in [("", [1, 0]), (STANDARD_FUNCTIONS[3], [0, 1])] {
        with_rig(&[("SOFT_GPU_MISSING", missing)], |rig| {
            drop(Semaphore::new(rig, Type::OPAQUE_FD));
            assert_eq!([STANDARD_FUNCTIONS[0], INTELS_FUNCTIONS[0]].map(soft_gpu::calls), imports);
        });
    }
}

/// Without DDI handles the loader wraps every handle, and a driver refuses any but its own.
#[test]
fn with_two_drivers_each_function_gets_the_handles_that_it_expects() {
    for (name, only) in [ONLY_STANDARD, ONLY_INTELS] {
        for extensions in [only.to_owned(), format!("{only},-ZE_extension_driver_ddi_handles")] {
            with_two_drivers("semaphores", &[(name, &extensions)], || {
                let first = Gpu::start();
                let platforms = list!(urPlatformGet(first.adapter));
                assert_eq!(platforms.len(), 2);
                for platform in platforms {
                    let devices = list!(urDeviceGet(platform, ur_device_type_t::ALL));
                    let gpu = Gpu { platform, device: devices[0], devices, ..first };
                    let rig = Rig::new(&gpu);
                    for flags in [OUT_OF_ORDER, UR_QUEUE_FLAG_SUBMISSION_BATCHED] {
                        work_waits_and_then_signals(&rig, rig.queue(flags), Type::TIMELINE_FD);
                    }
                }
            });
        }
    }
}

#[test]
fn intels_adapter_gets_the_same_from_the_software_gpu() {
    let intels = testkit::oneapi_prefix().join("lib/libur_adapter_level_zero_v2.so.0");
    with_rig(
        &[("UR_ADAPTERS_FORCE_LOAD", intels.to_str().unwrap()), ("SOFT_GPU_SEED", "1")],
        |rig| {
            let (queue, semaphore) = (rig.queue(IN_ORDER), Semaphore::new(rig, Type::TIMELINE_FD));
            let opened = rig.keep(semaphore.wait(queue, 1, &[]));
            rig.keep(semaphore.signal(queue, 2, &[]));
            let_work_run();
            assert!(!is_complete(opened));
            set(&semaphore.file, 1);
            queue.finish();
            assert_eq!(value(&semaphore.file), 2);
        },
    );
}

#[test]
fn a_graph_captures_them_even_on_a_batched_queue() {
    with_rig(&[("SOFT_GPU_SEED", "1")], |rig| {
        for flags in [IN_ORDER, UR_QUEUE_FLAG_SUBMISSION_BATCHED] {
            let (semaphore, queue) = (Semaphore::new(rig, Type::TIMELINE_FD), rig.queue(flags));
            ok!(urQueueBeginGraphCaptureExp(queue.0));
            rig.keep(semaphore.wait(queue, 1, &[]));
            rig.keep(semaphore.signal(queue, 2, &[]));
            let graph = get!(urQueueEndGraphCaptureExp(queue.0));
            let executable = get!(urGraphInstantiateGraphExp(graph));
            set(&semaphore.file, 1);
            queue.finish();
            assert_eq!(value(&semaphore.file), 1);

            ok!(urEnqueueGraphExp(queue.0, executable, 0, null(), null_mut()));
            queue.finish();
            assert_eq!(value(&semaphore.file), 2);
            ok!(urGraphExecutableGraphDestroyExp(executable));
            ok!(urGraphDestroyExp(graph));
        }
    });
}

#[test]
fn bad_input_is_refused() {
    use ur_result_t as Code;
    with_rig(&[], |rig| {
        let (good, too_long) = (memory_file(&[0; 8]), memory_file(&[0; 9]));
        for (descriptor, kind, code) in [
            (-1, Type::OPAQUE_FD, Code::ERROR_INVALID_VALUE),
            (too_long.as_raw_fd(), Type::OPAQUE_FD, Code::ERROR_UNSUPPORTED_FEATURE),
            (good.as_raw_fd(), Type::WIN32_NT, Code::ERROR_UNSUPPORTED_FEATURE),
            (good.as_raw_fd(), Type(6), Code::ERROR_INVALID_ENUMERATION),
        ] {
            assert_eq!(try_import(rig, descriptor, kind), Err(code));
        }
        let (semaphore, queue) = (Semaphore::new(rig, Type::TIMELINE_FD), rig.queue(IN_ORDER));
        fails!(
            ERROR_INVALID_VALUE,
            urBindlessImagesWaitExternalSemaphoreExp(
                queue.0,
                semaphore.handle,
                false,
                0,
                0,
                null(),
                null_mut()
            )
        );
    });
}

#[test]
fn the_last_release_frees_what_the_program_left() {
    on_gpu(&[], |gpu| {
        let (rig, file) = (Rig::new(gpu), memory_file(&[0; 8]));
        let descriptors = open_descriptors();
        try_import(&rig, file.as_raw_fd(), Type::OPAQUE_FD).unwrap();
        let (memory, out) = (import_memory(&rig, &file), &mut null_mut());
        ok!(urBindlessImagesMapExternalLinearMemoryExp(rig.context, gpu.device, 0, 8, memory, out));
        ok!(urAdapterRelease(gpu.adapter));
        assert_eq!((soft_gpu::all_live(), open_descriptors()), (0, descriptors));
        ok!(urBindlessImagesReleaseExternalMemoryExp(rig.context, gpu.device, memory));
    });
}
