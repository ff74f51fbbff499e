conformance!("go");
