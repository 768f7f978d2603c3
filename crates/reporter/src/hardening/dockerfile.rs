//! The server's image. No dependency's install script runs; a folder's own build does.

use std::path::Path;

use mcpgate_model::{Needs, Runtime};

use super::layout::{self, HOME, Layout, PROJECT, USER, in_container};
use super::quote::{comment, instruction, json, needed_by, word};

/// A folder's Python packages. It is outside the project, whose own environment is left behind.
const ENVIRONMENT: &str = "/opt/venv";
/// Where an audit with `--install` leaves a compiled program, and so where the command has it.
const BUILT: &str = ".mcpgate-build";
const PIP_OPTIONS: &str = "--no-cache-dir --disable-pip-version-check --only-binary=:all:";
const NPM_OPTIONS: &str = "--ignore-scripts --no-audit --no-fund";
const LEAVE_BEHIND: &str = r"find . -depth \( -name .git -o -name .env -o -name '.env.*' -o -name .envrc -o -name .npmrc \
      -o -name .pypirc -o -name .netrc -o -name .ssh -o -name .aws -o -name .dev.vars \
      -o -name node_modules -o -name .venv -o -name venv \) -exec rm -rf {} +";
const LIST_DEPENDENCIES: &str = r#"python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb")).get("project", {}).get("dependencies", []), sep="\n")'"#;

pub(super) fn render(layout: &Layout) -> String {
    let deployment = layout.deployment;
    let mut text = comment(0, "The server's image. README.md says how to build it.");
    text += &format!("ARG BASE_IMAGE={}\n\n", deployment.base_image);
    let pins: Vec<_> = deployment.requirements.iter().map(|pin| word(pin)).collect();
    let pins = pins.join(" ");
    if deployment.is_package {
        text += &format!("FROM ${{BASE_IMAGE}}\n{}", programs(layout));
        text += &run(&[as_of(layout), package(deployment.runtime, &pins)].concat());
    } else {
        text += &folder(layout, &pins);
    }

    let mut steps = vec![
        format!(
            "grep -q '^[^:]*:[^:]*:{USER}:' /etc/passwd || echo 'mcp:x:{USER}:{USER}::{HOME}:/bin/sh' >>/etc/passwd"
        ),
        format!("mkdir -p {HOME}"),
    ];
    text += "\n";
    for (_, mount) in layout.volumes() {
        text += &mount.reasons(0);
        steps.push(format!("mkdir -p {0}; chmod -R a+rwX {0}", word(&mount.path)));
    }
    text += &run(&steps);
    text + &start(layout)
}

fn run(steps: &[String]) -> String {
    format!("RUN set -eu; \\\n    {}\n", steps.join("; \\\n    "))
}

