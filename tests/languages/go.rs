use crate::suite::run;
use std::process::Command;
use weir_test_support::{Ran, Scratch, root};

conformance!("go");
compiled!("go");

#[test]
fn the_sdk_passes_its_property_tests() {
    let sdk = root().join("guest-sdk/go");
    Ran::of(Command::new("go").args(["test", "./..."]).current_dir(sdk)).exits(0);
}

#[test]
fn gos_own_tools_work_on_a_new_module_before_any_build() {
    let scratch = Scratch::new("");
    run(&scratch, &["new", "my module", "--lang", "go"]).exits(0);
    for arguments in [["mod", "tidy"], ["vet", "./..."]] {
        Ran::of(scratch.program("go").args(["-C", "my module"]).args(arguments)).exits(0);
    }
}

#[test]
fn a_module_may_have_packages_and_dependencies_of_its_own() {
    let scratch = Scratch::new("");
    scratch.write("lib/go.mod", "module example/lib\ngo 1.25\n");
    scratch.write("lib/lib.go", "package lib\nconst Name = \"lib\"\n");
    let manifest =
        "module app\ngo 1.25\nrequire example/lib v0.0.0\nreplace example/lib => ../lib\n";
    scratch.write("app/go.mod", manifest);
    scratch.write("app/key/key.go", "package key\nconst Name = \"from\"\n");
    scratch.write(
        "app/cmd/main.go",
        r#"package main
        import ("app/key"; "example/lib"; "weir"; "weir/filter")
        func main() { filter.Register(func(e *weir.Event) error { e.Set(key.Name, lib.Name); return nil }) }"#,
    );
    run(&scratch, &["build", "app/cmd", "-o", "it.wasm"]).exits(0);
    assert_eq!(scratch.read("app/go.mod"), manifest);
}

#[test]
fn without_go_the_build_says_what_to_install() {
    let scratch = Scratch::new("");
    scratch.write("main.go", "package main");
    Ran::of(scratch.command(&["build", "main.go"]).env("PATH", "")).fails("https://go.dev/dl");
}

/// The half in `_wasm` can be checked only next to the bindings, which a build puts in its cache.
#[test]
fn the_sdk_passes_go_vet_with_its_bindings() {
    let scratch = Scratch::new("");
    let mut build = scratch.command(&["build", "-o", "it.wasm"]);
    build.arg(root().join("filters/examples/redact-go"));
    Ran::of(build.env("WEIR_CACHE_DIR", scratch.path("cache"))).exits(0);
    let cached = scratch.path("cache/tools").read_dir().unwrap().map(|it| it.unwrap().path());
    let sdk = cached.into_iter().find(|path| path.join("filter/exports.go").exists()).unwrap();
    let mut vet = scratch.program("go");
    vet.current_dir(sdk).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
    // Bindings make pointers of the host's numbers.
    Ran::of(vet.args(["vet", "-trimpath", "-unsafeptr=false", "./..."])).exits(0);
}
