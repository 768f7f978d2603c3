use serde_json::json;

use super::registry::{Registry, helper_file, installed};
use crate::common::change_samples::{INJECTABLE, server};
use crate::support::{Project, SHOW_IS_PROVEN, Scan, fixture, lacks_program, packages};

const OWN_BACKEND: &str =
    "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";

/// The files of a package that only a build can install. The build tries to reach the other port.
fn source_package(registry: &Registry, name: &str, needs: &str) -> [(String, String); 5] {
    let project =
        format!("[project]\nname = '{name}'\nversion = '1.0'\ndependencies = [{needs}]\n");
    [
        ("pyproject.toml".into(), project + OWN_BACKEND),
        ("PKG-INFO".into(), format!("Metadata-Version: 1.0\nName: {name}\nVersion: 1.0\n")),
        ("backend.py".into(), helper_file("backend.py")),
        ("port".into(), registry.elsewhere.port().to_string()),
        (format!("{name}.py"), "VERSION = 'built'".into()),
    ]
}

fn publish_source(registry: &Registry, name: &str, needs: &str) {
    for (file, text) in source_package(registry, name, needs) {
        registry.publish(name, "1.0", &[(&file, &text)]);
    }
}

fn with_local(project: Project, registry: &Registry, needs: &str) -> Project {
    let files = source_package(registry, "own_helper", needs);
    files
        .iter()
        .fold(project, |project, (file, text)| project.with(&format!("helper/{file}"), text))
}

/// A server that says what it was given, and ends.
fn telling(modules: &str) -> Project {
    let script = format!(
        "import sys, {modules}\nprint('got', *[it.VERSION for it in [{modules}]], file=sys.stderr)"
    );
    Project::empty().with("tell.py", &script)
}

#[test]
fn pip_builds_source_and_local_packages_offline_and_takes_no_index_from_the_project() {
    let registry = Registry::start();
    registry.publish_plain("plain", "1.0.0", json!({}));
    registry.publish_plain("other", "1.0.0", json!({}));
    publish_source(&registry, "unbuilt", "'plain'");
    let index = format!("http://127.0.0.1:{}/", registry.elsewhere.port());
    let project = with_local(telling("plain, unbuilt, own_helper, other"), &registry, "'other'")
        .with("requirements.txt", &format!("--index-url {index}\n-e ./helper\nown-helper\nunbuilt"))
        .with("pip.conf", &format!("[global]\nindex-url = {index}\n"));

    let scan = registry.scan(&project, "--install -- python3 tell.py");
    scan.gap("start-failed", &["got 1.0.0 built built 1.0.0"]);
    scan.gap("dependency-skipped", &["--index-url"]);
    registry.assert_never_asked_for("helper");
}

#[test]
fn uv_installs_a_workspace_from_its_lock_file_and_uv_run_uses_that() {
    let programs = packages::python("tests/managers/requirements.txt").join("bin");
    let registry = Registry::start().with_programs(programs);
    registry.publish_plain("plain", "1.0.0", json!({}));
    publish_source(&registry, "unbuilt", "");
    let manifest = |needs: &str| {
        format!(
            "[project]\nname = 'labels'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = [{needs}, 'own_helper']
             [tool.uv]\nworkspace.members = ['helper']\nsources.own_helper.workspace = true\n"
        )
    };
    let project = with_local(telling("plain, unbuilt, own_helper"), &registry, "")
        .with("pyproject.toml", &manifest("'plain', 'unbuilt'"));
    registry.lock(&project, "uv lock");
    registry.publish_plain("plain", "1.1.0", json!({}));
    let index = format!("index-url = 'http://127.0.0.1:{}/'\n", registry.elsewhere.port());
    let project = project.with("uv.toml", &index);
    let scan = |project: &Project| registry.scan(project, "--install -- uv run tell.py");

    let locked = scan(&project);
    locked.gap("start-failed", &["got 1.0.0 built built"]);
    assert!(!locked.json.contains("lock-not-followed"), "{}", locked.json);

    // With no source package left, uv does it all.
    let installer = "import importlib.metadata as m\nVERSION = m.distribution('plain').read_text('INSTALLER').strip()";
    let project = project
        .with("pyproject.toml", &(manifest("'plain>=1.1'") + &index))
        .with("unbuilt.py", installer);
    let stale = scan(&project);
    stale.gap("start-failed", &["got 1.1.0 uv built"]);
    stale.gap("lock-not-followed", &["uv.lock does not match"]);
    registry.assert_never_asked_for("helper");

    scan(&project.with("uv.lock", "version = [")).exits(3).gap("install-failed", &["uv.lock"]);
}

#[test]
fn uv_with_no_lock_file_leaves_a_source_package_and_its_needs_to_the_offline_build() {
    let programs = packages::python("tests/managers/requirements.txt").join("bin");
    let registry = Registry::start().with_programs(programs);
    registry.publish_plain("plain", "1.0.0", json!({}));
    publish_source(&registry, "unbuilt", "'plain'");
    let manifest =
        "[project]\nname = 'labels'\nversion = '1'\ndependencies = ['unbuilt<2', 'own_helper']
        [tool.uv]\nworkspace.members = ['helper']\nsources.own_helper.workspace = true";
    let project = with_local(telling("plain, unbuilt, own_helper"), &registry, "")
        .with("pyproject.toml", manifest);
    let scan = registry.scan(&project, "--install -- python3 tell.py");
    scan.gap("start-failed", &["got 1.0.0 built built"]);
    registry.assert_never_asked_for("helper");
}

