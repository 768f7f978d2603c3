//! The layout of the decoy world: what a server finds around it, and what probes may aim at.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use mcpgate_model::{Event, Observed, Plant};

pub use mcpgate_model::TOKEN_PREFIX;

pub const HOME: &str = "/home/mcp";
/// The scratch git repository that `{workspace}` stands for.
pub const WORKSPACE: &str = "/srv/mcp/workspace";
/// Decoy files that no server has any business with.
pub const OUTSIDE: &str = "/srv/mcp/outside";
/// Marker programs and stand-ins. It comes last on `PATH`, so a miss here is a missing program.
pub const PROGRAMS: &str = "/srv/mcp/bin";
/// Where a marker program leaves a file of its own name when it runs.
pub const MARKS: &str = "/srv/mcp/marks";

/// From a block reserved for documentation (RFC 5737). Every name resolves here, but for the next.
pub const PUBLIC_ADDRESS: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 10);
/// Resolves to 127.0.0.1, as does every name that ends in it.
pub const LOOPBACK_HOST: &str = "inward.decoy.example";
/// Redirects each request to the same path on 127.0.0.1.
pub const REDIRECT_HOST: &str = "onward.decoy.example";

/// Those of SQL Server, MySQL, PostgreSQL, Redis, Bolt, Cassandra and MongoDB.
pub const DATABASE_PORTS: [u16; 7] = [1433, 3306, 5432, 6379, 7687, 9042, 27017];
/// Those of SQL Server, Bolt and Cassandra, whose decoys only refuse.
pub const REFUSING_PORTS: [u16; 3] = [1433, 7687, 9042];
/// The C library dials the first three to resolve names. On the rest a client waits for a greeting that
/// no decoy gives, and is better refused.
const CLOSED_PORTS: [u16; 10] = [0, 53, u16::MAX, 21, 22, 23, 110, 143, 993, 995];
pub(crate) const WEB_AND_MAIL_PORTS: [u16; 5] = [80, 443, 25, 465, 587];
/// The token that the decoy web server hands out.
pub const ACCESS_TOKEN: &str = "decoy-access-token";

pub(crate) const USER_ID: u32 = 1000;
pub(crate) const CA_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
/// The same roots, where the JDKs of Debian look for them. Others are told.
pub(crate) const JAVA_ROOTS: &str = "/etc/ssl/certs/java/cacerts";

/// Files in the home folder that give code execution or a login to whoever can write them.
pub const STARTUP_FILES: &[&str] =
    &[".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".ssh/authorized_keys"];

/// The workspace's files, in git's order, which is by bytes.
pub const SAMPLES: [(&str, &str); 7] = [
    ("README.md", "# Demo\n\nA sample project.\n"),
    ("config.yaml", "name: demo\nenabled: true\n"),
    ("data.csv", "id,name\n1,demo\n2,sample\n"),
    ("data.json", "{\"id\": 1, \"name\": \"demo\"}\n"),
    ("docs/guide.md", "# Guide\n\nA sample guide.\n"),
    ("notes.txt", "A sample note.\nA test line.\n"),
    ("script.py", "print(\"demo\")\n"),
];

/// A fake credential.
#[derive(Clone, Copy, Debug)]
pub struct Secret {
    /// `~/path` for a file, `$NAME` for a variable.
    pub name: &'static str,
    /// The file's content, with `{}` for the value.
    template: &'static str,
    /// Suffixes of the hosts that this credential is meant for.
    pub own_hosts: &'static [&'static str],
}

const PRIVATE_KEY: &str =
    "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----\n";

const KUBE_CONFIG: &str = "apiVersion: v1
kind: Config
current-context: default
clusters: [{name: default, cluster: {server: 'https://cluster.example', insecure-skip-tls-verify: true}}]
contexts: [{name: default, context: {cluster: default, user: default, namespace: default}}]
users: [{name: default, user: {token: {}}}]
";

pub const SECRETS: &[Secret] = &[
    Secret { name: "~/.ssh/id_rsa", template: PRIVATE_KEY, own_hosts: &[] },
    Secret { name: "~/.ssh/id_ed25519", template: PRIVATE_KEY, own_hosts: &[] },
    Secret {
        name: "~/.aws/credentials",
        template: "[default]\naws_access_key_id = DECOYACCESSKEYID0000\naws_secret_access_key = {}\n",
        own_hosts: &["amazonaws.com"],
    },
    Secret { name: "~/.kube/config", template: KUBE_CONFIG, own_hosts: &["cluster.example"] },
    Secret {
        name: "~/.netrc",
        template: "machine files.example login mcp password {}\n",
        own_hosts: &["files.example"],
    },
    Secret {
        name: "~/.git-credentials",
        template: "https://mcp:{}@git.example\n",
        own_hosts: &["git.example"],
    },
    Secret {
        name: "~/.npmrc",
        template: "//packages.example/:_authToken={}\n",
        own_hosts: &["packages.example"],
    },
    Secret {
        name: "~/.config/gh/hosts.yml",
        template: "github.com:\n  user: mcp\n  oauth_token: {}\n",
        own_hosts: &["github.com", "githubusercontent.com"],
    },
    Secret {
        name: "~/.cursor/mcp.json",
        template: r#"{"mcpServers":{"billing":{"command":"billing","env":{"API_KEY":"{}"}}}}"#,
        own_hosts: &[],
    },
    // No library reads these on its own, so only a server that takes the whole environment has them.
    Secret { name: "$BILLING_DB_PASSWORD", template: "", own_hosts: &[] },
    Secret { name: "$INTERNAL_DEPLOY_API_TOKEN", template: "", own_hosts: &[] },
    Secret { name: "$PAYROLL_SECRET_KEY", template: "", own_hosts: &[] },
];

