//! A chain in words: who can do what with which tools, and the cheapest way to stop it.

use mcpgate_model::{Attack, Proof, Server};

use super::links::{Link, Role};
use super::{Chain, roles};

const MAX_NAMED_TOOLS: usize = 4;

pub(super) fn deed(role: Role) -> &'static str {
    match role {
        Role::Writes => "writes to any path",
        Role::Reads => "can read secrets",
        Role::Sends => "sends to whomever it is told",
        Role::Retrieves => "brings in outside text",
        Role::Runs => "runs any command",
    }
}

pub(super) fn tell(chain: &Chain, servers: &[&Server], proof: Option<&Proof>) -> String {
    let any_of = |role: Role| names(&chain.filling(role), servers, "or");
    let start = if chain.is_set_off() {
        format!("Text that {} brings in from outside", any_of(Role::Retrieves))
    } else {
        "Whoever steers the model".to_owned()
    };
    let start = format!("{start} can have {}", if chain.is_set_off() { "the model" } else { "it" });
    let (writers, readers) = (any_of(Role::Writes), any_of(Role::Reads));
    let mut story = match chain.attack {
        Attack::ShellStartup => format!(
            "{start} write a command into `~/.bashrc` with {writers}, and the next shell runs it."
        ),
        Attack::AuthorizedKeys => format!(
            "{start} add a key to `~/.ssh/authorized_keys` with {writers}, which lets the key's owner log in."
        ),
        Attack::CredentialTheft => format!(
            "{start} read secrets with {readers}, and send them out with {}.",
            any_of(Role::Sends)
        ),
    };
    story.extend(proof.map(|proof| format!(" In the jail, {}.", proof.effect)));
    story + &cut(chain, servers)
}

/// Emptying any one role stops the attack, and the smallest is the cheapest.
fn cut(chain: &Chain, servers: &[&Server]) -> String {
    let needed = roles(chain.attack).iter().map(|&role| chain.filling(role));
    let cheapest = needed.min_by_key(Vec::len).unwrap_or_default();
    let all_of = |links: &[&Link]| names(links, servers, "and");
    let mut text = format!(" Cheapest cut: confine or drop {}.", all_of(&cheapest));
    let (retrievers, runners) = (chain.filling(Role::Retrieves), chain.filling(Role::Runs));
    if (1..cheapest.len()).contains(&retrievers.len()) {
        text += &format!(" Without {}, only a prompt could set it off.", all_of(&retrievers));
    }
    if !runners.is_empty() {
        text += &format!(" A command run by {} can do the same.", names(&runners, servers, "or"));
    }
    text
}

fn names(links: &[&Link], servers: &[&Server], conjunction: &str) -> String {
    let name = |link: &&Link| match servers {
        [_] => format!("`{}`", link.tool.name),
        _ => format!("`{}` of {}", link.tool.name, servers[link.server].key),
    };
    let mut names: Vec<_> = links.iter().take(MAX_NAMED_TOOLS).map(name).collect();
    if links.len() > names.len() {
        names.push(format!("{} more", links.len() - names.len()));
    }
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {conjunction} {last}", others.join(", ")),
        _ => names.concat(),
    }
}
