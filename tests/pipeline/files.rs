//! Configuration files: values, includes, and the ways in which people save them.

use weir_test_support::{Ran, Scratch, json, root};

/// Adds these nodes to one event, as the module receives them.
fn with_fields(nodes: &str) -> String {
    format!(
        "source tail {{ path \"in.log\" }}\n\
         match {{\nfilter static {{ fields {{\n{nodes}\n}} }}\noutput stdout {{ format json }}\n}}\n"
    )
}

#[test]
fn a_modules_options_reach_it_as_one_map() {
    let cases = [
        ("a", "true"),
        ("b 1", "1"),
        (r#"c "64MiB""#, r#""64MiB""#),
        ("d 1 -2 5.0 0xff #null #false x", r#"[1,-2,5.0,255,null,false,"x"]"#),
        ("e x=1 { y 2 }", r#"{"x":1,"y":2}"#),
        ("f 1 z=1 2 { y; a 1 }", r#"{"args":[1,2],"z":1,"y":true,"a":1}"#),
        ("g 1; g 2 3; g x=1", r#"[1,[2,3],{"x":1}]"#),
        ("h {}", "{}"),
        (
            "i 18446744073709551615 -9223372036854775808",
            "[18446744073709551615,-9223372036854775808]",
        ),
        ("j { sandbox 1; queue 2; include 3 }", r#"{"sandbox":1,"queue":2,"include":3}"#),
        ("k 1 /-2; /-k 3", "1"),
    ];
    let scratch = Scratch::new(&with_fields(&cases.map(|(node, _)| node).join("\n")));
    scratch.write("in.log", "x");
    let fields = cases.map(|(node, value)| format!("\"{}\":{value}", &node[..1])).join(",");
    assert_eq!(scratch.once().exits(0), format!("{{\"message\":\"x\",{fields}}}\n"));
}

#[test]
fn a_variable_or_a_file_stands_for_its_text_and_never_for_kdl() {
    let config =
        with_fields(r#"a (env)"A"; b (file)"secrets/b""#) + r#"limits { max-depth (env)DEPTH }"#;
    let scratch = Scratch::new(&config);
    scratch.write("in.log", "x");
    scratch.write("secrets/b", "\u{feff} two\nlines\r\n");
    let mut command = scratch.command(&["run", "weir.kdl", "--once"]);
    let printed = Ran::of(command.env("A", "\" }; (env)B").env("DEPTH", "9")).exits(0);
    let expected = json!({"message": "x", "a": "\" }; (env)B", "b": " two\nlines"});
    assert_eq!(printed, format!("{expected}\n"));
}

#[test]
fn included_files_stand_in_place_in_order_with_paths_from_their_own_folder() {
    let scratch = Scratch::new("");
    let folder = "etc [a]*/.weir";
    for (name, text) in [
        ("main.kdl", r#"include "parts/*.kdl" "none/*.kdl"; match { output file { path rest } }"#),
        ("parts/1.kdl", r#"include "../sources.kdl"; match a { output file { path (file)name } }"#),
        ("parts/2.kdl", r#"match "a b" { output file { path second } }"#),
        ("parts/name", "first\n"),
        ("parts/._1.kdl", "\0\u{5}"),
        ("sources.kdl", r#"source tail { path "*.log"; tag "%{message}" }"#),
        ("in.log", "a\nb\nc\n"),
    ] {
        scratch.write(&format!("{folder}/{name}"), text);
    }
    scratch.weir(&["run", &format!("{folder}/main.kdl"), "--once"]).exits(0);
    for (name, message) in [("parts/first", "a"), ("parts/second", "b"), ("rest", "c")] {
        assert_eq!(scratch.records(&format!("{folder}/{name}")), [json!({"message": message})]);
    }
    assert!(scratch.path(folder).join("weir-data").is_dir());
}

#[test]
fn a_file_as_people_save_it_works_the_same_and_errors_keep_their_line() {
    let clean =
        with_fields("a \"\"\"\n  two\n  lines\n  \"\"\"\nb 1 \\\n  2 // café") + "// the end\n";
    let variants: [fn(&str) -> String; 6] = [
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| text.trim_end().into(),
        |text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")),
        |text| text.replace("{ ", "{\t").replace("}\n", "}  \n") + "\n\n",
        |text| text.replace("{ ", "{\u{a0}"),
    ];
    for variant in variants {
        let scratch = Scratch::new(&variant("include \"part.kdl\"\n"));
        scratch.write("part.kdl", variant(&clean));
        scratch.write("in.log", "x");
        assert_eq!(
            scratch.once().exits(0),
            "{\"message\":\"x\",\"a\":\"two\\nlines\",\"b\":[1,2]}\n"
        );
        scratch.write("part.kdl", variant(&clean.replace("stdout", "stdot")));
        scratch.once().fails("part.kdl:11:8");
    }
}

#[test]
fn a_file_in_another_encoding_is_refused_by_name() {
    let utf16: Vec<u8> = "\u{feff}data-dir a".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, line) in [(&utf16[..], 1), (b"data-dir a\n// caf\xe9\n", 2)] {
        let scratch = Scratch::new("");
        scratch.write("weir.kdl", bytes);
        scratch.once().fails(&format!("weir.kdl:{line} is not UTF-8"));
    }
}

#[test]
fn the_manuals_examples_are_valid() {
    for page in ["configuration", "syslog"] {
        let text = std::fs::read_to_string(root().join(format!("docs/{page}.md"))).unwrap();
        let examples: Vec<&str> = text.split("```kdl\n").skip(1).collect();
        assert!(!examples.is_empty());
        for example in examples {
            let example = example.split_once("```").unwrap().0;
            let scratch = Scratch::new(&example.replace("0.0.0.0", "127.0.0.1"));
            for name in ["redact", "simple_in", "simple_out"] {
                scratch.add_guest(name);
            }
            crate::syslog_tls::Authority::set_up(&scratch);
            scratch.weir(&["check", "weir.kdl"]).exits(0);
        }
    }
}
