//! The option tables that docs/reference.md leads to name just what `weir check` accepts.
//!
//! The error for an unknown name lists the known ones. So the tests put a name that cannot exist
//! into each component, and then into each of its options, which finds those that are blocks.
//! An option goes by its path, such as `source tail/multiline/start`. The file's own is empty.

use crate::reference_pages::{Page, assert_none, code_spans, links, rows};
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use weir_test_support::{Ran, Scratch};

const STRANGER: &str = "zzzzzzzz";

/// These may stand in many nodes, and have rows of their own in the reference.
const SHARED: [&str; 5] = ["source", "filter", "output", "queue", "sandbox"];

/// What the nodes that cannot be empty need, with `?` for further options. Where a node takes
/// different options in different forms it has several, of which the first passes the check.
#[rustfmt::skip]
const FORMS: &[(&str, &str)] = &[
    ("", "source tail id=first { path a; }\n?"),
    ("admin", r#"admin { listen "127.0.0.1:0"; ? }"#),
    ("admin/token", "admin { token { sha256 HASH; admin #true; ? } }"),
    ("metrics", r#"metrics { listen "127.0.0.1:0"; ? }"#),
    ("match", "match { output discard; ? }"),
    ("tenant", "tenant a { match a; limits when-full=wait; output discard; ? }"),
    ("tenant/limits", "tenant a { match a; output discard; limits { when-full wait; ? } }"),
    ("queue", "match { output discard; queue { ? } }"),
    ("sandbox", "filter (upload)a { sandbox { ? } }"),
    ("sandbox/allow-http", r#"filter (upload)a { sandbox { allow-http "https://localhost" { ? } } }"#),
    ("source tail", "source tail { path a; format json; ? }"),
    ("source tail/multiline", "source tail { path a; multiline { start a; ? } }"),
    ("source tail/regex", "source tail { path a; format regex; regex { ? } }"),
    ("source syslog", r#"source syslog { listen "127.0.0.1:0"; ? }"#),
    ("source forward", r#"source forward { listen "127.0.0.1:0"; shared-key a; ? }"#),
    ("source forward/user", r#"source forward { listen "127.0.0.1:0"; shared-key a; user { name a; password a; ? } }"#),
    ("source http", r#"source http { listen "127.0.0.1:0"; ? }"#),
    ("source kafka", r#"source kafka { brokers "127.0.0.1:1"; topic a; group a; format json; ? }"#),
    ("source kafka/regex", "source kafka { topic a; format regex; regex { ? } }"),
    ("source kafka/sasl", r#"source kafka { brokers "127.0.0.1:1"; topic a; group a; sasl { username a; password a; ? } }"#),
    ("filter exec", "filter exec { module (upload)a; ? }"),
    ("filter exec/module", "filter exec { module (upload)a { ? } }"),
    ("filter exec/module", r#"filter exec { module "./a.wasm" { ? } }"#),
    ("filter exec/module/sha256", r#"filter exec { module "./a.wasm" { sha256 { ? } } }"#),
    ("filter exec/in-keys", "filter exec { module (upload)a; in-format tsv; in-keys { ? } }"),
    ("filter exec/out-keys", "filter exec { module (upload)a; out-format tsv; out-keys { ? } }"),
    ("filter regex-extractor", r#"filter regex-extractor { regex "(?<a>a)"; ? }"#),
    ("filter regex-filter", "filter regex-filter { drop a; ? }"),
    ("filter retag/when", "filter retag { when a { tag a; ? } }"),
    ("filter search-replace", "filter search-replace { search a; ? }"),
    ("filter static", "filter static { fields a=1; ? }"),
    ("filter throttle", "filter throttle { limit 1; ? }"),
    ("output file", "match { output file { path out; ? } }"),
    ("output file/roll", "match { output file { path out; roll { count 1; ? } } }"),
    ("output forward", r#"match { output forward { endpoint "127.0.0.1:1"; shared-key a; ? } }"#),
    ("output forward/user", r#"match { output forward { endpoint "127.0.0.1:1"; shared-key a; user { name a; password a; ? } } }"#),
    ("output hdfs", r#"match { output hdfs { path "hdfs://127.0.0.1:1/a"; ? } }"#),
    ("output hdfs/roll", r#"match { output hdfs { path "hdfs://127.0.0.1:1/a"; roll { count 1; ? } } }"#),
    ("output http", r#"match { output http { url "https://localhost"; ? } }"#),
    ("output kafka", r#"match { output kafka { brokers "127.0.0.1:1"; topic a; ? } }"#),
    ("output kafka/sasl", r#"match { output kafka { brokers "127.0.0.1:1"; topic a; sasl { username a; password a; ? } } }"#),
    ("output opentsdb", r#"match { output opentsdb { endpoint "https://localhost"; metric a value=a; tags a; ? } }"#),
];

/// Options that are read apart from their neighbours, so that no error lists them.
const UNLISTED: &[(&str, &str)] = &[
    ("output http/tls", "tls"),
    ("output http/secret-header", "secret-header X-Key a"),
    ("output http/basic-auth", "basic-auth a b"),
    ("output opentsdb/tls", "tls"),
    ("output opentsdb/secret-header", "secret-header X-Key a"),
    ("output opentsdb/basic-auth", "basic-auth a b"),
    ("filter regex-filter/keep/field", "keep a field=a"),
    ("filter regex-filter/drop/field", "drop a field=a"),
];

/// Blocks whose names are the user's own.
const FREE: &[&str] = &[
    "filter modify/set",
    "filter regex-extractor/dates",
    "filter static/fields",
    "output http/headers",
    "output kafka/properties",
    "output opentsdb/headers",
    "source kafka/properties",
];

fn join(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}/{name}") }
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The configurations in which `?` stands among the options of this node.
fn forms(path: &str) -> Vec<String> {
    let given = FORMS.iter().filter(|(own, _)| *own == path);
    let given: Vec<String> = given.map(|(_, form)| (*form).into()).collect();
    match path {
        _ if !given.is_empty() => given,
        _ if path.ends_with("/tls") => {
            let is_server = forms(split(path).0)[0].contains("listen");
            let clients = if is_server { r#"client-ca "cert.pem";"# } else { "" };
            vec![with(path, &format!(r#"tls {{ cert "cert.pem"; key "key.pem"; {clients} ? }}"#))]
        }
        _ if path.contains('/') || !path.contains(' ') => {
            vec![with(path, &format!("{} {{ ? }}", split(path).1))]
        }
        _ if path.starts_with("output ") => vec![format!("match {{ {path} {{ ? }} }}")],
        _ => vec![format!("{path} {{ ? }}")],
    }
}

/// A configuration that has `text` for this option, in place of any that its node's form has.
fn with(path: &str, text: &str) -> String {
    let (node, name) = split(path);
    let form = forms(node).remove(0);
    let (before, after) = form.rsplit_once('?').unwrap();
    let (outer, siblings) = before.split_at(before.rfind(['{', '\n']).unwrap() + 1);
    let others =
        siblings.split_inclusive(';').filter(|it| it.trim().split(' ').next() != Some(name));
    format!("{outer}{}{text}{after}", others.collect::<String>())
}

/// The names that an error offers in place of the stranger.
fn offered(error: &str) -> Vec<String> {
    let list = ["the choices are", "expected one of", ", expected "]
        .into_iter()
        .find_map(|words| error.split_once(&format!("`{STRANGER}`"))?.1.split_once(words));
    let list = list.map_or("", |(_, rest)| rest.split([';', '\n']).next().unwrap());
    let names = list.split([':', ',', ' ', '`']).filter(|name| !["", "or"].contains(name));
    names.map(String::from).collect()
}

struct Checker {
    scratch: Scratch,
    /// Fits an error that lists the names, or shows that a value is needed. Any other error could
    /// hide a block.
    conclusive: Regex,
}

impl Checker {
    fn new() -> Checker {
        let scratch = Scratch::new("");
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        scratch.write("cert.pem", made.cert.pem());
        scratch.write("key.pem", made.signing_key.serialize_pem());
        let conclusive = format!("× (unknown \\w+ `{STRANGER}`|invalid type|[^`]* is needed here)");
        Checker { scratch, conclusive: Regex::new(&conclusive).unwrap() }
    }

    fn check(&self, config: &str) -> Ran {
        let config = config.replace("HASH", &"a".repeat(64));
        self.scratch.write("weir.kdl", format!("{config}\nsource tail id=last {{ path a; }}"));
        self.scratch.weir(&["check", "weir.kdl"])
    }

    /// Adds the paths of all options within this one.
    fn explore(&self, path: &str, found: &mut BTreeSet<String>) {
        let mut names = BTreeSet::new();
        for form in forms(path) {
            let (before, after) = form.rsplit_once('?').unwrap();
            let error = self.check(&format!("{before}{STRANGER} 1{after}")).stderr;
            assert!(
                self.conclusive.is_match(&error) || FREE.contains(&path),
                "`{path}` ignores an unknown name, or needs a line in FORMS or FREE: {error}"
            );
            // Any other list is one of values.
            if error.contains(&format!("unknown option `{STRANGER}`")) {
                // A module finds the arguments of an option under `args`.
                let own = offered(&error).into_iter();
                let own = own.filter(|name| name != "args" || !path.contains('/'));
                names.extend(own.map(|name| join(path, &name)));
            }
        }
        for (unlisted, example) in UNLISTED.iter().filter(|(own, _)| split(own).0 == path) {
            let written = join(split(unlisted).0, example.split(' ').next().unwrap());
            let written = if example.contains('=') { path } else { &written };
            self.check(&with(written, example)).exits(0);
            names.insert((*unlisted).into());
        }
        for option in names {
            if !SHARED.contains(&split(&option).1) {
                self.explore(&option, found);
            }
            found.insert(option);
        }
    }
}

/// What the manual says of an option.
struct Entry {
    default: String,
    /// Whether the default is this option's alone.
    has_own_row: bool,
}

/// The options in a section's tables, by their paths below the node that it describes.
fn entries(section: &str) -> BTreeMap<String, Entry> {
    let property = Regex::new(r"(?:^| )([a-z][a-z0-9-]*)=").unwrap();
    let mut entries = BTreeMap::new();
    for (cells, index) in rows(section, "Default") {
        let heads = code_spans(cells[0]);
        let entry = |has_own_row| Entry { default: cells[index].into(), has_own_row };
        for head in &heads {
            let name = head.split([' ', '=']).next().unwrap();
            let braced = head.split_once('{').map_or("", |(_, rest)| rest);
            let inner = braced.split([';', '}']).filter_map(|it| it.split_whitespace().next());
            let inner: Vec<&str> = inner.filter(|it| it.starts_with(char::is_lowercase)).collect();
            let is_alone = heads.len() == 1 && inner.len() <= 1;
            entries.entry(name.to_owned()).or_insert(entry(is_alone && inner.is_empty()));
            entries.extend(inner.iter().map(|inner| (join(name, inner), entry(is_alone))));
            // A property may be named anywhere in the row, as `field=`.
            let spans = cells.iter().flat_map(|cell| code_spans(cell));
            for found in spans.flat_map(|span| property.captures_iter(span)) {
                if !heads.iter().any(|head| head.trim_end_matches('=') == &found[1]) {
                    entries.entry(join(name, &found[1])).or_insert(entry(false));
                }
            }
        }
    }
    entries
}

/// All that the reference leads to.
#[derive(Default)]
struct Manual {
    nodes: BTreeSet<String>,
    options: BTreeMap<String, Entry>,
    /// The text of each node's pages.
    pages: BTreeMap<String, String>,
}

impl Manual {
    /// In the column `Options`, a link whose text is code leads to the table of that inner block.
    fn read() -> Manual {
        let (reference, mut manual) = (Page::read("docs/reference.md"), Manual::default());
        for (cells, index) in rows(&reference.prose(), "Options") {
            let node = code_spans(cells[0]).first().copied().unwrap_or_default();
            manual.nodes.insert(node.into());
            for (text, target) in links(cells[index]) {
                let (file, anchor) = reference.resolve(target);
                let page = Page::read(file);
                let section = page.section(anchor).unwrap_or_else(|| panic!("no {target}"));
                let mut entries = entries(section);
                let mut path = node.to_owned();
                if let [block] = code_spans(text)[..] {
                    let inside = format!("{block}/");
                    if entries.keys().any(|name| name.starts_with(&inside)) {
                        entries.retain(|name, _| name.starts_with(&inside));
                    } else {
                        path = join(node, block);
                    }
                }
                let named = entries.into_iter().map(|(name, entry)| (join(&path, &name), entry));
                // A component's own table comes first, and holds over one that it shares.
                for (path, entry) in named {
                    manual.options.entry(path).or_insert(entry);
                }
                *manual.pages.entry(node.into()).or_default() += &page.prose();
            }
        }
        manual
    }
}

/// The node with a row in the reference that an option belongs to.
fn owner<'a>(manual: &Manual, path: &'a str) -> &'a str {
    let head = path.split_once('/').map(|(head, _)| head);
    head.filter(|head| manual.nodes.contains(*head)).unwrap_or("")
}

/// Compares the manual with the program for these nodes, whose rows `is_covered` picks.
fn compare(nodes: &[String], is_covered: impl Fn(&str) -> bool) {
    let (manual, checker, mut faults) = (Manual::read(), Checker::new(), Vec::new());
    let mut accepted = BTreeSet::new();
    for node in nodes {
        checker.explore(node, &mut accepted);
        if !manual.nodes.contains(node) {
            faults.push(format!("`{node}` is not in the reference"));
        }
    }
    let rows = manual.nodes.iter().filter(|node| is_covered(node));
    let strays = rows.filter(|node| !nodes.contains(node) && !accepted.contains(*node));
    faults.extend(strays.map(|node| format!("`{node}` is in the reference, and does not exist")));
    let missing = accepted.iter().filter(|path| !manual.options.contains_key(*path));
    faults.extend(missing.map(|path| format!("`{path}` is not documented")));

    for (path, entry) in &manual.options {
        let node = owner(&manual, path);
        let below = path.strip_prefix(node).unwrap();
        let is_shared = below.split('/').any(|name| SHARED.contains(&name));
        if !is_covered(node) || is_shared {
            continue;
        }
        if !accepted.contains(path) {
            faults.push(format!("`{path}` is documented, and does not exist"));
        } else if entry.default.is_empty() {
            faults.push(format!("`{path}` has no default: write one, `none` or `required`"));
        } else if let ([value], true) = (&code_spans(&entry.default)[..], entry.has_own_row) {
            let name = split(path).1;
            if entry.default == format!("`{value}`") {
                let ran = checker.check(&with(path, &format!("{name} {value}")));
                if ran.code != Some(0) {
                    faults.push(format!("`{path}` refuses its default: {}", ran.stderr));
                }
            }
            if value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
                let error = checker.check(&with(path, &format!("{name} {STRANGER}"))).stderr;
                let named = code_spans(&manual.pages[node]);
                let is_named =
                    |word: &str| named.iter().any(|it| it.split(' ').any(|it| it == word));
                let unnamed = offered(&error).into_iter().filter(|word| !is_named(word));
                faults.extend(unnamed.map(|word| format!("`{path}` also takes `{word}`")));
            }
        }
    }
    assert_none(&faults);
}

fn compare_kinds(role: &str, config: &str) {
    let kinds = offered(&Checker::new().check(&config.replace('?', STRANGER)).stderr);
    assert!(!kinds.is_empty());
    let nodes: Vec<String> = kinds.iter().map(|kind| format!("{role} {kind}")).collect();
    compare(&nodes, |node| node.starts_with(&format!("{role} ")));
}

#[test]
fn sources_are_documented_as_they_are() {
    compare_kinds("source", "source ?");
}

#[test]
fn filters_are_documented_as_they_are() {
    compare_kinds("filter", "filter ?");
}

#[test]
fn outputs_are_documented_as_they_are() {
    compare_kinds("output", "match { output ?; }");
}

#[test]
fn the_file_and_its_blocks_are_documented_as_they_are() {
    compare(&["", "queue", "sandbox"].map(String::from), |node| !node.contains(' '));
}

#[test]
fn options_for_the_host_are_documented_as_they_are() {
    let (checker, mut accepted) = (Checker::new(), BTreeSet::new());
    for role in ["source ?", "filter ?", "match { filter ?; }", "match { output ?; }"] {
        for module in [r#""./a.wasm""#, "(upload)a"] {
            let config = role.replace('?', &format!("{module} {STRANGER}=1"));
            accepted.extend(offered(&checker.check(&config).stderr));
        }
    }
    let reference = Page::read("docs/reference.md");
    let documented = entries(reference.section("in-any-component").unwrap());
    assert_eq!(accepted, documented.into_keys().collect());
}
