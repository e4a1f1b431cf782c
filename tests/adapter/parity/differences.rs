//! Where we answer otherwise than Intel's adapters, on purpose.

use ur_l0_sys::ur::{ur_result_t as Code, *};

use super::Reply;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Intels {
    V1,
    V2,
    Both,
}

pub struct Difference {
    pub queries: &'static [&'static str],
    from: Intels,
    ours: Shape,
    intels: Shape,
    why: &'static str,
}

/// What a reply must look like, in words and as a check.
struct Shape(&'static str, fn(&Reply) -> bool);

const FALSE: Shape = Shape("false", |reply| is(reply, &[0]));
const TRUE: Shape = Shape("true", |reply| is(reply, &[1]));
const ANSWER: fn(&Reply) -> bool = |reply| reply.value.is_ok();

const V2_NAME: &[u8] = b"Intel(R) oneAPI Unified Runtime over Level-Zero V2\0";

pub const DIFFERENCES: &[Difference] = &[
    Difference {
        queries: &["UR_CONTEXT_INFO_USM_MEMCPY2D_SUPPORT"],
        from: Intels::Both,
        ours: TRUE,
        intels: FALSE,
        why: "The driver can copy a 2D region, so SYCL needs no copy kernel.",
    },
    Difference {
        queries: &[
            "IPC_PHYSICAL_MEMORY_SUPPORT_EXP",
            "PER_EVENT_PROFILING_SUPPORT_EXP",
            "REUSABLE_EVENTS_SUPPORT_EXP",
            "USM_HOST_ALLOC_REGISTER_SUPPORT_EXP",
        ],
        from: Intels::V1,
        ours: TRUE,
        intels: FALSE,
        why: "This adapter offers these features on every GPU and driver where v2 does.",
    },
    Difference {
        queries: &["ENQUEUE_HOST_TASK_SUPPORT_EXP"],
        from: Intels::V2,
        ours: FALSE,
        intels: TRUE,
        why: "Differs only before Battlemage, where v1 says false too. SYCL then runs host tasks \
              itself, so they can still throw exceptions safely.",
    },
    Difference {
        queries: &["COMMAND_BUFFER_EVENT_SUPPORT_EXP"],
        from: Intels::Both,
        ours: TRUE,
        intels: FALSE,
        why: "Here a command in a command buffer can wait for events and signal one.",
    },
    Difference {
        queries: &["COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP"],
        from: Intels::Both,
        ours: Shape("with EVENTS", |reply| updates_events(reply) == Some(true)),
        intels: Shape("without EVENTS", |reply| updates_events(reply) == Some(false)),
        why: "Here an update can replace the events of a command in a command buffer.",
    },
    Difference {
        queries: &["DEVICE_WAIT_SUPPORT_EXP"],
        from: Intels::Both,
        ours: TRUE,
        intels: FALSE,
        why: "Differs only before driver 1.13.36015, whose device-wide wait is unsafe. This \
              adapter waits for each of its queues instead.",
    },
    Difference {
        queries: &[
            "BINDLESS_SAMPLED_IMAGE_FETCH_1D_SUPPORT_EXP",
            "BINDLESS_SAMPLED_IMAGE_FETCH_1D_USM_SUPPORT_EXP",
            "BINDLESS_SAMPLED_IMAGE_FETCH_2D_SUPPORT_EXP",
            "BINDLESS_SAMPLED_IMAGE_FETCH_2D_USM_SUPPORT_EXP",
            "BINDLESS_SAMPLED_IMAGE_FETCH_3D_SUPPORT_EXP",
            "IMAGE_ARRAY_SUPPORT_EXP",
        ],
        from: Intels::Both,
        ours: FALSE,
        intels: TRUE,
        why: "Differs only on a device without bindless images, where Intel's adapters still \
              report these bindless features.",
    },
    Difference {
        queries: &["QUEUE_ON_HOST_PROPERTIES"],
        from: Intels::Both,
        ours: Shape("the flags that queues take", ANSWER),
        intels: Shape("0", |reply| is(reply, &[0; 4])),
        why: "Intel's queues accept the same flags, but the query doesn't report them.",
    },
    Difference {
        queries: &["ATOMIC_64"],
        from: Intels::Both,
        ours: Shape("1", TRUE.1),
        intels: Shape("4", |reply| is(reply, &[4])),
        why: "Both values mean true. Intel's adapters return Level Zero's flag bit.",
    },
    Difference {
        queries: &["EXECUTION_CAPABILITIES"],
        from: Intels::Both,
        ours: Shape("KERNEL", |reply| {
            is(reply, &UR_DEVICE_EXEC_CAPABILITY_FLAG_KERNEL.to_ne_bytes())
        }),
        intels: Shape("NATIVE_KERNEL", |reply| {
            is(reply, &UR_DEVICE_EXEC_CAPABILITY_FLAG_NATIVE_KERNEL.to_ne_bytes())
        }),
        why: "NATIVE_KERNEL means running a host function as a kernel, which a GPU can't do.",
    },
    Difference {
        queries: &["COMPOSITE_DEVICE"],
        from: Intels::Both,
        ours: Shape("null", |reply| is(reply, &[0; 8])),
        intels: Shape("the card", ANSWER),
        why: "Differs only for a sub-device under `ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE`. There \
              the card lists no component devices, so it isn't a composite device.",
    },
    Difference {
        queries: &["LUID", "NODE_MASK"],
        from: Intels::Both,
        ours: Shape("UNSUPPORTED_ENUMERATION", |reply| {
            fails(reply, Code::ERROR_UNSUPPORTED_ENUMERATION)
        }),
        intels: Shape("UNSUPPORTED_FEATURE", |reply| fails(reply, Code::ERROR_UNSUPPORTED_FEATURE)),
        why: "UR specifies UNSUPPORTED_ENUMERATION for a query that a device can't answer.",
    },
    Difference {
        queries: &["NAME", "UR_ADAPTER_INFO_VERSION"],
        from: Intels::V1,
        ours: Shape("v2's", |reply| is(reply, V2_NAME) || is(reply, &2_u32.to_ne_bytes())),
        intels: Shape("its own", ANSWER),
        why: "The platform's name and the adapter's version are v2's on every GPU.",
    },
    Difference {
        queries: &["UR_KERNEL_INFO_NUM_REGS"],
        from: Intels::Both,
        ours: Shape("the number of registers", ANSWER),
        intels: Shape("the number of arguments", ANSWER),
        why: "The query asks for the kernel's register count, which the driver reports.",
    },
    Difference {
        queries: &["UR_KERNEL_GROUP_INFO_GLOBAL_WORK_SIZE"],
        from: Intels::Both,
        ours: Shape("group size times group count", ANSWER),
        intels: Shape("the same, cut to 32 bits", ANSWER),
        why: "The largest global size doesn't fit in 32 bits.",
    },
];

fn is(reply: &Reply, bytes: &[u8]) -> bool {
    *reply == Reply { probe: Ok(bytes.len()), value: Ok(bytes.into()) }
}

fn updates_events(reply: &Reply) -> Option<bool> {
    let flags = u32::from_ne_bytes(*reply.value.as_ref().ok()?.first_chunk()?);
    Some(flags & UR_DEVICE_COMMAND_BUFFER_UPDATE_CAPABILITY_FLAG_EVENTS != 0)
}

fn fails(reply: &Reply, code: Code) -> bool {
    *reply == Reply { probe: Err(code.0), value: Err(code.0) }
}

impl Difference {
    pub(super) fn explains(
        &self,
        adapter: Intels,
        query: &str,
        ours: &Reply,
        intels: &Reply,
    ) -> bool {
        [adapter, Intels::Both].contains(&self.from)
            && self.queries.contains(&query)
            && self.ours.1(ours)
            && self.intels.1(intels)
    }

    /// As docs/guide/differences.md has it.
    pub fn row(&self) -> String {
        let Self { queries, from, ours: Shape(ours, _), intels: Shape(intels, _), why } = self;
        let which = match from {
            Intels::V1 => "v1: ",
            Intels::V2 => "v2: ",
            Intels::Both => "",
        };
        format!("| `{}` | {ours} | {which}{intels} | {why} |", queries.join("`, `"))
    }
}
