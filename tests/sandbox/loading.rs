//! From a file to a running instance, with modules that no compiler would write.

use crate::{assert_reasons, pipeline};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use weir_test_support::{Ran, Scratch, json};

fn handmade(options: &str, place: &str, code: &str) -> Scratch {
    let scratch = pipeline(&format!(r#"filter "./m.wasm" {options}"#));
    let text = include_str!("handmade.wat").replace(&format!("(;{place};)"), code);
    scratch.write("m.wasm", wat::parse_str(text).unwrap());
    scratch
}

/// `weir check`, with a cache of its own.
fn check(scratch: &Scratch) -> Ran {
    Ran::of(scratch.command(&["check", "weir.kdl"]).env("WEIR_CACHE_DIR", scratch.path("cache")))
}

const SMALL: &str = r#"{ sandbox { memory "16MiB"; timeout "500ms" } }"#;
const GROW_TABLE: &str =
    "(loop (drop (table.grow $table (ref.null func) (i32.const 100000))) (br 0))";

#[test]
fn a_module_that_cannot_start_within_its_limits_is_refused() {
    let (memory, invalid) = ("more than its 16 MiB", "not valid WebAssembly");
    let instances = "(core module $e)".to_owned() + &"(core instance (instantiate $e))".repeat(200);
    for (place, code, words) in [
        ("START", "(loop (br 0))", "longer than its timeout"),
        ("START", "(call $start)", "call stack exhausted"),
        ("START", GROW_TABLE, memory),
        ("ITEMS", "(memory 1000)", memory),
        ("ITEMS", "(memory 100) (memory 100) (table 600000 funcref)", memory),
        ("ITEMS", &"(memory 1)".repeat(4), "memory count"),
        ("ITEMS", &"(table 1 funcref)".repeat(16), "table count"),
        ("MORE", &instances, "instance count"),
        ("ITEMS", &"(global (mut i64) (i64.const 1))".repeat(20_001), "too large"),
        ("ITEMS", &format!("(elem func {})", "$start ".repeat(20_001)), "too large"),
        ("ITEMS", "(memory i64 1)", invalid),
        ("ITEMS", "(memory 1 1 shared)", invalid),
        ("ITEMS", "(type (struct))", invalid),
    ] {
        check(&handmade(SMALL, place, code)).fails(words);
    }
}

#[test]
fn growth_and_wild_pointers_in_a_call_cost_its_event() {
    let reply = |pointer: u32, length: u32| {
        format!(
            "(i32.store (i32.const 0) (i32.const {pointer})) (i32.store (i32.const 4) (i32.const {length}))"
        )
    };
    for (code, words) in [
        (GROW_TABLE, "more than its 16 MiB"),
        ("(loop (drop (memory.grow (i32.const 1))) (br 0))", "more than its 16 MiB"),
        ("(drop (i32.load (i32.const -4)))", "out of bounds"),
        (&reply(0xffff_fff0, 1), "out of bounds"),
        (&reply(64, u32::MAX), "out of bounds"),
    ] {
        let scratch = handmade(SMALL, "PROCESS", code);
        scratch.feed([json!({})]);
        scratch.once().exits(3);
        assert_reasons(&scratch, &[words]);
    }
}

#[test]
fn only_a_whole_binary_component_is_loaded() {
    let scratch = handmade("", "", "");
    let whole = fs::read(scratch.path("m.wasm")).unwrap();
    for (bytes, words) in [
        (&b""[..], "not a WebAssembly component"),
        (include_bytes!("handmade.wat"), "not a WebAssembly component"),
        (&whole[..whole.len() - 5], "cut short"),
        (&wat::parse_str("(module)").unwrap(), "core WebAssembly module"),
        (&wat::parse_str("(component)").unwrap(), "not a filter"),
    ] {
        scratch.write("m.wasm", bytes);
        check(&scratch).fails(words);
    }
}

#[test]
fn compilation_is_held_to_its_memory() {
    let scratch = handmade(
        "",
        "PROCESS",
        &"(drop (call 1 (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 0)))".repeat(100_000),
    );
    scratch.append("weir.kdl", "\nadmin { compile-memory \"64MiB\" }");
    check(&scratch).fails("more than 64 MiB");
}

#[test]
fn a_small_module_compiles_in_little_memory() {
    let scratch = handmade("", "", "");
    scratch.append("weir.kdl", "\nadmin { compile-memory \"32MiB\" }");
    check(&scratch).exits(0);
}

#[test]
fn sha256_pins_a_file() {
    let scratch = handmade("sha256=\"PIN\"", "", "");
    let digest = Ran::of(scratch.program("sha256sum").arg("m.wasm")).exits(0)[..64].to_owned();
    scratch.write("weir.kdl", scratch.read("weir.kdl").replace("PIN", &digest.to_uppercase()));
    check(&scratch).exits(0);
    fs::copy(handmade("", "START", "nop").path("m.wasm"), scratch.path("m.wasm")).unwrap();
    check(&scratch).fails("sha256");
}

#[test]
fn compiled_code_is_reused_only_while_it_is_whole_and_private() {
    let scratch = handmade("", "", "");
    let entry = || {
        check(&scratch).exits(0);
        let entries: Vec<_> =
            fs::read_dir(scratch.path("cache/compiled")).unwrap().flatten().collect();
        assert_eq!(entries.len(), 1);
        (entries[0].path(), entries[0].metadata().unwrap())
    };
    let (path, first) = entry();
    assert_eq!(entry().1.ino(), first.ino());

    fs::File::options().write(true).open(&path).unwrap().set_len(first.len() / 2).unwrap();
    assert_eq!(entry().1.len(), first.len());
    fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap();
    assert_eq!(entry().1.mode() & 0o777, 0o600);
    fs::set_permissions(path.parent().unwrap(), Permissions::from_mode(0o777)).unwrap();
    check(&scratch).fails("mode 700");
}
