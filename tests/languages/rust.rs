conformance!("rust");
