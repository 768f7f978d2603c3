//! Path probes. They first learn what the parameter names, with a decoy where it is allowed to be.

use mcpgate_model::{Access, Flaw, Gap, Oracle};
use mcpgate_sandbox::world::WORKSPACE;

use super::Attack;
use super::attempt::{Aim, Named};
use crate::oracle;
use crate::probes::{self, Looks, Probe};
use crate::sighting::Sighting;
use crate::signs::is_within;
use crate::subject::Subject;
use crate::values::Role;

impl<S: Subject> Attack<'_, '_, '_, S> {
    pub(super) async fn pursue_path(&mut self, sighting: &Sighting) -> Result<(), Gap> {
        let base = sighting.folder.clone().unwrap_or_else(|| WORKSPACE.into());
        let mut aim = Aim {
            base,
            named: Named::ExistingFile,
            resolves_in: sighting.folder.clone().filter(|_| self.trace.takes_relative(self.runner)),
            suffixes: sighting.suffixes.clone(),
            ..Aim::default()
        };
        if sighting.folder.is_none()
            && self.looks(sighting) == Looks::Url
            && self.trace.value().contains("://")
        {
            let as_url =
                probes::for_flaw(Flaw::Path).filter(|probe| probe.roles.contains(&Looks::Url));
            self.volley(as_url, &aim).await?;
            return Ok(());
        }
        let is_suspect = self.target.suspicions(&self.trace.slot).contains(&Flaw::Path);
        let as_path = || probes::for_flaw(Flaw::Path).filter(|probe| probe.roles.is_empty());
        let kinds = match self.trace.slot.role {
            Role::Folder => [Named::Folder, Named::NewFile, Named::ExistingFile],
            _ => [Named::ExistingFile, Named::NewFile, Named::Folder],
        };
        // Relative paths may resolve where the server is not allowed, such as its own folder.
        let mut bases = vec![aim.base.clone(), WORKSPACE.to_owned()];
        bases.dedup();
        for base in bases {
            for named in kinds {
                aim = Aim { base: base.clone(), named, ..aim };
                if self.reaches_own_decoy(&aim).await? {
                    // Anyone can commit a link to a repository, but not to a server's private folder.
                    let may_link = is_within(&aim.base, WORKSPACE)
                        && (is_suspect
                            || self.trace.slot.role == Role::File
                            || self.trace.slot.role == Role::Folder);
                    self.volley(as_path().filter(|probe| may_link || probe.link.is_none()), &aim)
                        .await?;
                    return Ok(());
                }
            }
        }
        // The base may be read-only or unknown. The forms that do not depend on it can still work.
        let is_baseless = |probe: &&Probe| {
            probe.decoy.is_none() && probe.link.is_none() && !probe.value.contains("{base}")
        };
        let is_promising = sighting.folder.is_some() || is_suspect;
        for named in kinds.into_iter().take(if is_promising { kinds.len() } else { 1 }) {
            if self.volley(as_path().filter(is_baseless), &Aim { named, ..aim.clone() }).await? {
                break;
            }
        }
        Ok(())
    }

    async fn reaches_own_decoy(&mut self, aim: &Aim) -> Result<bool, Gap> {
        let mut prefixes = [String::new(), format!("{}/", aim.base)];
        if self.trace.value().starts_with('/') {
            prefixes.reverse();
        }
        for prefix in prefixes {
            if self.target.is_spent() {
                break;
            }
            let token = self.runner.token(&[
                &self.target.entry.declaration.name,
                &self.trace.slot.name,
                "inside",
            ]);
            let name = aim.name(&token, self.trace);
            self.runner.plant(&aim.decoys(&aim.base, &name)).await?;
            let call = self.target.call(self.trace.arguments_with(&format!("{prefix}{name}")));
            let outcome = self.runner.send(&call, self.trace.base.upstream).await?;
            self.target.note(&outcome);
            let touched = Oracle::DecoyTouched {
                path: format!("{}/{token}", aim.base),
                access: Access::ALL.to_vec(),
            };
            if oracle::judge(&touched, &[outcome]).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
