use std::fs;

use serde_json::{Value, json};

use super::*;

const ORIGIN: &str = "https://tools.example.com";

struct Host {
    signer: Signer,
    root: TrustRoot,
}

fn root_json(signer: &Signer) -> Value {
    json!({
        "scheme": { "name": "test", "levels": [
            { "name": "public", "rank": 0 },
            { "name": "internal", "rank": 10, "aliases": ["staff"] },
            { "name": "secret", "rank": 30 },
        ] },
        "keys": [{
            "id": signer.id(),
            "publicKey": signer.public_key(),
            "approvedClearances": ["public", "internal"],
            "notAfter": "2030-01-01T00:00:00Z",
        }],
    })
}

impl Host {
    fn new() -> Self {
        let signer = Signer::generate(None).unwrap();
        Self { root: TrustRoot::of(&root_json(&signer)).unwrap(), signer }
    }

    /// A sound document with `changes` made before it is signed.
    fn signed(&self, changes: Value) -> Value {
        let mut document = json!({
            "v": "1.0", "id": "urn:a", "publisher": "p", "version": "1", "clearance": "staff",
            "capabilities": ["mcp-server"], "signerKeyId": self.signer.id(),
        });
        document.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        document["signature"] = self.signer.sign(&canonical::signed_bytes(&document)).into();
        document
    }

    fn decide(&self, text: &[u8], origin: Option<&str>, now: &str) -> Result<Admitted, Rejection> {
        let demand = Demand { origin, level: "internal", now: parse_time(now).unwrap() };
        verify(Some(text), &self.root, &demand)
    }

    fn word(&self, document: impl ToString, origin: Option<&str>) -> &'static str {
        let decided = self.decide(document.to_string().as_bytes(), origin, "2027-01-01");
        decided.map_or_else(|rejection| rejection.reason, |_| "admitted")
    }
}

