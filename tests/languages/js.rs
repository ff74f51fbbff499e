//! The JavaScript and TypeScript SDK.

conformance!("js");
script_conformance!("js");
