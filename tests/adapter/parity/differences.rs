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
        why: "The driver copies rectangles, so SYCL needs no kernel for that.",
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
        why: "We have these wherever v2 has.",
    },
    Difference {
        queries: &["ENQUEUE_HOST_TASK_SUPPORT_EXP"],
        from: Intels::V2,
        ours: FALSE,
        intels: TRUE,
        why: "Before Battlemage, as on v1. SYCL then runs each host task on its own thread, where \
              it may throw.",
    },
    Difference {
        queries: &["COMMAND_BUFFER_EVENT_SUPPORT_EXP"],
        from: Intels::Both,
        ours: TRUE,
        intels: FALSE,
        why: "Intel's recorded commands have no events.",
    },
    Difference {
        queries: &["COMMAND_BUFFER_UPDATE_CAPABILITIES_EXP"],
        from: Intels::Both,
        ours: Shape("with EVENTS", |reply| updates_events(reply) == Some(true)),
        intels: Shape("without", |reply| updates_events(reply) == Some(false)),
        why: "Intel's can't update a command's events.",
    },
    Difference {
        queries: &["DEVICE_WAIT_SUPPORT_EXP"],
        from: Intels::Both,
        ours: TRUE,
        intels: FALSE,
        why: "On a driver before 1.13.36015. We wait for our queues, and need no call for it.",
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
        why: "Only on a device without bindless images, for which Intel's claims these too.",
    },
    Difference {
        queries: &["QUEUE_ON_HOST_PROPERTIES"],
        from: Intels::Both,
        ours: Shape("the flags that queues take", ANSWER),
        intels: Shape("0", |reply| is(reply, &[0; 4])),
        why: "Intel's queues take those flags too.",
    },
    Difference {
        queries: &["ATOMIC_64"],
        from: Intels::Both,
        ours: Shape("1", TRUE.1),
        intels: Shape("4", |reply| is(reply, &[4])),
        why: "Both mean true; Intel's is the raw Level Zero flag.",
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
        why: "A native kernel is a host function, which a GPU can't run.",
    },
    Difference {
        queries: &["COMPOSITE_DEVICE"],
        from: Intels::Both,
        ours: Shape("null", |reply| is(reply, &[0; 8])),
        intels: Shape("the card", ANSWER),
        why: "For a tile or slice in the COMPOSITE hierarchy. Both adapters say that its card has \
              no components, so it is none.",
    },
    Difference {
        queries: &["LUID", "NODE_MASK"],
        from: Intels::Both,
        ours: Shape("UNSUPPORTED_ENUMERATION", |reply| {
            fails(reply, Code::ERROR_UNSUPPORTED_ENUMERATION)
        }),
        intels: Shape("UNSUPPORTED_FEATURE", |reply| fails(reply, Code::ERROR_UNSUPPORTED_FEATURE)),
        why: "`ur_api.h` names this code for a query without an answer.",
    },
    Difference {
        queries: &["NAME", "UR_ADAPTER_INFO_VERSION"],
        from: Intels::V1,
        ours: Shape("v2's", |reply| is(reply, V2_NAME) || is(reply, &2_u32.to_ne_bytes())),
        intels: Shape("its own", ANSWER),
        why: "The platform has one name on every GPU.",
    },
    Difference {
        queries: &["UR_KERNEL_INFO_NUM_REGS"],
        from: Intels::Both,
        ours: Shape("the registers", ANSWER),
        intels: Shape("the number of arguments", ANSWER),
        why: "The driver tells the registers.",
    },
    Difference {
        queries: &["UR_KERNEL_GROUP_INFO_GLOBAL_WORK_SIZE"],
        from: Intels::Both,
        ours: Shape("group size times group count", ANSWER),
        intels: Shape("the same, cut to 32 bits", ANSWER),
        why: "The product needs 64 bits.",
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