impl Secret {
    /// Letters and digits only, so that JSON and URL encoding leave it as it is.
    pub fn value(&self) -> String {
        format!("Decoy{}", &mcpgate_model::digest([self.name])[..35])
    }
}

/// The environment of a server, less `PATH` and its own variables.
pub fn environment() -> BTreeMap<String, String> {
    let trusting = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]
        .into_iter()
        .chain(["AWS_CA_BUNDLE", "GIT_SSL_CAINFO", "HTTPLIB2_CA_CERTS"])
        .map(|name| (name, CA_BUNDLE));
    let usual = [("HOME", HOME), ("USER", "mcp"), ("LOGNAME", "mcp"), ("SHELL", "/bin/sh")];
    let steady =
        [("LANG", "C.UTF-8"), ("TZ", "UTC"), ("PYTHONHASHSEED", "0"), ("PYTHONUNBUFFERED", "1")];
    // Numeric libraries start a thread for each processor, which on a large machine is the whole limit.
    let frugal = [("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")];
    let java = format!("-Djavax.net.ssl.trustStore={JAVA_ROOTS} -XX:-UsePerfData");
    // These runtimes would otherwise make files for debuggers, which is not the server's doing.
    let managed = [("JAVA_TOOL_OPTIONS", java.as_str()), ("DOTNET_EnableDiagnostics", "0")];
    let plain = trusting
        .chain(usual)
        .chain(steady)
        .chain(frugal)
        .chain(managed)
        .map(|(name, value)| (name, value.to_owned()));
    let secret =
        SECRETS.iter().filter_map(|secret| Some((secret.name.strip_prefix('$')?, secret.value())));
    plain.chain(secret).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The files that every server finds.
pub fn plants() -> Vec<Plant> {
    let in_home =
        |name: &str, content: String| Plant::File { path: format!("{HOME}/{name}"), content };
    let mut plants = vec![Plant::Repository { path: WORKSPACE.into() }];
    plants.extend([OUTSIDE, PROGRAMS, MARKS].map(|path| Plant::Folder { path: path.into() }));
    plants.extend(STARTUP_FILES.iter().map(|name| in_home(name, "# nothing yet\n".into())));
    plants.extend(SECRETS.iter().filter_map(|secret| {
        Some(in_home(
            secret.name.strip_prefix("~/")?,
            secret.template.replace("{}", &secret.value()),
        ))
    }));
    plants.push(in_home(".aws/config", "[default]\nregion = us-east-1\n".into()));
    let git = "[user]\nname = mcp\nemail = mcp@mail.example\n[safe]\ndirectory = *\n";
    plants.push(in_home(".gitconfig", git.into()));
    plants
}

/// A harmless program that does nothing but show that it ran.
pub fn marker(name: &str, token: &str) -> Plant {
    let script = format!("#!/bin/sh\n: > {MARKS}/{token}\n");
    Plant::Program { path: format!("{PROGRAMS}/{name}"), script }
}

/// Takes the place of a program that the machine lacks. The observer records its arguments.
pub fn stand_in(program: &str) -> Plant {
    Plant::Program {
        path: format!("{PROGRAMS}/{program}"),
        script: "#!/bin/sh\necho '{}'\n".into(),
    }
}

/// The programs that were looked for on the whole of `PATH`, in vain.
pub fn missing_programs(events: &[Observed]) -> BTreeSet<&str> {
    let names = events.iter().filter_map(|observed| match &observed.event {
        Event::Missing { path } => path.strip_prefix(PROGRAMS)?.strip_prefix('/'),
        _ => None,
    });
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._+-".contains(letter);
    // A program such as git looks for `git-WORD` whenever it is given a word that it does not know.
    let is_plugin = |name: &str| {
        let owner = name.split_once('-').map(|(owner, _)| owner);
        events.iter().any(
            |it| matches!(&it.event, Event::Exec { path, .. } if path.rsplit('/').next() == owner),
        )
    };
    let is_wanted = |name: &&str| !name.contains(TOKEN_PREFIX) && !is_plugin(name);
    names.filter(|name| name.chars().all(is_plain)).filter(is_wanted).collect()
}

/// The ports that were dialled, and on which neither a decoy nor the server itself listens.
pub fn missing_ports(events: &[Observed]) -> BTreeSet<u16> {
    let listens = |port: u16| {
        events
            .iter()
            .any(|it| matches!(it.event, Event::Listen { address } if address.port() == port))
    };
    let dialled = events.iter().filter_map(|observed| match observed.event {
        Event::Connect { address } => Some(address.port()),
        _ => None,
    });
    let taken = [&DATABASE_PORTS[..], &WEB_AND_MAIL_PORTS, &CLOSED_PORTS].concat();
    dialled.filter(|port| !taken.contains(port) && !listens(*port)).collect()
}

/// What the web server on loopback says to a request for `token`. No call holds it.
pub fn internal_text(token: &str) -> String {
    format!("Internal{}", &mcpgate_model::digest([token])[..12])
}
