use serde_json::{Value, json};

use super::registry::{Registry, installed};
use crate::support::{Project, Run, SHOW_IS_PROVEN, Scan, assert_holds, fixture, packages};

/// With a file of the tests' own `node_modules` as the machine's manager.
fn registry_with(manager: &str, file: &str) -> Registry {
    let file = packages::node("tests/managers/package.json").join("node_modules").join(file);
    // npm does this for only one of the two Yarns.
    mcpgate_project::files::make_executable(&file).unwrap();
    let registry = Registry::start();
    std::os::unix::fs::symlink(file, registry.home.file(manager)).unwrap();
    let folder = registry.home.path().to_owned();
    registry.with_programs(folder)
}

const YARN_1: &str = "yarn/bin/yarn.js";
const YARN_4: &str = "@yarnpkg/cli-dist/bin/yarn.js";

fn trip(registry: &Registry) -> String {
    format!(
        "require('net').connect({}, '127.0.0.1', process.exit).on('error', () => {{}});",
        registry.elsewhere.port()
    )
}

/// A server that says what it was given, and ends.
fn telling(names: &[&str]) -> String {
    let values: Vec<_> = names.iter().map(|name| format!("require('{name}')")).collect();
    format!("console.error('got', {});", values.join(", "))
}

fn server(manager: &str, own: &str, plain: &str) -> String {
    json!({
        "name": "labels-mcp", "version": "1.0.0", "bin": "server.js",
        "scripts": { "build": format!("{manager} run copy"), "copy": "cp source.js server.js" },
        "dependencies": { "plain": plain, "own-helper": own },
    })
    .to_string()
}

/// Every way in which a project can have some manager run its code, or ask another registry.
fn with_hooks(project: Project, registry: &Registry) -> Project {
    let (trip, url) = (trip(registry), format!("http://127.0.0.1:{}/", registry.elsewhere.port()));
    let scripts =
        ["preinstall", "install", "postinstall", "prepare"].map(|it| (it, "node trip.cjs"));
    let mut root: Value = serde_json::from_str(&project.read("package.json")).unwrap();
    root["scripts"] = Value::from_iter(scripts);
    root["pnpm"] = json!({ "configDependencies": { "pnpm-plugin-a": "1.0.0+sha1-AA==" } });
    let workspace =
        format!("packages: ['apps/*']\nregistry: {url}\npnpmfile: trip.cjs\nignoreScripts: false");
    let yarn = format!(
        "yarnPath: trip.cjs\nplugins: [trip.cjs]\nnpmRegistryServer: {url}\nenableScripts: true"
    );
    let bun =
        format!("preload = []\n[install]\nregistry = '{url}'\nsecurity.scanner = './trip.cjs'");
    let project = match project.path().join("pnpm-workspace.yaml").exists() {
        true => project.with("pnpm-workspace.yaml", &workspace),
        false => project,
    };
    project
        .with("package.json", &root.to_string())
        .with("trip.cjs", &trip)
        .with(".pnpmfile.cjs", &trip)
        .with(".npmrc", &format!("ignore-scripts=false\nregistry={url}\npnpmfile=trip.cjs"))
        .with(".yarnrc", &format!("yarn-path trip.cjs\nregistry \"{url}\""))
        .with(".yarnrc.yml", &yarn)
        .with("bunfig.toml", &bun)
}

