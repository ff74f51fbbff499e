//! `weir graph`, as the real Graphviz reads it.

use weir_test_support::*;

const CONFIG: &str = r#"
    source tail id=web { path "web.log"; tag "web.access"; filter timestamp }
    source syslog id=sys { listen "127.0.0.1:0" }
    filter mask id=hide match="web.**" exclude="web.debug"
    match "web.**" id=site {
        filter static { fields { dc tokyo } }
        output file { path "web.jsonl" }
        output reroute { tag "acme.web" }
    }
    tenant acme match="acme.**" {
        limits { when-full wait }
        filter (upload)edit
        output discard
    }
"#;

/// The lines that Graphviz draws in each node, and its edges by their ends' first lines.
fn drawn(scratch: &Scratch, arguments: &[&str]) -> (Vec<Vec<String>>, Vec<String>) {
    scratch.write("graph.dot", scratch.weir(&[&["graph"], arguments].concat()).exits(0));
    let ran = Ran::of(scratch.program("dot").args(["-Tjson", "graph.dot"]));
    assert_eq!(ran.stderr, "");
    let graph: Value = ran.exits(0).parse().unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let lines = |object: &Value| -> Vec<String> {
        list(&object["_ldraw_"]).iter().filter_map(|op| Some(op["text"].as_str()?.into())).collect()
    };
    let name = |at: &Value| lines(&graph["objects"][at.as_u64().unwrap() as usize]).remove(0);
    let edge = |edge: &Value| format!("{} > {}", name(&edge["tail"]), name(&edge["head"]));
    let mut edges: Vec<String> = list(&graph["edges"]).iter().map(edge).collect();
    edges.sort();
    (list(&graph["objects"]).iter().map(lines).filter(|it| !it.is_empty()).collect(), edges)
}

#[test]
fn the_graph_follows_the_way_of_an_event_and_starts_nothing() {
    let scratch = Scratch::new(CONFIG);
    let (nodes, edges) = drawn(&scratch, &["weir.kdl"]);
    let expected = [
        "acme > acme/edit",
        "acme/edit > acme/discard",
        "first > acme",
        "first > site",
        "hide > first",
        "site > site/static",
        "site/reroute > hide",
        "site/static > site/file",
        "site/static > site/reroute",
        "sys > hide",
        "web > web/timestamp",
        "web/timestamp > hide",
    ];
    assert_eq!(edges, expected);
    for label in [
        &["hide", "filter mask", "match web.** except web.debug"][..],
        &["acme", "tenant acme.**"],
        &["acme/edit", "filter (upload)edit"],
        &["site/reroute", "output reroute", "tag acme.web"],
    ] {
        assert!(nodes.iter().any(|lines| lines == label), "{label:?} in {nodes:?}");
    }
    assert!(!scratch.path("weir-data").exists());
    scratch.weir(&["graph", "weir.kdl", "--tenant", "acne"]).fails("no tenant `acne`");
    scratch.write("weir.kdl", "match app { outptu stdout }");
    scratch.weir(&["graph", "weir.kdl"]).fails("weir.kdl:1");
}

#[test]
fn a_node_s_graph_is_what_it_runs_and_a_tenant_sees_its_own_block() {
    let scratch = Scratch::new(CONFIG);
    let (of_file, node) = (scratch.weir(&["graph", "weir.kdl"]).exits(0), scratch.start());
    scratch.write("weir.kdl", "");
    assert_eq!(scratch.weir(&["graph"]).exits(0), of_file);
    let ids = |all: &Value| -> Vec<Value> {
        let ids = all["stages"].as_array().unwrap().iter().map(|stage| stage["id"].clone());
        ids.filter(|id| id != "(router)").collect()
    };
    let json = |token: &str| {
        let ran = Ran::of(scratch.command(&["graph", "--json"]).env("WEIR_TOKEN", token));
        json_lines(&ran.exits(0)).remove(0)
    };
    assert_eq!(ids(&json("")), ids(&node.status()));
    let token = scratch.weir(&["token", "create", "--tenant", "acme"]).exits(0);
    assert_eq!(ids(&json(&token)), ["acme", "acme/edit", "acme/discard"]);
}

#[test]
fn any_id_is_drawn_as_it_is_written() {
    let ids =
        [r#"a"b"#, r"end\", r#"\"]; x -> y"#, r"\N\n", r"\\N", "&lt;<b>", "node", "a:n", "東京"];
    let block = |(n, id)| format!("match t{n} id={} {{ output discard id=o{n}; }}\n", json!(id));
    let scratch = Scratch::new(&ids.iter().enumerate().map(block).collect::<String>());
    let (nodes, edges) = drawn(&scratch, &["weir.kdl"]);
    assert_eq!((nodes.len(), edges.len()), (2 * ids.len() + 1, 2 * ids.len()));
    for (n, id) in ids.iter().enumerate() {
        assert!(edges.contains(&format!("{id} > o{n}")), "{id} in {edges:?}");
    }
}
