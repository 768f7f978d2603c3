use std::fs;

use super::registry::{Registry, installed};
use crate::support::{Project, SHOW_IS_PROVEN, Scan, fixture};

fn manifest(name: &str, rest: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n{rest}")
}

#[test]
fn a_member_is_built_in_a_copy_with_its_sibling_and_a_git_dependency() {
    let registry = Registry::start();
    let far = Project::empty()
        .with("Cargo.toml", &manifest("far", ""))
        .with("src/lib.rs", "")
        .committed();
    fs::rename(far.file(".git"), registry.home.file("far.git")).unwrap();
    let port = registry.elsewhere.port();
    let needs = format!(
        "[dependencies]\nown.path = '../own'\nfar.git = 'http://{}/git/far.git'",
        registry.address
    );
    let project = Project::empty()
        .with("Cargo.toml", "[workspace]\nresolver = '2'\nmembers = ['crates/*']")
        .with("Cargo.lock", "version = 4\n")
        .with(".cargo/config.toml", &format!("http.proxy = '127.0.0.1:{port}'"))
        .with("crates/own/Cargo.toml", &manifest("own", ""))
        .with("crates/own/src/lib.rs", "")
        .with("crates/labels/Cargo.toml", &manifest("labels", &needs))
        .with("crates/labels/server.json", r#"{"name": "io.example/labels", "packages": []}"#)
        .with(
            "crates/labels/src/main.rs",
            &format!("{}\nuse {{far as _, own as _}};", fixture("servers/flawed.rs")),
        );
    project.scan("crates/labels").exits(3).gap("no-command", &["`--install`"]);

    let (before, mut command) =
        (project.contents(), project.scan_command("--install crates/labels"));
    command.env("MCPGATE_INSTALL_HOSTS", format!("127.0.0.1:{port},{}", registry.address));
    let scan = Scan::of(&mut command).finds(&[SHOW_IS_PROVEN]);
    scan.gap("lock-not-followed", &["Cargo.lock does not match"]);
    assert_eq!(installed(&scan), ["Cargo, Cargo.lock"]);
    registry.elsewhere.assert_untouched();
    assert!(project.contents() == before);
}
