conformance!("c");
