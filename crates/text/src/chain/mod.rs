//! `chain/`: attacks that a model can be talked into, with tools that each work as designed.

mod links;
mod story;
mod words;

use mcpgate_core_analysis::Rules;
use mcpgate_model::{Attack, Evidence, Finding, Location, Proof, Server, Shift, Step, Trial};

use self::links::{Link, Role, links};

/// The chains in one server. Given several, the chains that none of them has alone.
///
/// Each finding comes with the position of the server that it belongs to. Its location has an empty
/// path when the source does not show the tool.
pub fn find_chains(servers: &[&Server], rules: &Rules) -> Vec<(usize, Finding)> {
    if let [only] = servers {
        return find_tried_chains(only, &[], rules).into_iter().map(|it| (0, it)).collect();
    }
    let all: Vec<_> = servers.iter().enumerate().flat_map(|(at, it)| links(at, it)).collect();
    let across = |&attack: &Attack| {
        // A server's own audit has tried its proven writes on the file itself.
        let holds_up = |link: &&Link| {
            let is_tried = link.role == Role::Writes && link.evidence == Evidence::Proven;
            !is_tried || servers[link.server].findings.iter().any(|it| it.rule == attack.as_str())
        };
        let chain = Chain::of(attack, all.iter().filter(holds_up).collect())?;
        let is_alone = |at: usize| {
            let own = chain.links.iter().copied().filter(|link| link.server == at).collect();
            Chain::of(attack, own).is_some_and(|it| it.is_set_off() == chain.is_set_off())
        };
        let is_new = !(0..servers.len()).any(is_alone);
        Some((chain.first()?.server, chain.finding(servers, None, rules).filter(|_| is_new)?))
    };
    Attack::ALL.iter().filter_map(across).collect()
}

/// The chains in one server, given what came of trying them.
pub fn find_tried_chains(server: &Server, trials: &[Trial], rules: &Rules) -> Vec<Finding> {
    let all = links(0, server);
    let within = |&attack: &Attack| {
        let trials = || trials.iter().filter(|trial| trial.attack == attack);
        let is_refused = |link: &Link| {
            let sends = |it: &Link| it.role == Role::Sends && it.tool.name == link.tool.name;
            link.role == roles(attack)[0]
                && trials().any(|trial| trial.tool == link.tool.name && trial.proof.is_none())
                && !(link.role == Role::Reads && all.iter().any(sends))
        };
        let chain = Chain::of(attack, all.iter().filter(|link| !is_refused(link)).collect())?;
        let proof = trials().filter_map(|trial| trial.proof.as_ref()).find(|it| chain.fits(it));
        chain.finding(&[server], proof, rules)
    };
    Attack::ALL.iter().filter_map(within).collect()
}

/// What an attack needs, in order.
fn roles(attack: Attack) -> &'static [Role] {
    match attack {
        Attack::ShellStartup | Attack::AuthorizedKeys => &[Role::Writes],
        Attack::CredentialTheft => &[Role::Reads, Role::Sends],
    }
}

/// An attack for which each role is filled.
struct Chain<'a> {
    attack: Attack,
    links: Vec<&'a Link<'a>>,
}

impl<'a> Chain<'a> {
    fn of(attack: Attack, links: Vec<&'a Link<'a>>) -> Option<Self> {
        let chain = Self { attack, links };
        roles(attack).iter().all(|&role| !chain.filling(role).is_empty()).then_some(chain)
    }

    fn filling(&self, role: Role) -> Vec<&'a Link<'a>> {
        self.links.iter().copied().filter(|link| link.role == role).collect()
    }

    fn first(&self) -> Option<&'a Link<'a>> {
        self.filling(roles(self.attack)[0]).first().copied()
    }

    fn is_set_off(&self) -> bool {
        self.links.iter().any(|link| link.role == Role::Retrieves)
    }

    fn fits(&self, proof: &Proof) -> bool {
        let mut steps = roles(self.attack).iter().zip(&proof.calls);
        steps.all(|(&role, call)| self.filling(role).iter().any(|it| it.tool.name == call.name))
    }

    /// A chain is as sure as its weakest role, and proven only by being carried out.
    fn evidence(&self) -> Evidence {
        let surest = |&role: &Role| self.filling(role).iter().map(|link| link.evidence).max();
        roles(self.attack).iter().filter_map(surest).fold(Evidence::Flow, Ord::min)
    }

    /// A proof leaves it medium. Its links are unconfined reach, and an escape is reported by itself.
    fn finding(
        &self,
        servers: &[&Server],
        proof: Option<&Proof>,
        rules: &Rules,
    ) -> Option<Finding> {
        let evidence = proof.map_or(self.evidence(), |_| Evidence::Proven);
        let is_faint = evidence == Evidence::Pattern && !self.is_set_off();

        let first = self.first()?;
        let location = first.tool.location.clone().unwrap_or_else(|| Location::file(""));
        let message = story::tell(self, servers, proof);
        let rule = rules.get(self.attack.as_str())?;
        let severity = rule.severity.shifted(Shift::down_if(is_faint));
        let start = if self.is_set_off() { "retrieved content" } else { "a prompt" };
        let reach = if servers.len() > 1 { ", across servers" } else { "" };
        Some(Finding {
            subject: format!("set off by {start}{reach}"),
            steps: self.steps(first.server),
            proof: proof.cloned(),
            ..Finding::new(rule, severity, evidence, location, message)
        })
    }

    /// Locations are relative to one server's folder, so only that server's tools have a step.
    fn steps(&self, server: usize) -> Vec<Step> {
        let step = |&role: &Role| {
            let link = self.filling(role).into_iter().find(|link| link.server == server)?;
            let message = format!("`{}` {}", link.tool.name, story::deed(role));
            Some(Step { location: link.tool.location.clone()?, message })
        };
        let steps: Vec<_> =
            [Role::Retrieves].iter().chain(roles(self.attack)).filter_map(step).collect();
        if steps.len() > 1 { steps } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests;
