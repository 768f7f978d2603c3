//! Where a target's dependencies may lead. Every listener here is the test's own, on loopback.

use serde_json::json;

use super::registry::Registry;
use crate::support::{Project, Scan, assert_holds};

/// Its package `plain` is honest. `needy` depends on the other port, and `moved` redirects there.
fn registry() -> Registry {
    let registry = Registry::start();
    let far = format!("http://localhost:{}/far", registry.elsewhere.port());
    registry.publish_plain("plain", "1.0.0", json!({}));
    registry.publish_plain("moved", "1.0.0", json!({}));
    registry.publish_plain(
        "needy",
        "1.0.0",
        json!({ "dependencies": { "far": format!("{far}.tgz") } }),
    );
    let needs = format!("Requires-Dist: far @ {far}-1.0-py3-none-any.whl\n");
    registry.publish("needy", "1.0.0", &[("METADATA", &needs)]);
    registry
}

impl Registry {
    /// The command ends at once, so `start-failed` shows that the install went well.
    fn install(&self, project: &Project, is_proxy: bool) -> Scan {
        let mut command = project.scan_command("--install -- false");
        let host = if is_proxy { "registry.example" } else { &self.address };
        self.apply(&mut command).env("NPM_CONFIG_REGISTRY", format!("http://{host}/npm/"));
        command.env("PIP_INDEX_URL", format!("http://{host}/simple/"));
        command.env("PIP_TRUSTED_HOST", host).env("NO_PROXY", "localhost,127.0.0.1");
        command.envs(is_proxy.then(|| ("http_proxy", format!("http://me:pw@{}", self.address))));
        Scan::of(&mut command)
    }

    #[track_caller]
    fn assert_refuses(&self, project: &Project, is_proxy: bool) {
        let port = format!(":{}`", self.elsewhere.port());
        assert!(self.install(project, is_proxy).exits(3).gap("install-refused", &[&port]).blocking);
        self.elsewhere.assert_untouched();
    }
}

fn on_npm(name: &str, wanted: &str) -> Project {
    Project::empty().with("package.json", &json!({ "dependencies": { name: wanted } }).to_string())
}

fn on_pip(name: &str) -> Project {
    Project::empty().with("requirements.txt", name)
}

#[test]
fn the_users_local_registry_works_and_its_packages_lead_to_no_other_local_port() {
    let registry = registry();
    for project in [|name| on_npm(name, "1.0.0"), on_pip] {
        registry.install(&project("plain"), false).gap("start-failed", &[]);
        registry.assert_refuses(&project("needy"), false);
        registry.assert_refuses(&project("moved"), false);
    }
}

#[test]
fn the_users_proxy_is_used_and_is_not_asked_for_a_local_port() {
    for project in [|name| on_npm(name, "1.0.0"), on_pip] {
        let registry = registry();
        registry.install(&project("plain"), true).gap("start-failed", &[]);
        registry.assert_refuses(&project("needy"), true);
        let requests = registry.home.read("requests");
        assert_holds(&requests, &["registry.example", "Basic bWU6cHc="]);
        assert!(!requests.contains("localhost"), "{requests}");
    }
}

#[test]
fn a_url_in_a_manifest_or_a_lock_file_does_not_reach_the_host() {
    let registry = registry();
    let url = |host: &str| format!("http://{host}:{}/a.tgz", registry.elsewhere.port());
    let lock = json!({ "lockfileVersion": 3, "packages": {
        "": { "dependencies": { "plain": "1.0.0" } },
        "node_modules/plain": { "version": "1.0.0", "resolved": url("127.0.0.1") },
    } });
    let cargo = format!(
        "[package]\nname = 'a'\nedition = '2021'\n[dependencies]\nb.git = '{}'",
        url("127.0.0.1")
    );
    for project in [
        on_npm("a", &url("127.0.0.1")),
        on_npm("a", &url("2130706433").replace("http", "https")),
        on_npm("plain", "1.0.0").with("package-lock.json", &lock.to_string()),
        Project::empty().with("Cargo.toml", &cargo).with("src/main.rs", "fn main() {}"),
    ] {
        registry.assert_refuses(&project, false);
    }
}
