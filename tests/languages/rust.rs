use crate::suite::run;
use weir_test_support::{Scratch, root};

conformance!("rust");

#[test]
fn the_examples_in_the_guide_build() {
    let guide = std::fs::read_to_string(root().join("docs/sdk-rust.md")).unwrap();
    let blocks = guide.split("```rust\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let examples: Vec<_> = blocks.collect();
    assert!(!examples.is_empty());
    let scratch = Scratch::new("");
    for example in examples {
        scratch.write("example.rs", example);
        run(&scratch, &["build", "example.rs"]).exits(0);
    }
}
