//! Intel's SYCL runtime, which has the UR loader built in. With no compiler for its headers, it is
//! called by its exported names.

use crate::calls::{Dll, driver_calls};

const NEW_QUEUE: &str = "??0queue@_V1@sycl@@QEAA@AEBVproperty_list@12@@Z";
const MALLOC_HOST: &str =
    "?malloc_host@_V1@sycl@@YAPEAX_KAEBVqueue@12@AEBUcode_location@detail@12@@Z";
const MEMSET: &str =
    "?memset@queue@_V1@sycl@@QEAA?AVevent@23@PEAXH_KAEBUcode_location@detail@23@@Z";
const WAIT: &str = "?wait_proxy@queue@_V1@sycl@@QEAAXAEBUcode_location@detail@23@@Z";

/// Room for any of the C++ objects. All zeros are an empty property list, and no code location.
type Object = [usize; 16];

/// Leaves the queue and its memory to the runtime's own teardown.
pub fn fill_on_the_default_queue(sycl: Dll) {
    let [mut queue, mut event, empty]: [Object; 3] = Default::default();
    call!(sycl, NEW_QUEUE => extern "C" fn(&mut Object, &Object), (&mut queue, &empty));
    let memory = call!(
        sycl,
        MALLOC_HOST => extern "C" fn(usize, &Object, &Object) -> *mut [u8; 64],
        (64, &queue, &empty)
    );
    call!(
        sycl,
        MEMSET => extern "C" fn(&mut Object, &mut Object, *mut [u8; 64], i32, usize, &Object),
        (&mut queue, &mut event, memory, 0x5a, 64, &empty)
    );
    call!(sycl, WAIT => extern "C" fn(&mut Object, &Object), (&mut queue, &empty));
    // SAFETY: the memory is the host's, and its command is done.
    assert_eq!(unsafe { *memory }, [0x5a; 64]);
    assert_eq!(driver_calls(c"zeCommandListAppendMemoryFill"), 1);
}
