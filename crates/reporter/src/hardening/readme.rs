//! How to use the files, what they grant, and what to watch out for.

use super::layout::{Layout, USER, WORKSPACE, in_container};
use crate::markdown::escape::code;

const LIMITS: &str = "## What these files cannot do

- They limit what a flaw can reach, and fix none. `mcpgate harden REPORT --verify` says which proven flaws they contain.
- A container's seccomp profile is in force before the server starts, so it cannot refuse `execve`. A server that needs no program cannot start a process, but can still replace itself with any program in the image.
- seccomp sees numbers, not paths or host names. The list of programs is enforced only by mcpgate's jail, from `profile.json`, and the list of hosts only by a proxy that you add.
- All tools share one process, so each has what any of them is granted.
";

pub(super) fn render(layout: &Layout) -> String {
    let deployment = layout.deployment;
    let mut text = format!(
        "# Deploying {}\n\nThese files grant what the server's source can reach, and what it did at start-up and on valid calls.\nA hostile server would have chosen all of that, so read the permissions before you use them.\n\n",
        deployment.name
    );
    text += &running(layout);

    text += "\n## Permissions\n\n";
    let permissions = layout.permissions();
    for (permission, holders) in &permissions {
        text += &format!("- {}: needed by {}\n", code(permission), list(holders));
    }
    if permissions.is_empty() {
        text += "None: no folder, program, host or variable.\n";
    }
    if !deployment.risks.is_empty() {
        text += "\n## Risks\n\n";
    }
    for risk in &deployment.risks {
        let subjects: Vec<_> = risk.subjects.iter().map(|it| in_container(it)).collect();
        let colon = if subjects.is_empty() { "" } else { ": " };
        text += &format!("- {}{colon}{}.\n", risk.message, list(&subjects));
    }
    if !deployment.advice.is_empty() {
        text += "\n## Advice\n";
    }
    for (capability, advice) in &deployment.advice {
        let holders = list(&layout.profile.holders(&[*capability]));
        let among = if holders.is_empty() { "" } else { ", in " };
        text += &format!("\n**`{capability}`**{among}{holders}. {advice}\n");
    }
    text + "\n" + LIMITS
}

fn list(names: &[String]) -> String {
    names.iter().map(|name| code(name)).collect::<Vec<_>>().join(", ")
}

fn running(layout: &Layout) -> String {
    let name = &layout.deployment.name;
    let (context, about) = match layout.deployment.is_package {
        true => (".", ""),
        false => (
            "PROJECT",
            "`PROJECT` is the folder that was scanned or, if that is part of a larger project, its root.\n",
        ),
    };
    let export =
        if layout.has_workspace() { "export MCPGATE_WORKSPACE=/path/to/folder\n" } else { "" };
    let (compose, client) = match layout.profile.start.port {
        Some(port) => ("up", format!("The server is then at port {port} of 127.0.0.1.")),
        None => (
            "run --rm -T server",
            "Give either command to your MCP client: it speaks on stdio.".into(),
        ),
    };
    let mut text = format!(
        "## Running it

```sh
docker build --tag {name} --file Dockerfile {context}
{export}sh run.sh    # or: docker compose {compose}
```

{about}{client}

| Setting | Meaning |
|---|---|
| `--build-arg BASE_IMAGE=` | another Debian-based image with the runtime, best with a digest |
| `--build-arg EXTRA_PACKAGES=` | further Debian packages |
| `MCPGATE_SERVER_IMAGE` | the image to run, if not `{name}` |
| `MCPGATE_USER` | the user and group, if not `{USER}:{USER}`; never root |
"
    );
    if layout.has_workspace() {
        text += &format!(
            "| `MCPGATE_WORKSPACE` | the folder that the tools see as `{WORKSPACE}`; that user should own it |\n"
        );
    }
    if !layout.variables.is_empty() {
        text += "\nEach variable below is passed on from your environment when it is set there.\n";
    }
    text += &format!(
        "\nFor `kubernetes.yaml`, copy `seccomp.json` to `/var/lib/kubelet/seccomp/{name}.json` on each node.\n"
    );
    if layout.has_workspace() {
        text += &format!("Make the claim `{name}-workspace`.\n");
    }
    if !layout.variables.is_empty() {
        text += &format!("Put the variables in the secret `{name}`.\n");
    }
    if layout.volumes().next().is_some() {
        text += "What the server stores is lost with its pod, unless you replace the `emptyDir` with a claim.\n";
    }
    text
}