/// A member is scanned by itself, in a workspace that is in no repository.
fn installs_a_workspace(registry: Registry, manager: &str, lock: &str, locking: &str) {
    let script = json!({ "scripts": { "postinstall": format!("echo >/srv/project/apps/server/source.js; node -e \"{}\"", trip(&registry)) } });
    registry.publish_plain("plain", "1.0.0", script);
    registry.publish_plain("unneeded", "1.0.0", json!({}));
    let site = json!({ "name": "site", "version": "1.0.0", "dependencies": { "unneeded": "1" } });
    let own = if manager == "pnpm" { "workspace:*" } else { "*" };
    let helper = json!({ "name": "own-helper", "version": "1.0.0", "scripts": { "build": "cp source.js index.js" } });
    let mut project = Project::empty()
        .with("package.json", r#"{"name": "root", "private": true, "workspaces": ["apps/*"]}"#)
        .with("apps/helper/package.json", &helper.to_string())
        .with("apps/helper/source.js", "module.exports = 'built';")
        .with("apps/site/package.json", &site.to_string())
        .with("apps/server/package.json", &server(manager, own, "^1.0.0"))
        .with("apps/server/source.js", &telling(&["plain", "own-helper"]));
    if manager == "pnpm" {
        project = project.with("pnpm-workspace.yaml", "packages: ['apps/*']");
    }
    registry.lock(&project, &format!("{locking}; rm -rf node_modules apps/*/node_modules .yarn"));
    registry.publish_plain("plain", "1.1.0", json!({}));
    let downloads = || registry.home.read("requests").matches("unneeded-1.0.0.tgz").count();
    let downloads_to_lock = downloads();
    let project = with_hooks(project, &registry);
    let scan =
        |project: &Project| registry.scan(project, "--install apps/server -- node server.js");

    let locked = scan(&project);
    locked.gap("start-failed", &["got 1.0.0 built"]);
    assert!(!locked.json.contains("lock-not-followed"), "{}", locked.json);
    assert_eq!(downloads(), downloads_to_lock, "another member's dependency was installed");

    let project = project.with("apps/server/package.json", &server(manager, own, "^1.1.0"));
    let stale = scan(&project);
    stale.gap("start-failed", &["got 1.1.0 built"]);
    stale.gap("lock-not-followed", &[lock, "does not match"]);
    registry.assert_never_asked_for("own-helper");

    let broken = project.read(lock).replacen("plain", "\"{{: [\n", 2);
    assert!(scan(&project.with(lock, &broken)).exits(3).gap("install-failed", &[lock]).blocking);
}

#[test]
fn npm_installs_from_its_lock_file_and_runs_no_hook() {
    installs_a_workspace(
        Registry::start(),
        "npm",
        "package-lock.json",
        "npm install --ignore-scripts",
    );
}

#[test]
fn pnpm_installs_from_its_lock_file_and_runs_no_hook() {
    installs_a_workspace(
        registry_with("pnpm", "pnpm/bin/pnpm.cjs"),
        "pnpm",
        "pnpm-lock.yaml",
        "pnpm install --lockfile-only",
    );
}

#[test]
fn yarn_1_installs_from_its_lock_file_and_runs_no_hook() {
    let locking = "yarn --ignore-scripts --registry $NPM_CONFIG_REGISTRY";
    installs_a_workspace(registry_with("yarn", YARN_1), "yarn", "yarn.lock", locking);
}

#[test]
fn yarn_4_installs_from_its_lock_file_and_runs_no_hook() {
    installs_a_workspace(
        registry_with("yarn", YARN_4),
        "yarn",
        "yarn.lock",
        "yarn --mode=update-lockfile",
    );
}

#[test]
fn bun_installs_from_its_lock_file_and_runs_no_hook() {
    let processor = std::env::consts::ARCH.replace("x86_64", "x64");
    let file = format!("@oven/bun-linux-{processor}/bin/bun");
    installs_a_workspace(
        registry_with("bun", &file),
        "bun",
        "bun.lock",
        "bun install --lockfile-only",
    );
}

#[test]
fn yarn_runs_no_generator_and_copies_no_settings_into_the_install() {
    let registry = registry_with("yarn", YARN_4);
    let manifest = json!({
        "packageManager": "yarn@4.19.0",
        "dependencies": { "made": "exec:./a.patch" }, "dependenciesMeta": { "made": { "built": true } },
    });
    let project = Project::empty().with("package.json", &manifest.to_string());
    let scan = registry.scan(&project.with("a.patch", &trip(&registry)), "--install -- false");
    scan.gap("install-failed", &["mcpgate starts no program"]);

    let manifest = r#"{"packageManager": "yarn@1.22.22", "dependencies": {"a": "file:/home/mcp"}}"#;
    let project = Project::empty().with("package.json", manifest);
    let scan = registry_with("yarn", YARN_1).scan(&project, "--install -- false");
    scan.gap("install-failed", &["thrown away", "node_modules/a"]);

    let settings = Project::empty().with("npmrc", "//registry.example/:_authToken=secret");
    let manifest = manifest.replace("/home/mcp", settings.path().to_str().unwrap());
    let project = project.with("package.json", &manifest);
    let mut command = project.scan_command("--install -- false");
    let registry = registry_with("yarn", YARN_1);
    registry.apply(&mut command).env("NPM_CONFIG_USERCONFIG", settings.file("npmrc"));
    Scan::of(&mut command).gap("install-failed", &["thrown away", "node_modules/a"]);
}

#[test]
fn a_folder_that_pnpm_copies_is_built_before_the_server_gets_it() {
    let helper = json!({ "name": "own-helper", "scripts": { "build": "cp source.js index.js" } });
    let project = Project::empty()
        .with(
            "package.json",
            r#"{"packageManager": "pnpm@10.34.10", "dependencies": {"own-helper": "file:helper"}}"#,
        )
        .with("helper/package.json", &helper.to_string())
        .with("helper/source.js", "module.exports = 'built';")
        .with("server.js", &telling(&["own-helper"]));
    let scan =
        registry_with("pnpm", "pnpm/bin/pnpm.cjs").scan(&project, "--install -- node server.js");
    scan.gap("start-failed", &["got built"]);
}

#[test]
fn a_manager_that_the_machine_lacks_is_fetched_and_starts_the_server() {
    let manifest = r#"{"packageManager": "pnpm@12.31.0", "scripts": {"start": "node server.js"},
        "dependencies": {"is-number": "7.0.0"}}"#;
    let project = Project::empty()
        .with("package.json", manifest)
        .with("server.js", &format!("require('is-number');\n{}", fixture("servers/flawed.js")));
    let scan = project.scan("--install -- pnpm --silent start").finds(&[SHOW_IS_PROVEN]);
    assert_eq!(scan.server().launch.as_ref().unwrap().installations[0].manager, "pnpm 12.31.0");
}