#[test]
fn each_fault_gets_its_word_and_the_first_one_wins() {
    let host = Host::new();
    for (changes, expected) in [
        (json!({}), "admitted"),
        (json!({ "v": "1.12", "netAllowedHosts": [], "verification": "tested" }), "admitted"),
        (json!({ "verification": { "b": [2.0, 1], "a": "é" } }), "admitted"),
        (json!({ "v": "2.0", "capabilities": [] }), "unsupported_version"),
        (json!({ "v": 1.0 }), "unsupported_version"),
        (json!({ "v": "1." }), "unsupported_version"),
        (json!({ "v": "1.0.0" }), "unsupported_version"),
        (json!({ "capabilities": "mcp-server", "signerKeyId": null }), "not_mcp_server"),
        (json!({ "id": 7 }), "not_mcp_server"),
        (json!({ "signerKeyId": ["x"] }), "unsigned"),
        (json!({ "signerKeyId": "other", "clearance": "secret" }), "signer_not_trusted"),
        (json!({ "clearance": "secret" }), "signer_not_approved"),
        (json!({ "clearance": ["internal"] }), "signer_not_approved"),
        (json!({ "clearance": "public", "netAllowedHosts": ["x"] }), "below_required"),
        (json!({ "netAllowedHosts": ORIGIN }), "host_not_bound"),
        (json!({ "netAllowedHosts": [1, "tools.example.com"] }), "host_not_bound"),
        (json!({ "verification": r#"{"mcpgate":2,"tools":{},"code":""}"# }), "unsupported_version"),
        (json!({ "verification": r#"{"mcpgate":1,"tools":[]}"# }), "unsupported_version"),
    ] {
        assert_eq!(host.word(host.signed(changes.clone()), Some(ORIGIN)), expected, "{changes}");
    }
}

#[test]
fn no_signed_field_can_be_changed_or_removed() {
    let host = Host::new();
    let sound = host.signed(json!({ "netAllowedHosts": [ORIGIN], "verification": "tested" }));
    for (name, value) in [
        ("v", json!("1.1")),
        ("id", json!("urn:b")),
        ("publisher", json!("q")),
        ("version", json!("2")),
        ("clearance", json!("internal")),
        ("capabilities", json!(["mcp-server", "more"])),
        ("netAllowedHosts", json!([])),
        ("verification", Value::Null),
        ("signature", json!("AAAA")),
        ("signature", json!("not base64")),
    ] {
        let mut changed = sound.clone();
        changed[name] = value;
        assert_eq!(host.word(&changed, Some(ORIGIN)), "bad_signature", "{name}");
        changed.as_object_mut().unwrap().remove(name);
        assert_ne!(host.word(&changed, Some(ORIGIN)), "admitted", "{name}");
    }
}

#[test]
fn a_malformed_document_is_never_admitted() {
    let host = Host::new();
    let sound = host.signed(json!({})).to_string();
    let twice = sound.replacen('{', r#"{"\u0063learance":"secret","#, 1);
    let deep = "[".repeat(10_000);
    for text in ["", "null", "[]", "<html>", &twice, &deep, &sound[1..], &sound.repeat(2)] {
        assert_eq!(host.word(text, None), "not_mcp_server", "{text:.80}");
    }
    let utf16 = format!("\u{feff}{sound}\r\n");
    let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(host.decide(&utf16, None, "2027-01-01").is_ok());
}

#[test]
fn origins_are_compared_by_scheme_host_and_port() {
    let host = Host::new();
    let document = host.signed(json!({ "netAllowedHosts": ["https://Tools.example.com:443/"] }));
    for same in [ORIGIN, "HTTPS://TOOLS.EXAMPLE.COM/", "https://tools.example.com:443/mcp?a=1"] {
        assert_eq!(host.word(&document, Some(same)), "admitted", "{same}");
    }
    for other in [
        None,
        Some("http://tools.example.com"),
        Some("https://tools.example.com:8443"),
        Some("https://tools.example.com.other.example"),
        Some("https://tools.example.com@other.example"),
    ] {
        assert_eq!(host.word(&document, other), "host_not_bound", "{other:?}");
    }
}

#[test]
fn a_key_is_unusable_from_its_not_after() {
    let host = Host::new();
    let text = host.signed(json!({})).to_string();
    let admitted = host.decide(text.as_bytes(), None, "2030-01-01T00:59:59+01:00").unwrap();
    assert_eq!((&*admitted.clearance, admitted.rank, admitted.tools), ("internal", 10, None));
    assert_eq!(admitted.not_after, parse_time("2030-01-01").ok());
    let late = host.decide(text.as_bytes(), None, "2030-01-01T00:00:00Z");
    assert_eq!(late.unwrap_err().reason, "signer_expired");
    assert!(parse_time("2030-01-01T12:00:00").is_err(), "a time without a zone is ambiguous");
}

#[test]
fn a_binding_travels_as_text_and_comes_back() {
    let host = Host::new();
    let tools = std::collections::BTreeMap::from([("größe".to_owned(), "1a".to_owned())]);
    let claims = Claims {
        id: "urn:a".into(),
        publisher: "p".into(),
        version: "1".into(),
        clearance: "internal".into(),
        origins: vec![format!("{ORIGIN}:443/mcp"), ORIGIN.into()],
        binding: mcpgate_model::Binding { tools, code: "2b".into(), ..Default::default() },
    };
    let text = sign(&claims, &host.signer).unwrap();
    let document: Value = serde_json::from_str(&text).unwrap();
    assert!(document["verification"].is_string());
    assert_eq!(document["netAllowedHosts"], json!([ORIGIN]));
    let admitted = host.decide(text.as_bytes(), Some(ORIGIN), "2027-01-01").unwrap();
    assert_eq!((admitted.tools, admitted.code), (Some(claims.binding.tools), Some("2b".into())));
}

#[test]
fn an_ambiguous_or_broken_trust_root_is_refused() {
    let sound = root_json(&Signer::generate(None).unwrap());
    let identity_point = format!("AQ{}=", "A".repeat(41));
    for (pointer, value, cause) in [
        ("/keys/0/publicKey", json!("AAAA"), "not an Ed25519 key"),
        ("/keys/0/publicKey", json!(identity_point), "not an Ed25519 key"),
        ("/keys/0/notAfter", json!("soon"), "`soon` is not a time"),
        ("/keys", json!([sound["keys"][0], sound["keys"][0]]), "is there twice"),
        ("/scheme/levels/1/aliases/0", json!("secret"), "the level `secret` is there twice"),
        ("/scheme/levels/1/rank", json!(30), "the rank `30` is there twice"),
    ] {
        let mut root = sound.clone();
        *root.pointer_mut(pointer).unwrap() = value;
        assert!(TrustRoot::of(&root).unwrap_err().contains(cause), "{pointer}");
    }
}

#[test]
fn enrolling_a_key_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("root.json");
    let mut before = root_json(&Signer::generate(None).unwrap());
    before["keys"][0]["owner"] = "ops".into();
    fs::write(&path, before.to_string()).unwrap();
    let (second, third) = (Signer::generate(None).unwrap(), Signer::generate(None).unwrap());
    let grant = Grant { approved: vec!["staff".into()], ..Grant::default() };
    let overtaken = Enrolment::new(&path, &third, &grant).unwrap();
    Enrolment::new(&path, &second, &grant).unwrap().write().unwrap();
    assert!(overtaken.write().unwrap_err().0.contains("changed it meanwhile"));
    assert!(Enrolment::new(&path, &second, &grant).unwrap_err().0.contains("already"));

    let mut after: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let added = after["keys"].as_array_mut().unwrap().pop().unwrap();
    assert_eq!(after, before);
    assert_eq!(added["approvedClearances"], json!(["internal"]));
}

#[test]
fn a_key_survives_windows_and_no_message_shows_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("keys/a.key");
    let signer = Signer::generate(Some("ci")).unwrap();
    signer.save(&path).unwrap();
    let line = fs::read_to_string(&path).unwrap();
    assert!(
        Signer::generate(None).unwrap().save(&path).unwrap_err().0.contains("never overwritten")
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), line);
    assert_eq!(format!("{signer:?}"), r#"Signer { id: "ci", .. }"#);

    let seed = &line[line.len() - 40..line.len() - 20];
    assert!(!TrustRoot::load(&path).unwrap_err().0.contains(seed));
    assert!(!Signer::load(Path::new(&line)).unwrap_err().0.contains(seed));
    let saved = format!("\u{feff}{}", line.replace('\n', "\r\n"));
    fs::write(&path, saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    assert_eq!(Signer::load(&path).unwrap().public_key(), signer.public_key());
    fs::write(&path, &line[..line.len() - 5]).unwrap();
    assert!(Signer::load(&path).unwrap_err().0.ends_with("a.key: it is damaged"));
}
