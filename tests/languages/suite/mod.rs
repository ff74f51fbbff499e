//! What every SDK must do. `docs/module-interface.md` describes the three modules that a language
//! supplies for it.

pub mod filter;
pub mod workflow;
pub mod worlds;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use weir_test_support::{Ran, Scratch, root, weir};

/// Runs the whole suite on one language.
macro_rules! conformance {
    ($language:literal) => {
        conformance!($language, filter:
            options_arrive_and_a_wrong_one_is_shown_at_its_line
            events_are_dropped_edited_split_retagged_and_retimed_in_order
            a_rejected_or_failed_event_alone_becomes_a_dead_letter
            state_survives_a_restart_and_a_failed_event_leaves_none
            ticks_emit_while_running_and_at_the_end_of_the_input
            log_print_and_counters_reach_the_node_and_not_the_data
            untouched_json_comes_out_as_it_went_in
            untouched_msgpack_keeps_its_bytes
            large_integers_are_read_exactly
            memory_is_flat_and_a_global_counter_is_never_reset
        );
        conformance!($language, worlds:
            an_output_delivers_refuses_and_is_retried
            a_source_goes_on_from_its_position_after_a_restart
            an_output_and_a_source_refuse_wrong_options
        );
        conformance!($language, workflow:
            a_new_filter_is_tested_built_and_pushed
            a_new_output_passes_its_test
            a_new_source_passes_its_test
            the_redact_example_gives_the_common_records
        );
    };
    ($language:literal, $part:ident: $($test:ident)*) => {
        $(#[test]
        fn $test() {
            $crate::suite::$part::$test($language);
        })*
    };
}

/// `weir` in a scratch folder. Rust's dependencies are compiled once, for all tests and runs.
pub fn command(scratch: &Scratch, arguments: &[&str]) -> Command {
    let mut command = scratch.command(arguments);
    command.env("CARGO_TARGET_DIR", weir().parent().unwrap().with_file_name("guests"));
    command
}

pub fn run(scratch: &Scratch, arguments: &[&str]) -> Ran {
    Ran::of(&mut command(scratch, arguments))
}

/// Builds and compiles the source at a path in the repository, once in a run.
pub fn build(language: &str, source: &str, flags: &[&str]) -> PathBuf {
    type Built = Arc<OnceLock<Result<PathBuf, String>>>;
    static BUILT: LazyLock<Mutex<HashMap<String, Built>>> = LazyLock::new(Mutex::default);
    let name = format!("{language}-{}{}.wasm", source.replace('/', "-"), flags.concat());
    let built = BUILT.lock().unwrap().entry(name.clone()).or_default().clone();
    let built = built.get_or_init(|| {
        let scratch = Scratch::new("");
        let module = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let mut build = command(&scratch, &["build", "-o"]);
        let ran = Ran::of(build.arg(&module).arg(root().join(source)).args(flags));
        if ran.code != Some(0) {
            return Err(ran.stderr);
        }
        // Whatever else this does, it fills the cache, so that no two tests compile the module.
        Ran::of(scratch.command(&["test"]).arg(&module));
        Ok(module)
    });
    built.clone().unwrap_or_else(|said| panic!("{source} did not build:\n{said}"))
}

/// A folder with this configuration, and the language's conformance module as `KIND.wasm`.
pub fn with_module(language: &str, kind: &str, config: &str) -> Scratch {
    let source = match language {
        "rust" => format!("tests/languages/rust/{kind}.rs"),
        _ => format!("guest-sdk/{language}/conformance/{kind}"),
    };
    let module = build(language, &source, &[]);
    let scratch = Scratch::new(config);
    std::os::unix::fs::symlink(module, scratch.path(&format!("{kind}.wasm"))).unwrap();
    scratch
}

/// A configuration that takes `in.jsonl` through these filters to `out.jsonl`.
pub fn through(filters: &str, output_options: &str) -> String {
    format!(
        "source tail {{ path \"in.jsonl\"; format json; tag app }}\n{filters}\n\
         match {{ output file {{ path \"out.jsonl\"; {output_options} }} }}\n"
    )
}

/// Asserts that `weir check` refuses this configuration, and shows these words.
#[track_caller]
pub fn refuses(scratch: &Scratch, config: &str, words: &str) {
    scratch.write("weir.kdl", config);
    scratch.weir(&["check", "weir.kdl"]).fails(words);
}
