//! A Deployment that meets the "restricted" Pod Security Standard, and its NetworkPolicy.

use std::collections::BTreeSet;

use super::layout::{self, Kind, Layout, MEMORY_MIB, Mount, SCRATCH_MIB, USER};
use super::quote::{comment, needed_by, string};

/// Private, shared and link-local ranges: the cluster, its nodes and a cloud's own services.
const INNER_IPV4: &str = "10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16";

pub(super) fn render(layout: &Layout) -> String {
    let name = &layout.deployment.name;
    let header =
        comment(0, "The server with no more than it needs. README.md says what to set up first.");
    let entrance = match layout.profile.start.port {
        Some(port) => format!("ports: [{{ containerPort: {port} }}]"),
        None => "stdin: true".into(),
    };
    let programs = layout.programs.iter();
    let programs: String =
        programs.map(|(it, who)| needed_by(10, &layout::program_phrase(it), who)).collect();
    format!(
        r#"{header}apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  selector:
    matchLabels: {{ app.kubernetes.io/name: {name} }}
  template:
    metadata:
      labels: {{ app.kubernetes.io/name: {name} }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: {USER}
        runAsGroup: {USER}
        fsGroup: {USER}
        seccompProfile: {{ type: RuntimeDefault }}
{copiers}      containers:
        - name: server
          # Put your registry's name for the image here, and then drop the next key.
          image: {name}
          imagePullPolicy: Never
          {entrance}
{programs}          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {{ drop: [ALL] }}
            seccompProfile: {{ type: Localhost, localhostProfile: {name}.json }}
          resources:
            requests: {{ cpu: 100m, memory: 128Mi }}
            limits: {{ cpu: "1", memory: {MEMORY_MIB}Mi }}
{variables}{mounts}---
{policy}"#,
        copiers = section(6, "initContainers", copiers(layout)),
        variables = section(10, "env", variables(layout)),
        mounts = mounts(layout),
        policy = policy(layout),
    )
}

fn section(indent: usize, key: &str, items: String) -> String {
    if items.is_empty() { items } else { format!("{:indent$}{key}:\n{items}", "") }
}

fn volume_name(mount: &Mount) -> &str {
    match &mount.kind {
        Kind::Workspace { .. } => "workspace",
        Kind::Scratch => "scratch",
        Kind::Volume { name } => name,
    }
}

/// Unlike Docker, Kubernetes does not fill a new volume from the image.
fn copiers(layout: &Layout) -> String {
    let copier = |(volume, mount): (&String, &Mount)| {
        format!(
            r#"        - name: {volume}
          image: {image}
          imagePullPolicy: Never
          command: [cp, -R, {source}, /volume]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {{ drop: [ALL] }}
          volumeMounts: [{{ name: {volume}, mountPath: /volume }}]
"#,
            image = layout.deployment.name,
            source = string(&format!("{}/.", mount.path)),
        )
    };
    layout.volumes().map(copier).collect()
}

fn variables(layout: &Layout) -> String {
    let secret = &layout.deployment.name;
    let entries = layout.variables.iter().map(|(name, holders)| {
        let (reason, name) = (needed_by(12, name, holders), string(name));
        format!(
            "{reason}            - name: {name}\n              valueFrom: {{ secretKeyRef: {{ name: {secret}, key: {name}, optional: true }} }}\n"
        )
    });
    entries.collect()
}

fn mounts(layout: &Layout) -> String {
    let (mut uses, mut volumes) = (String::new(), String::new());
    for mount in &layout.mounts {
        let (name, path) = (volume_name(mount), string(&mount.path));
        let is_read_only = matches!(mount.kind, Kind::Workspace { is_writable: false });
        uses += &mount.reasons(12);
        uses += &format!(
            "            - {{ name: {name}, mountPath: {path}, readOnly: {is_read_only} }}\n"
        );
        let source = match mount.kind {
            Kind::Workspace { .. } => {
                format!(
                    "persistentVolumeClaim: {{ claimName: {}-workspace }}",
                    layout.deployment.name
                )
            }
            _ => format!("emptyDir: {{ sizeLimit: {SCRATCH_MIB}Mi }}"),
        };
        volumes += &format!("        - name: {name}\n          {source}\n");
    }
    section(10, "volumeMounts", uses) + &section(6, "volumes", volumes)
}

fn policy(layout: &Layout) -> String {
    let name = &layout.deployment.name;
    let ingress = layout.profile.start.port.map_or(" []\n".into(), |port| {
        format!(
            r#"
    # Port {port}: needed by start-up, to speak MCP. Give its clients this label.
    - from: [{{ podSelector: {{ matchLabels: {{ mcp-client-of: {name} }} }} }}]
      ports: [{{ protocol: TCP, port: {port} }}]
"#
        )
    });
    format!(
        r#"apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {name}
spec:
  podSelector:
    matchLabels: {{ app.kubernetes.io/name: {name} }}
  policyTypes: [Ingress, Egress]
  ingress:{ingress}  egress:{}"#,
        egress(layout)
    )
}

fn egress(layout: &Layout) -> String {
    if layout.hosts.is_empty() {
        return " []\n".into();
    }
    let reasons =
        layout.hosts.iter().map(|(host, who)| needed_by(4, &layout::host_phrase(host), who));
    let port = |host: &&String| host.rsplit_once(':')?.1.parse::<u16>().ok();
    // One host with no known port leaves all of them open.
    let ports: Option<BTreeSet<_>> = layout.hosts.keys().map(port).collect();
    let ports =
        ports.iter().flatten().map(|port| format!("        - {{ protocol: TCP, port: {port} }}\n"));
    format!(
        r#"
    - to: [{{ namespaceSelector: {{ matchLabels: {{ kubernetes.io/metadata.name: kube-system }} }} }}]
      ports: [{{ protocol: UDP, port: 53 }}, {{ protocol: TCP, port: 53 }}]
{}    # A policy cannot name hosts, so this allows public addresses. Add a rule for each private one.
    - to:
        - ipBlock: {{ cidr: 0.0.0.0/0, except: [{INNER_IPV4}] }}
        - ipBlock: {{ cidr: "2000::/3" }}
{}"#,
        reasons.collect::<String>(),
        section(6, "ports", ports.collect()),
    )
}
