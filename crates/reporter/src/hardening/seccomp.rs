//! `seccomp.json`, in the format that Docker, Podman, containerd and CRI-O share.

use mcpgate_model::{ArgumentBits, Profile, SystemCalls};
use serde_json::{Value, json};

use crate::inert;

/// "Not implemented" has a runtime fall back to an older call, where "not permitted" stops it.
const ENOSYS: u32 = 38;

pub(super) fn render(profile: &Profile) -> String {
    // Docker takes the row of the machine that it runs on.
    let architectures = ["SCMP_ARCH_X86_64", "SCMP_ARCH_AARCH64"];
    let rows = architectures.map(|name| json!({ "architecture": name, "subArchitectures": [] }));
    let absent = json!({
        "comment": "Older engines ignore defaultErrnoRet, and no thread starts unless this looks absent.",
        "action": "SCMP_ACT_ERRNO",
        "errnoRet": ENOSYS,
        "names": ["clone3"],
    });
    inert::json(&json!({
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": ENOSYS,
        "archMap": rows,
        "syscalls": profile.system_calls.iter().map(rule).chain([absent]).collect::<Vec<_>>(),
    }))
}

fn rule(group: &SystemCalls) -> Value {
    let condition = |bits: &ArgumentBits| {
        let (index, mask, value) = (bits.argument, bits.mask, bits.value);
        json!({ "index": index, "value": mask, "valueTwo": value, "op": "SCMP_CMP_MASKED_EQ" })
    };
    json!({
        "comment": format!("To {}: needed by {}.", group.purpose, group.needed_by.join(", ")),
        "action": "SCMP_ACT_ALLOW",
        "names": group.names,
        "args": group.conditions.iter().map(condition).collect::<Vec<_>>(),
    })
}
