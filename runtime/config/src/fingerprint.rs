//! Bytes that are the same for two nodes only if they mean the same, so that a reload can tell
//! what has changed. Comments, spacing and the place in the file play no part.

use crate::{Component, FromNode, Node};
use std::io::Write;
use std::path::PathBuf;

/// The options of `tls` that name files.
const PEM_FILES: [&str; 4] = ["cert", "key", "ca", "client-ca"];
const HADOOP_FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];

impl Node {
    fn fingerprint(&self, parent: &str, out: &mut Vec<u8>) {
        let values: Vec<_> = self.arguments.iter().map(|it| (&it.value, it.upload)).collect();
        let _ = write!(out, "{:?}{values:?}{}(", self.name, self.children.is_some());
        let path = || PathBuf::from_node(self).into_iter();
        let files: Vec<PathBuf> = match (parent, &*self.name) {
            ("tls", name) if PEM_FILES.contains(&name) => path().collect(),
            ("hdfs", "config-dir") => {
                path().flat_map(|folder| HADOOP_FILES.map(|name| folder.join(name))).collect()
            }
            _ => Vec::new(),
        };
        // Whoever reads the option reports a file that is missing.
        for content in files.iter().map(|file| std::fs::read(file).unwrap_or_default()) {
            out.extend(content.len().to_le_bytes());
            out.extend(content);
        }
        self.members().for_each(|member| member.fingerprint(&self.name, out));
        out.push(b')');
    }

    /// The fingerprint of its members with these names.
    fn fingerprint_of(&self, names: &[&str], out: &mut Vec<u8>) {
        let named = self.members().filter(|member| names.contains(&&*member.name));
        named.for_each(|member| member.fingerprint(&self.name, out));
    }
}

impl Component {
    /// All that decides how it runs, with the content of the certificates that it names. Its
    /// filters, its pattern and the bytes of its module are left out.
    pub fn fingerprint(&self) -> Vec<u8> {
        let mut out = format!("{:?}{:?}", self.place().folder(), self.module_file()).into_bytes();
        out.push(u8::from(matches!(self.kind, crate::Kind::Upload { .. })));
        self.options.fingerprint("", &mut out);
        self.host.fingerprint_of(&["sandbox", "queue"], &mut out);
        out
    }

    /// For a listener: what a connection has had to show in order to be let in.
    pub fn admission(&self) -> Vec<u8> {
        let mut out = self.options.name.clone().into_bytes();
        self.options.fingerprint_of(&["shared-key", "user"], &mut out);
        if let Some(tls) = self.options.member("tls") {
            out.push(b'+');
            tls.fingerprint_of(&["client-ca", "client-cert"], &mut out);
        }
        out
    }
}
