use crate::suite::run;
use weir_test_support::{Ran, Scratch, root};

conformance!("c");
compiled!("c");

#[test]
fn the_sdk_passes_its_property_tests_under_sanitizers() {
    let (scratch, sdk) = (Scratch::new(""), root().join("guest-sdk/c"));
    let sources = ["memory", "text", "value", "event", "json"].map(|name| format!("src/{name}.c"));
    let mut compile = scratch.program("cc");
    compile.current_dir(sdk).args(["-Wall", "-Wextra", "-Werror", "-Iinclude"]);
    compile.args(["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]);
    compile.args(sources).args(["tests/properties.c", "-o"]).arg(scratch.path("properties"));
    Ran::of(&mut compile).exits(0);
    Ran::of(&mut scratch.program(scratch.path("properties"))).exits(0);
}

#[test]
fn compile_flags_reach_the_compiler_and_its_errors_name_the_line() {
    let scratch = Scratch::new("");
    scratch.write("it/main.c", "int main(void) {\nreturn STATUS;\n}\n");
    run(&scratch, &["build", "it", "--command"]).fails("main.c:2:");
    scratch.write("it/compile_flags.txt", "\u{feff}-Wall\r\n\r\n-DSTATUS=0\r\n");
    run(&scratch, &["build", "it", "--command"]).exits(0);
    run(&scratch, &["build", "it"]).fails("WEIR_FILTER");
}
