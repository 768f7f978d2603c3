//! A certificate authority that lives and dies with one jail, and vouches for any name.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use sha1::{Digest, Sha1};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::server::{ClientHello, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;

use crate::jail::lock;
use crate::world::{CA_BUNDLE, JAVA_ROOTS, PUBLIC_ADDRESS};

/// Where the other distributions' libraries look for their roots.
const OTHER_BUNDLES: [&str; 2] = ["/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt"];

#[derive(Debug)]
struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    site_key: KeyPair,
    /// The last one, with its names. Most servers ask for one site again and again.
    last: Mutex<Option<(Vec<String>, Arc<CertifiedKey>)>>,
}

/// Makes the authority, and installs it as the jail's only root.
pub(super) fn acceptor() -> Result<TlsAcceptor> {
    let mut root = CertificateParams::default();
    root.distinguished_name.push(DnType::CommonName, "Decoy root");
    root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    root.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let issuer = CertifiedIssuer::self_signed(root, KeyPair::generate()?)?;
    for bundle in OTHER_BUNDLES.iter().chain([&CA_BUNDLE]).map(Path::new) {
        fs::create_dir_all(bundle.parent().unwrap_or(bundle))?;
        fs::write(bundle, issuer.pem())?;
    }
    fs::create_dir_all(Path::new(JAVA_ROOTS).with_file_name(""))?;
    fs::write(JAVA_ROOTS, java_key_store(issuer.der()))?;
    let authority = Authority { issuer, site_key: KeyPair::generate()?, last: Mutex::default() };
    #[allow(deprecated, reason = "it lacks post-quantum algorithms, and a decoy keeps no secret")]
    let provider = ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(authority));
    Ok(Arc::new(config).into())
}

/// A JKS file with one trusted certificate, under the usual password.
fn java_key_store(certificate: &[u8]) -> Vec<u8> {
    let (magic, version, entries, trusted) = (0xfeed_feed_u32, 2, 1, 2);
    let mut store = [magic, version, entries, trusted].map(u32::to_be_bytes).concat();
    // Its alias, its date and its kind.
    store.extend(b"\0\x05decoy\0\0\0\0\0\0\0\0\0\x05X.509");
    store.extend((certificate.len() as u32).to_be_bytes());
    store.extend(certificate);
    let password: Vec<_> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    store.extend(Sha1::digest([&password[..], b"Mighty Aphrodite", &store].concat()));
    store
}

impl ResolvesServerCert for Authority {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        // A client that dials an address sends no name.
        let names = match hello.server_name() {
            Some(name) => vec![name.to_owned()],
            None => vec![PUBLIC_ADDRESS.to_string(), "127.0.0.1".into(), "::1".into()],
        };
        if let Some((_, certified)) = lock(&self.last).as_ref().filter(|last| last.0 == names) {
            return Some(certified.clone());
        }
        let mut site = CertificateParams::new(names.clone()).ok()?;
        // Python 3.13 verifies strictly, and wants this extension.
        site.use_authority_key_identifier_extension = true;
        let certificate = site.signed_by(&self.site_key, &self.issuer).ok()?;
        let key = PrivatePkcs8KeyDer::from(self.site_key.serialize_der());
        let key = ring::sign::any_supported_type(&key.into()).ok()?;
        let certified = Arc::new(CertifiedKey::new(vec![certificate.der().clone()], key));
        *lock(&self.last) = Some((names, certified.clone()));
        Some(certified)
    }
}
