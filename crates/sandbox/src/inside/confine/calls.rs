//! A list of allowed system calls, as a seccomp filter.

use anyhow::{Context, Result};
use mcpgate_model::{ArgumentBits, SystemCalls};
use seccompiler::BpfProgram;
use serde_json::{Value, json};

/// What is not listed looks unimplemented, so that a runtime falls back to an older call.
pub(in crate::inside) fn filter(groups: &[SystemCalls]) -> Result<BpfProgram> {
    let mut rules = Vec::new();
    for group in groups {
        rules.extend(group.names.iter().map(|name| rule(name, &group.conditions)));
    }
    // A list may serve several architectures, and name calls that this one lacks.
    compile(&rules).or_else(|_| {
        rules.retain(|rule| compile(std::slice::from_ref(rule)).is_ok());
        compile(&rules)
    })
}

fn rule(name: &str, conditions: &[ArgumentBits]) -> Value {
    let condition = |bits: &ArgumentBits| {
        let test = json!({ "masked_eq": bits.mask });
        json!({ "index": bits.argument, "type": "dword", "op": test, "val": bits.value })
    };
    let conditions: Vec<_> = conditions.iter().map(condition).collect();
    json!({ "syscall": name, "args": (!conditions.is_empty()).then_some(conditions) })
}

/// seccompiler knows system calls by name only in its JSON.
fn compile(rules: &[Value]) -> Result<BpfProgram> {
    let refusal = json!({ "errno": libc::ENOSYS });
    let filter = json!({ "mismatch_action": refusal, "match_action": "allow", "filter": rules });
    let text = json!({ "server": filter }).to_string();
    seccompiler::compile_from_json(text.as_bytes(), std::env::consts::ARCH.try_into()?)?
        .into_values()
        .next()
        .context("no filter was compiled")
}
