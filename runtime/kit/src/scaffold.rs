//! A new module from a template.

use crate::{Kind, Language, module_name, sdk};
use anyhow::{Result, ensure};
use std::path::Path;

/// Fills a folder with a working module and its samples, and overwrites nothing.
///
/// In a template, `{{name}}` stands for the module's name, and a file's `.in` is left off.
pub fn scaffold(folder: &Path, language: &'static Language, kind: Kind) -> Result<()> {
    let template = format!("guest-sdk/{}/templates/{kind}", language.name);
    let samples = format!("runtime/kit/samples/{kind}");
    let own = sdk::under(&template)
        .map(|(path, content)| (folder.join(path.strip_suffix(".in").unwrap_or(path)), content));
    let mut files: Vec<_> = own.collect();
    ensure!(!files.is_empty(), "there is no template of a {} {kind}", language.name);
    let place = |(path, content)| (folder.join("samples").join(path), content);
    files.extend(sdk::under(&samples).map(place));

    // A fresh clone may come with one, and the user's own is as good.
    files.retain(|(path, _)| !(path.ends_with(".gitignore") && path.exists()));
    for (path, _) in &files {
        ensure!(path.symlink_metadata().is_err(), "{} exists already", path.display());
    }
    let name = module_name(folder);
    for (path, content) in files {
        sdk::write(&path, String::from_utf8_lossy(content).replace("{{name}}", &name).as_bytes())?;
    }
    sdk::copy(language, &folder.canonicalize()?)?;
    Ok(())
}
