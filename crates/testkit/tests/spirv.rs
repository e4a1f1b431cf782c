use testkit::spirv;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;
const OP_EXTENSION: u32 = 10;
const OP_ENTRY_POINT: u32 = 15;
const OP_SPEC_CONSTANT: u32 = 50;

fn opcodes(module: &[u8]) -> Vec<u32> {
    let words: Vec<u32> = module.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    assert_eq!(words[0], MAGIC);
    let mut rest = &words[HEADER_WORDS..];
    let mut opcodes = Vec::new();
    while let Some(first) = rest.first() {
        opcodes.push(first & 0xffff);
        rest = &rest[(first >> 16) as usize..];
    }
    opcodes
}

#[test]
fn a_kernel_becomes_core_spirv() {
    let opcodes = opcodes(&spirv("kernel void k(global double *x) { x[0] = sin(x[1]); }"));
    assert!(opcodes.contains(&OP_ENTRY_POINT));
    assert!(!opcodes.contains(&OP_EXTENSION));
}

#[test]
fn the_built_in_gives_a_specialization_constant() {
    let module = spirv(
        "int __attribute__((overloadable)) __spirv_SpecConstant(int id, int default_value);
         kernel void answer(global int *out) { *out = __spirv_SpecConstant(7, 42); }",
    );
    assert!(opcodes(&module).contains(&OP_SPEC_CONSTANT));
}

#[test]
#[should_panic(expected = "unknown type name 'nonsense'")]
fn an_error_shows_the_compilers_log() {
    spirv("nonsense x;");
}
