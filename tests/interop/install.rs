//! Installs what the tests run into `target/interop`, once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use weir_test_support::{Ran, weir};

/// The folder that `install` has filled. It is filled again only when `pins` changes.
pub fn installed(name: &str, pins: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let all = weir().parent().unwrap().with_file_name("interop");
    fs::create_dir_all(&all).unwrap();
    let lock = File::create(all.join(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    let (folder, stamp) = (all.join(name), all.join(format!("{name}.pins")));
    if !folder.exists() || fs::read_to_string(&stamp).ok().as_deref() != Some(pins) {
        let _ = fs::remove_file(&stamp);
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        install(&folder);
        fs::write(stamp, pins).unwrap();
    }
    folder
}

/// The class path of these `group:artifact:version` from Maven Central, with all that they need.
pub fn maven(name: &str, artifacts: &[&str]) -> String {
    let dependency = |artifact: &&str| {
        let element = |(name, value)| format!("<{name}>{value}</{name}>");
        let names = ["groupId", "artifactId", "version", "classifier"].into_iter();
        let elements: String = names.zip(artifact.split(':')).map(element).collect();
        format!("<dependency>{elements}</dependency>")
    };
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>weir</groupId>\
         <artifactId>{name}</artifactId><version>0</version>\
         <dependencies>{}</dependencies></project>",
        artifacts.iter().map(dependency).collect::<String>()
    );
    let folder = installed(name, &pom, |folder| {
        fs::write(folder.join("pom.xml"), &pom).unwrap();
        let mut mvn = Command::new("mvn");
        mvn.current_dir(folder).env("MAVEN_OPTS", CHEAP_JVM.join(" ")).args([
            "--batch-mode",
            "--quiet",
            "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies",
            "-DincludeScope=runtime",
            "-Dmdep.prependGroupId=true",
            "-DoutputDirectory=lib",
        ]);
        Ran::of(&mut mvn).exits(0);
    });
    format!("{}/lib/*", folder.display())
}

/// These JVMs live for a minute and share few cores, so they are not worth optimising for.
const CHEAP_JVM: [&str; 4] =
    ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

/// `java` with this class path. Further options, the main class and its arguments follow.
pub fn java(class_path: &str) -> Command {
    let mut java = Command::new("java");
    java.args(CHEAP_JVM).args(["-Djava.net.preferIPv4Stack=true", "-cp", class_path]);
    java
}
