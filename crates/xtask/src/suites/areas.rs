//! Which tests the suites hold.

use std::fmt;

/// dpnp has three sets of tests for each topic: its own, which are an area each, those ported from
/// CuPy, and those of `dpnp.tensor`. The longest come first, so that the workers finish together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Area {
    Tensor,
    Cupy,
    Elementwise,
    Reductions,
    Creation,
    Indexing,
    Sorting,
    Dpctl,
}

impl Area {
    /// Relative to `site-packages`.
    pub fn paths(self) -> Vec<String> {
        let (folder, names) = match self {
            Self::Dpctl => ("dpctl", "tests"),
            Self::Creation => ("dpnp/tests", "test_arraycreation.py test_fill.py"),
            Self::Elementwise => (
                "dpnp/tests",
                "test_absolute.py test_binary_two_outputs_ufuncs.py test_binary_ufuncs.py
                 test_bitwise.py test_logic.py test_mathematical.py test_special.py test_strides.py
                 test_umath.py test_unary_two_outputs_ufuncs.py",
            ),
            Self::Indexing => ("dpnp/tests", "test_flat.py test_indexing.py"),
            Self::Reductions => (
                "dpnp/tests",
                "test_amin_amax.py test_counting.py test_nanfunctions.py test_statistics.py
                 test_sum.py",
            ),
            Self::Sorting => ("dpnp/tests", "test_search.py test_sort.py"),
            Self::Cupy => (
                "dpnp/tests/third_party/cupy",
                "binary_tests creation_tests indexing_tests logic_tests sorting_tests
                 core_tests/test_elementwise.py core_tests/test_ndarray_adv_indexing.py
                 core_tests/test_ndarray_elementwise_op.py core_tests/test_ndarray_indexing.py
                 core_tests/test_ndarray_reduction.py core_tests/test_ndarray_unary_op.py
                 math_tests/test_arithmetic.py math_tests/test_explog.py math_tests/test_floating.py
                 math_tests/test_hyperbolic.py math_tests/test_misc.py math_tests/test_rational.py
                 math_tests/test_rounding.py math_tests/test_special.py math_tests/test_sumprod.py
                 math_tests/test_trigonometric.py statistics_tests/test_meanvar.py
                 statistics_tests/test_order.py",
            ),
            Self::Tensor => (
                "dpnp/tests/tensor",
                "elementwise test_tensor_accumulation.py test_tensor_asarray.py test_tensor_clip.py
                 test_tensor_statistical_functions.py test_tensor_sum.py test_usm_ndarray_ctor.py
                 test_usm_ndarray_indexing.py test_usm_ndarray_reductions.py
                 test_usm_ndarray_search_functions.py test_usm_ndarray_searchsorted.py
                 test_usm_ndarray_sorting.py test_usm_ndarray_top_k.py test_usm_ndarray_unique.py
                 test_usm_ndarray_utility_functions.py",
            ),
        };
        names.split_whitespace().map(|name| format!("{folder}/{name}")).collect()
    }

    /// `--quick` runs about one test in this many.
    pub fn quick_sample(self) -> u32 {
        match self {
            Self::Dpctl => 1,
            Self::Tensor | Self::Cupy => 100,
            _ => 20,
        }
    }
}

impl fmt::Display for Area {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&crate::value_name(self))
    }
}

/// The tests that run on no target, and why.
pub const LEFT_OUT: &str = include_str!("../../left-out.txt");

/// Patterns for their ids.
pub fn left_out() -> impl Iterator<Item = &'static str> {
    LEFT_OUT.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}