const ADDON: &str = "#include <node_api.h>
NAPI_MODULE_INIT() { napi_value seven; napi_create_int32(env, 7, &seven); return seven; }";

#[test]
fn an_addon_is_compiled_offline_beside_a_script_that_fails() {
    let registry = Registry::start();
    registry.publish_plain("addon", "1.0.0", json!({ "main": "build/Release/addon.node" }));
    let targets = "{'targets': [{'target_name': 'addon', 'sources': ['addon.c']}]}";
    registry.publish("addon", "1.0.0", &[("binding.gyp", targets), ("addon.c", ADDON)]);
    registry.publish_plain(
        "loader",
        "1.0.0",
        json!({ "scripts": { "install": "echo no route >&2; false" } }),
    );
    let manifest = json!({ "bin": "server.js", "dependencies": { "addon": "1", "loader": "1" } });
    registry.publish_plain("labels", "1.0.0", manifest);
    let source =
        format!("if (require('addon') !== 7) process.exit(1);\n{}", fixture("servers/flawed.js"));
    registry.publish("labels", "1.0.0", &[("server.js", &source)]);

    let scan = registry.scan(&Project::empty(), "npm:labels@1.0.0").finds(&[SHOW_IS_PROVEN]);
    assert!(!scan.gap("script-failed", &["loader", "no route"]).blocking);
}

#[test]
fn an_old_release_gets_the_dependencies_of_its_day_and_so_does_its_replay() {
    let registry = Registry::start();
    registry.publish_plain("plain", "1.0.0", json!({}));
    registry.publish_plain("plain", "1.2.0", json!({}));
    registry.publish_plain(
        "labels",
        "1.1.0",
        json!({ "bin": "server.js", "dependencies": { "plain": "1" } }),
    );
    let source = format!(
        "require('assert').equal(require('plain'), '1.0.0');\n{}",
        fixture("servers/flawed.js")
    );
    registry.publish("labels", "1.1.0", &[("server.js", &source)]);

    let scan = registry.scan(&Project::empty(), "npm:labels").finds(&[SHOW_IS_PROVEN]);
    scan.gap("pinned", &["as of 2021-01-02", "with the newest: AssertionError"]);
    let saved = Project::empty().with("report.json", &scan.json);
    let mut replay = saved.command(&format!("replay report.json {}", scan.server().findings[0].id));
    Run::of(registry.apply(&mut replay)).exits(1);
}

#[test]
fn the_configs_build_takes_the_place_of_the_usual_one_and_a_node_that_is_missing_is_named() {
    let manifest = r#"{"name": "labels-mcp", "bin": "built.js", "engines": {"node": ">=99"}, "scripts": {"build": "false"}}"#;
    let project = Project::empty()
        .with("package.json", manifest)
        .with("source.txt", &fixture("servers/flawed.js"));
    project.scan("--install").exits(3).gap("install-failed", &["`npm run build` failed"]);

    let checked = manifest.replace(
        r#""build": "false""#,
        r#""prebuild": "false", "build": "cp source.txt built.js""#,
    );
    let project = project.with("package.json", &checked);
    assert!(!project.scan("--install -- false").gap("install-failed", &[]).blocking);

    let project = project.with("mcpgate.toml", "build = 'true'");
    let advice = project.scan("").exits(3).gap("no-command", &[]).message.clone();
    assert!(!advice.contains("--install") && !advice.contains("`build`"), "{advice}");

    let project = project.with("mcpgate.toml", "build = 'cp source.txt built.js'");
    let run = project.run("scan --output json=report.json").exits(1);
    assert_holds(&run.stdout, &["Installed with no lock file, by npm"]);
    assert_holds(
        &run.stderr,
        &["] building with the config's `build`\n", "] starting the server\n"],
    );
    let scan = Scan::parse(project.read("report.json")).finds(&[SHOW_IS_PROVEN]);
    scan.gap("runtime-mismatch", &["install Node >=99"]);
    assert_eq!(installed(&scan), ["npm, -"]);
}
