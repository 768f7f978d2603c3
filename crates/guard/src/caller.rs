//! Who is asking.

use jiff::Timestamp;

const ANONYMOUS: &str = "anonymous";

/// A token or a key that was verified, or the lack of any.
#[derive(Clone, Debug)]
pub(crate) struct Credential {
    /// The name of its issuer or service key in the policy.
    pub(crate) source: String,
    pub(crate) subject: Option<String>,
    pub(crate) tier: usize,
    pub(crate) scopes: Vec<String>,
    pub(crate) expires: Option<Timestamp>,
}

impl Credential {
    pub(crate) fn anonymous(tier: usize) -> Self {
        Self { source: ANONYMOUS.into(), subject: None, tier, scopes: Vec::new(), expires: None }
    }

    /// The same after a token is renewed.
    pub(crate) fn name(&self) -> (&str, Option<&str>) {
        (&self.source, self.subject.as_deref())
    }

    pub(crate) fn is_source_name(name: &str) -> bool {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        !name.is_empty() && name != ANONYMOUS && name.chars().all(is_plain)
    }
}

#[derive(Debug)]
pub(crate) struct Caller {
    /// The same after a token is renewed. Sessions and tasks belong to it.
    pub(crate) name: String,
    pub(crate) credentials: Vec<Credential>,
}

impl Caller {
    pub(crate) fn new(credentials: Vec<Credential>) -> Self {
        let name = |credential: &Credential| match &credential.subject {
            // No subject can then spell two credentials.
            Some(subject) => {
                let subject = subject.replace('%', "%25").replace(' ', "%20");
                format!("{}:{subject}", credential.source)
            }
            None => credential.source.clone(),
        };
        let mut names: Vec<_> = credentials.iter().map(name).collect();
        names.sort();
        names.dedup();
        Self { name: names.join(" "), credentials }
    }

    pub(crate) fn anonymous(tier: usize) -> Self {
        Self::new(vec![Credential::anonymous(tier)])
    }

    pub(crate) fn expires(&self) -> Option<Timestamp> {
        self.credentials.iter().filter_map(|credential| credential.expires).min()
    }
}
