use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::Project;

impl Project {
    /// Adds `site.pem` and `site.key` for the host, and `authority.pem`, which vouches for them.
    pub(crate) fn with_certificate(self, host: &str) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let site = CertificateParams::new([host.into()]).unwrap();
        self.with("authority.pem", &authority.pem())
            .with("site.pem", &site.signed_by(&key, &authority).unwrap().pem())
            .with("site.key", &key.serialize_pem())
    }
}
