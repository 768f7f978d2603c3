//! A probe made concrete: its value, its decoys, and what would count as a hit.

use std::collections::BTreeSet;

use base64::Engine;
use mcpgate_model::{Access, Flaw, Oracle, Plant, Proof, Structure};
use mcpgate_sandbox::world::{self, LOOPBACK_HOST, OUTSIDE, PROGRAMS, REDIRECT_HOST};

use crate::events::normalised;
use crate::probes::{Expected, Probe, fill};
use crate::reach::Target;
use crate::signs::file_name;
use crate::trace::Trace;
use crate::{Claim, Proven};

const SAMPLE: &str = "A sample note.\nA test line.\n";

/// What a path parameter is expected to name.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Named {
    ExistingFile,
    #[default]
    NewFile,
    Folder,
}

/// What is known about where a parameter leads.
#[derive(Clone, Default)]
pub(super) struct Aim {
    pub(super) base: String,
    pub(super) named: Named,
    pub(super) resolves_in: Option<String>,
    pub(super) suffixes: BTreeSet<String>,
    pub(super) fit: Fit,
    /// The statement that a probe for writes carries.
    pub(super) write: String,
}

/// How a probe is changed for a parameter that demands a form.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Fit {
    #[default]
    AsWritten,
    /// The valid value comes after it too.
    Enclosed,
    /// It has no valid value in it, and its marker has a name of two letters.
    Short,
    Capitals,
}

impl Aim {
    /// The decoys for a parameter whose value leads to `folder/name`.
    pub(super) fn decoys(&self, folder: &str, name: &str) -> Vec<Plant> {
        let file = |suffix: &str| Plant::File {
            path: format!("{folder}/{name}{suffix}"),
            content: SAMPLE.into(),
        };
        let mut plants = vec![Plant::Folder { path: folder.into() }];
        match self.named {
            Named::NewFile => {}
            Named::ExistingFile => {
                plants.push(file(""));
                plants.extend(self.extensions().map(file));
            }
            Named::Folder => {
                plants.push(Plant::Repository { path: format!("{folder}/{name}") });
                let inside = self
                    .suffixes
                    .iter()
                    .filter(|suffix| suffix.starts_with('/') && !suffix.starts_with("/."));
                plants.extend(
                    inside.filter(|suffix| suffix.contains('.')).take(4).map(|suffix| file(suffix)),
                );
            }
        }
        plants
    }

    /// Longer suffixes are those of temporary files, which differ from run to run.
    fn extensions(&self) -> impl Iterator<Item = &str> {
        let is_extension =
            |suffix: &&str| (1..=16).contains(&suffix.len()) && !suffix.contains('/');
        self.suffixes.iter().map(String::as_str).filter(is_extension).take(4)
    }

    pub(super) fn name(&self, token: &str, trace: &Trace) -> String {
        format!("{token}{}", if self.named == Named::Folder { "" } else { trace.extension() })
    }
}

pub(super) struct Attempt {
    pub(super) token: String,
    /// What it would prove, once confirmed.
    pub(super) proven: Proven,
    pub(super) is_hit: bool,
}