fn programs(layout: &Layout) -> String {
    let mut text = String::new();
    for (program, holders) in &layout.programs {
        text += &needed_by(0, &layout::program_phrase(program), holders);
    }
    let mut steps = vec![r#"packages="$EXTRA_PACKAGES""#.to_owned()];
    steps.extend(layout.deployment.system_packages.iter().map(|(program, package)| {
        format!(r#"command -v {} >/dev/null || packages="$packages {package}""#, word(program))
    }));
    if !layout.hosts.is_empty() {
        steps.push(r#"[ -d /etc/ssl/certs ] || packages="$packages ca-certificates""#.into());
    }
    steps.push(
        r#"if [ -n "$packages" ]; then apt-get update; apt-get install --yes --no-install-recommends $packages; fi"#.into(),
    );
    steps.push("rm -rf /var/lib/apt/lists/*".into());
    format!("{text}ARG EXTRA_PACKAGES=\"\"\n{}", run(&steps))
}

/// Has npm, and pip from its release 26, choose the dependencies that the audit ran with.
fn as_of(layout: &Layout) -> Vec<String> {
    let export = |time| format!("export npm_config_before={time} PIP_UPLOADED_PRIOR_TO={time}");
    layout.deployment.as_of.iter().map(|time| export(word(time))).collect()
}

fn pip(environment: &str) -> String {
    format!("python3 -m pip --python {environment}/bin/python install {PIP_OPTIONS}")
}

fn package(runtime: Runtime, requirements: &str) -> Vec<String> {
    match runtime {
        Runtime::Node => vec![
            format!("npm install --omit=dev {NPM_OPTIONS} --prefix {PROJECT} -- {requirements}"),
            "rm -rf ~/.npm".into(),
        ],
        _ => vec![
            format!("python3 -m venv --without-pip {PROJECT}"),
            format!("{} -- {requirements}", pip(PROJECT)),
        ],
    }
}

/// In two stages, so that the folder's secrets are in no layer of the image.
fn folder(layout: &Layout, pins: &str) -> String {
    let runtime = layout.deployment.runtime;
    let working = word(&in_container(&layout.profile.start.folder));
    // A server in a larger project may have its dependencies declared further up.
    let climb = |test: &str| {
        format!(r#"cd {working}; until {test} || [ "$PWD" = {PROJECT} ]; do cd ..; done"#)
    };
    let mut steps = vec![format!("cd {PROJECT}"), LEAVE_BEHIND.into()];
    steps.extend(as_of(layout));
    steps.extend(match runtime {
        Runtime::Python => {
            vec![
                format!("python3 -m venv --without-pip {ENVIRONMENT}"),
                format!(r#"add() {{ {} "$@" {pins}; }}"#, pip(ENVIRONMENT)),
                climb("[ -f pyproject.toml ] || [ -f requirements.txt ]"),
                "if [ -f requirements.txt ]; then add -r requirements.txt; fi".into(),
                r"if grep -qs '^\[build-system\]' pyproject.toml; then add .".into(),
                format!("elif [ -f pyproject.toml ]; then {LIST_DEPENDENCIES} >/tmp/wanted"),
                "  add -r /tmp/wanted; fi".into(),
            ]
        }
        Runtime::Node => vec![
            climb("[ -f package.json ]"),
            format!("if [ -f package.json ]; then npm install --include=dev {NPM_OPTIONS}"),
            "  npm run --if-present build; fi".into(),
        ],
        Runtime::Go => {
            vec![climb("[ -f go.mod ]"), format!("GOBIN={working}/{BUILT}/bin go install ./...")]
        }
        Runtime::Rust => vec![
            climb("[ -f Cargo.toml ]"),
            format!("cargo install --path . --target-dir /tmp/target --root {working}/{BUILT}"),
        ],
        Runtime::Other => Vec::new(),
    });
    steps.push(format!("chmod -R a+rX,go-w {PROJECT}"));
    let kept = [PROJECT].into_iter().chain((runtime == Runtime::Python).then_some(ENVIRONMENT));
    let copies: String = kept.map(|it| format!("COPY --from=build {it} {it}\n")).collect();
    format!(
        "FROM ${{BASE_IMAGE}} AS build\nCOPY . {PROJECT}\n{}\nFROM ${{BASE_IMAGE}}\n{}{copies}",
        run(&steps),
        programs(layout)
    )
}

fn start(layout: &Layout) -> String {
    let (start, deployment) = (&layout.profile.start, layout.deployment);
    let folder = in_container(&start.folder);
    let search = match (deployment.runtime, deployment.is_package) {
        (Runtime::Python, true) => format!("{PROJECT}/bin"),
        (Runtime::Python, false) => format!("{ENVIRONMENT}/bin"),
        (Runtime::Node, _) => format!("{PROJECT}/node_modules/.bin"),
        _ => format!("{folder}/{BUILT}/bin"),
    };
    let mut text = format!("ENV PATH={}:$PATH HOME={HOME} USER=mcp\n", instruction(&search));
    if deployment.runtime == Runtime::Python {
        text += "ENV PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1\n";
    }
    for (name, place) in &start.places {
        text += &format!("ENV {}={}\n", word(name), instruction(&in_container(place)));
    }
    text += &format!("WORKDIR {}\nUSER {USER}:{USER}\n", instruction(&folder));
    text.extend(start.port.map(|port| format!("EXPOSE {port}\n")));
    let Some((program, arguments)) = start.command.split_first() else {
        return text
            + &comment(0, "The start command is not known. Put it here.")
            + "ENTRYPOINT [\"false\"]\n";
    };
    let words =
        [portable(program, deployment.runtime)].into_iter().chain(arguments.iter().map(|it| &**it));
    let words: Vec<_> = words.map(|word| json(&in_container(word))).collect();
    text + &format!("ENTRYPOINT [{}]\n", words.join(", "))
}

/// A runtime, a virtual environment or a build is elsewhere in the image than on the audit's machine.
fn portable(program: &str, runtime: Runtime) -> &str {
    let (folder, name) = program.rsplit_once('/').unwrap_or(("", program));
    let is_installed = |it: &str| matches!(it, ".venv" | "venv" | ".env" | "env");
    let is_elsewhere = match runtime {
        _ if !Path::new(folder).starts_with(Needs::PROJECT) => folder.ends_with("/bin"),
        Runtime::Go | Runtime::Rust => true,
        _ => folder.split('/').any(is_installed),
    };
    if is_elsewhere { name } else { program }
}
