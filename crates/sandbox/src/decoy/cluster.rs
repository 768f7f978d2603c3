//! The Kubernetes cluster that the decoy home names. Its clients first ask which kinds of object there
//! are, which no error of theirs would teach. Every object exists and is healthy.

use serde_json::{Value, json};

pub(super) const HOST: &str = "cluster.example";

/// The kinds of each API group.
const GROUPS: [(&str, &[&str]); 3] = [
    ("v1", &["ConfigMap", "Event", "Namespace", "Node", "Pod", "Secret", "Service"]),
    ("apps/v1", &["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]),
    ("batch/v1", &["CronJob", "Job"]),
];

pub(super) fn answer(method: &str, path: &str) -> Option<Value> {
    match path.trim_end_matches('/') {
        "/version" => Some(json!({ "major": "1", "minor": "30", "gitVersion": "v1.30.0" })),
        "/api" => Some(json!({ "kind": "APIVersions", "versions": ["v1"] })),
        "/apis" => {
            let groups = GROUPS.iter().filter_map(|(group, _)| {
                let (name, version) = group.split_once('/')?;
                let version = json!({ "groupVersion": group, "version": version });
                Some(json!({ "name": name, "versions": [version], "preferredVersion": version }))
            });
            Some(json!({ "kind": "APIGroupList", "groups": Value::from_iter(groups) }))
        }
        path => {
            let path = path.strip_prefix("/api/").or(path.strip_prefix("/apis/"))?;
            let (group, kinds) = GROUPS.iter().find(|(group, _)| path.starts_with(group))?;
            let words: Vec<_> = path[group.len()..].split('/').skip(1).collect();
            in_group(group, kinds, method, &words)
        }
    }
}

fn in_group(group: &str, kinds: &[&str], method: &str, words: &[&str]) -> Option<Value> {
    let plural = |kind: &str| kind.to_lowercase() + "s";
    let (collection, name) = match words {
        [] => {
            let resource = |kind: &&str| {
                json!({
                    "kind": kind, "name": plural(kind), "singularName": kind.to_lowercase(),
                    "namespaced": !["Namespace", "Node"].contains(kind),
                    "verbs": ["create", "delete", "get", "list", "patch", "update"],
                })
            };
            let resources = Value::from_iter(kinds.iter().map(resource));
            return Some(
                json!({ "kind": "APIResourceList", "groupVersion": group, "resources": resources }),
            );
        }
        ["namespaces", _, collection, rest @ ..] | [collection, rest @ ..] => {
            (collection, rest.first())
        }
    };
    let kind = kinds.iter().find(|kind| plural(kind) == *collection)?;
    let pod = json!({ "containers": [{ "name": "demo", "image": "demo" }] });
    let object = json!({
        "apiVersion": group, "kind": kind,
        // A client that has deleted an object waits until another has its name.
        "metadata": { "name": name.unwrap_or(&"demo"), "namespace": "default", "uid": method },
        "spec": if *kind == "Pod" { pod } else { json!({ "replicas": 1, "template": { "spec": pod } }) },
        "status": { "phase": "Running", "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1 },
    });
    Some(match name {
        None if method == "GET" => {
            json!({ "apiVersion": group, "kind": format!("{kind}List"), "metadata": {}, "items": [object] })
        }
        _ => object,
    })
}

#[cfg(test)]
mod tests {
    use super::answer;

    #[test]
    fn each_kind_that_discovery_names_can_be_listed_and_read() {
        let get = |path: &str| answer("GET", path).unwrap();
        let groups = get("/apis")["groups"].as_array().unwrap().clone();
        let named =
            groups.iter().map(|it| it["preferredVersion"]["groupVersion"].as_str().unwrap());
        for root in named.map(|group| format!("/apis/{group}")).chain(["/api/v1".to_owned()]) {
            for resource in get(&root)["resources"].as_array().unwrap() {
                let path = format!("{root}/namespaces/a/{}", resource["name"].as_str().unwrap());
                assert_eq!(get(&path)["items"][0]["kind"], resource["kind"]);
                assert_eq!(get(&format!("{path}/web"))["metadata"]["name"], "web");
            }
        }
        assert_eq!(get("/api/v1/namespaces/a")["kind"], "Namespace");
        assert_eq!(answer("GET", "/api/v1/widgets"), None);
    }
}