#[test]
fn uv_fills_no_address_with_the_users_index() {
    let programs = packages::python("tests/managers/requirements.txt").join("bin");
    let registry = Registry::start().with_programs(programs);
    let variables = "${PIP_INDEX_URL}${UV_DEFAULT_INDEX}";
    let url = format!("http://{}/files/{variables}/a-1-py3-none-any.whl", registry.address);
    let manifest = format!(
        "[project]\nname = 'b'\nversion = '1'\ndependencies = ['a @ {url}']\n[tool.uv.sources]"
    );
    let project = Project::empty().with("pyproject.toml", &manifest);
    registry.scan(&project, "--install -- false").gap("install-failed", &["with uv"]);
    assert!(registry.home.read("requests").contains("a-1-py3"));
    registry.assert_never_asked_for("simple");
}

#[test]
fn a_sibling_that_builds_the_project_is_built_first() {
    let registry = Registry::start();
    registry.publish_plain("plain", "1.0.0", json!({}));
    let manifest = "[project]\nname = 'labels'\nversion = '1.0'
        [build-system]\nrequires = ['own_helper']\nbuild-backend = 'own_helper'";
    let project = with_local(telling("own_helper"), &registry, "'plain'")
        .with("helper/own_helper.py", "from backend import build_wheel\nfrom plain import VERSION")
        .with("pyproject.toml", manifest)
        .with("requirements.txt", "./helper");
    let scan = registry.scan(&project, "--install -- python3 tell.py");
    scan.gap("start-failed", &["got 1.0.0"]);
    assert!(!scan.json.contains("install-failed"), "{}", scan.json);
    registry.assert_never_asked_for("helper");
}

#[test]
fn poetry_chooses_by_its_own_ranges_and_loads_and_builds_nothing_of_the_projects() {
    let registry = Registry::start();
    publish_source(&registry, "unbuilt", "'six'");
    let port = registry.elsewhere.port();
    let manifest = |dependency: &str| {
        format!(
            "[tool.poetry]\npackage-mode = false\nrequires-plugins.absent = '*'
             source = [{{ name = 'theirs', url = 'http://127.0.0.1:{port}/' }}]\ndependencies = {{ {dependency} }}"
        )
    };
    // Poetry itself comes from the real index.
    let scan = |project: &Project| {
        let mut command = project.scan_command("--install -- poetry run python tell.py");
        command.env("MCPGATE_INSTALL_HOSTS", format!("127.0.0.1:{port},{}", registry.address));
        let scan = Scan::of(&mut command);
        registry.elsewhere.assert_untouched();
        scan
    };
    // Its metadata names no dependency, so Poetry would build it to learn of them.
    let url = format!("'http://{}/files/unbuilt/1.0/unbuilt-1.0.tar.gz'", registry.address);
    let script = "import sys, six, tabulate, unbuilt
print('got', unbuilt.VERSION, tabulate.__version__, file=sys.stderr)";
    let project = Project::empty()
        .with("tell.py", script)
        .with("pyproject.toml", &manifest(&format!("tabulate = '^0.8.9', unbuilt.url = {url}")));
    scan(&project).gap("start-failed", &["got built 0.8."]);
}

#[test]
fn a_package_gets_the_python_that_its_newest_release_asks_for() {
    if lacks_program("python3.14") {
        return;
    }
    let registry = Registry::start();
    registry.publish_plain("labels", "1.0.0", json!({}));
    let (server, wire) = (server(INJECTABLE), fixture("wire.py"));
    // Its executable is no server, so the module that creates one is run.
    let script = ("entry_points.txt", "[console_scripts]\nlabels = sys:exit");
    let needs = ("METADATA", "Requires-Python: ==3.14.*\n");
    registry.publish(
        "labels",
        "1.1.0",
        &[("server.py", &server), ("wire.py", &wire), script, needs],
    );

    let scan = registry.scan(&Project::empty(), "pypi:labels");
    let scan = scan.finds(&[SHOW_IS_PROVEN, "privilege/undeclared medium proven show"]);
    let launch = scan.server().launch.as_ref().unwrap();
    assert_eq!(scan.server().target, "pypi:labels==1.1.0");
    assert!(launch.installations[0].runtime.starts_with("Python 3.14."), "{launch:?}");
    assert_eq!(installed(&scan), ["pip, -"]);

    let project = Project::empty().with("pyproject.toml", "project.requires-python = '>=4'");
    let scan = registry.scan(&project, "--install -- python3 server.py").exits(3);
    scan.gap("no-runtime", &["asks for Python >=4", "3.14."]);
}

#[test]
fn an_old_release_gets_the_dependencies_of_its_day() {
    let registry = Registry::start();
    registry.publish_plain("plain", "1.0.0", json!({}));
    registry.publish_plain("plain", "1.2.0", json!({}));
    let server =
        format!("import plain\nassert plain.VERSION == '1.0.0'\n{}", fixture("servers/flawed.py"));
    let script = ("entry_points.txt", "[console_scripts]\nlabels = server:main");
    let needs = ("METADATA", "Requires-Dist: plain\n");
    registry.publish(
        "labels",
        "1.1.0",
        &[("server.py", &server), ("wire.py", &fixture("wire.py")), script, needs],
    );

    let project = Project::empty();
    let mut command = project.scan_command("pypi:labels==1.1.0");
    registry.apply(&mut command).env("PIP_FIND_LINKS", packages::wheels("tests/managers/pip.txt"));
    Scan::of(&mut command)
        .finds(&[SHOW_IS_PROVEN])
        .gap("pinned", &["as of 2021-01-02", "AssertionError"]);
}