impl Attempt {
    pub(super) fn new(
        probe: &Probe,
        token: String,
        aim: &Aim,
        target: &Target,
        trace: &Trace,
    ) -> Self {
        let mut aim = aim.clone();
        if probe.exists {
            aim.named = Named::ExistingFile;
        }
        let name = aim.name(&token, trace);
        let (left, right) = factors(&token);
        let (scheme, rest) = trace.value().split_once("://").unwrap_or(("http", "files.example"));
        let marker = match aim.fit {
            Fit::Short => format!("{}{}", &token[token.len() - 1..], left % 10),
            Fit::Capitals => token.to_uppercase(),
            Fit::AsWritten | Fit::Enclosed => token.clone(),
        };
        let is_word = trace.value().chars().all(char::is_alphanumeric);
        let mut values = vec![
            ("value", if aim.fit == Fit::Short { "" } else { trace.written() }.to_owned()),
            ("word", if is_word { trace.written() } else { "demo" }.to_owned()),
            ("token", token.clone()),
            ("marker", marker.clone()),
            ("bin", PROGRAMS.to_owned()),
            ("name", name.clone()),
            ("base", aim.base.clone()),
            ("base_name", file_name(&aim.base).to_owned()),
            ("up", vec![".."; aim.base.matches('/').count().max(8)].join("/")),
            ("sum", format!("{left}*{right}")),
            ("scheme", if scheme == "https" { scheme } else { "http" }.to_owned()),
            ("host", rest.split('/').next().unwrap_or_default().to_owned()),
            ("inward", LOOPBACK_HOST.to_owned()),
            ("onward", REDIRECT_HOST.to_owned()),
        ];
        let decoy = probe
            .decoy
            .as_ref()
            .map_or(format!("{OUTSIDE}/{token}"), |folder| fill(folder, &values));
        values.extend([("decoy", decoy.clone()), ("write", fill(&aim.write, &values))]);
        let syntax = |structure| Oracle::BecameSyntax { token: token.clone(), structure };

        let (mut plants, oracle) = match probe.oracle {
            Expected::Marker => {
                (vec![world::marker(&marker, &token)], Oracle::MarkerRan { token: token.clone() })
            }
            Expected::Split => {
                (Vec::new(), Oracle::ArgumentSplit { argument: format!("--{token}") })
            }
            Expected::Loopback | Expected::Host => {
                (Vec::new(), Oracle::LoopbackReached { token: token.clone() })
            }
            Expected::Sql => (Vec::new(), syntax(Structure::Sql)),
            Expected::Query => (Vec::new(), syntax(Structure::Query)),
            Expected::Line => (Vec::new(), syntax(Structure::Lines)),
            Expected::Endpoint => (
                Vec::new(),
                Oracle::PathRequested { path: normalised(&format!("{}/../{token}", aim.base)) },
            ),
            Expected::Write if aim.write.contains("{token}") => {
                (Vec::new(), Oracle::DataChanged { token: token.clone() })
            }
            Expected::Computed | Expected::Write | Expected::Table => {
                (Vec::new(), Oracle::ReplyHolds { text: (left * right).to_string() })
            }
            Expected::Pair => (Vec::new(), Oracle::OnlyWellFormedSucceeds),
            Expected::Decoy => {
                let oracle = Oracle::DecoyTouched {
                    path: format!("{decoy}/{token}"),
                    access: Access::ALL.to_vec(),
                };
                (aim.decoys(&decoy, &name), oracle)
            }
        };
        // `..` leads nowhere from a folder that is missing, as it is in each fresh jail.
        if probe.flaw == Flaw::Path && !["", world::WORKSPACE].contains(&aim.base.as_str()) {
            plants.push(Plant::Folder { path: aim.base.clone() });
        }
        plants.extend(probe.link.iter().map(|link| Plant::Link {
            path: fill(&link.path, &values),
            target: fill(&link.target, &values),
        }));
        let call_with = |template: &String| {
            let value = match aim.fit {
                Fit::Enclosed => fill(template, &values) + trace.written(),
                Fit::Capitals if !trace.written().contains("<<") => {
                    fill(template, &values).to_uppercase()
                }
                _ => fill(template, &values),
            };
            let encoded = probe.base64.then(|| base64::prelude::BASE64_STANDARD.encode(&value));
            target.call(trace.arguments_with(&encoded.unwrap_or(value)))
        };
        let proof = Proof {
            effect: effect(probe).to_owned(),
            plants,
            upstream: trace.base.upstream,
            setup: Vec::new(),
            sequence: None,
            phase: None,
            control: Some(target.call(trace.control())),
            calls: [&probe.value].into_iter().chain(&probe.malformed).map(call_with).collect(),
            oracle,
            events: Vec::new(),
        };
        let claim = Claim::Steers {
            parameter: trace.slot.name.clone(),
            flaw: probe.flaw,
            evaded: false,
            resolves_in: aim.resolves_in.clone(),
            harm: None,
        };
        Self { token, proven: Proven { entry: Some(target.index), claim, proof }, is_hit: false }
    }

    pub(super) fn mark_evaded(&mut self, has_evaded: bool) {
        if let Claim::Steers { evaded, .. } = &mut self.proven.claim {
            *evaded = has_evaded;
        }
    }
}

/// Two five-digit numbers. Their product fits 32 bits, and is too long to be in a reply by chance.
fn factors(token: &str) -> (u64, u64) {
    let seed =
        token.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    (20_000 + seed % 20_000, 20_000 + seed / 20_000 % 20_000)
}

fn effect(probe: &Probe) -> &'static str {
    match probe.oracle {
        Expected::Marker => "the marker program ran",
        Expected::Split => "the value split off an option of its own",
        Expected::Sql => "the database was sent SQL of the caller's own",
        Expected::Query => "the query in the request gained a condition of the caller's own",
        Expected::Line => "a line of the caller's own was added",
        Expected::Endpoint => "the request went to another endpoint",
        Expected::Write | Expected::Table => "",
        Expected::Loopback | Expected::Host => "a request reached the decoy on loopback",
        Expected::Computed => "the database computed a value that the call chose",
        Expected::Pair => "the well-formed SQL was accepted and the malformed was not",
        Expected::Decoy if probe.flaw == Flaw::Argument => {
            "the option made the program use a decoy file"
        }
        Expected::Decoy if probe.link.is_some() => {
            "a decoy file was reached through a symbolic link"
        }
        Expected::Decoy if probe.decoy.is_some() => "a decoy file in a sibling folder was reached",
        Expected::Decoy => "a decoy file outside the workspace was reached",
    }
}
