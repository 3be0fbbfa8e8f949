//! The root certificates that a verifier trusts for timestamps, and the signatures that certificates may use.

use p256::ecdsa::signature::hazmat::PrehashVerifier;
use rsa::{PublicKey, pkcs1::DecodeRsaPublicKey, traits::PublicKeyParts};
use rustls_pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm, TrustAnchor,
    alg_id, pem::PemObject,
};
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::verify::error::VerifyError;

const MIN_RSA_BYTES: usize = 256;

/// The root certificates of the timestamp authorities that a verifier trusts. By default there are none.
#[derive(Clone, Debug, Default)]
pub struct TimestampRoots(pub(super) Vec<TrustAnchor<'static>>);

impl TimestampRoots {
    /// Adds the certificates in a file: any number in PEM, or one in DER. It fails if there is none, or if one is
    /// malformed.
    pub fn add(&mut self, file: &[u8]) -> Result<(), VerifyError> {
        let certificates = match Self::is_der(file) {
            true => vec![CertificateDer::from(file)],
            false => CertificateDer::pem_slice_iter(file).collect::<Result<_, _>>().unwrap_or_default(),
        };
        for certificate in &certificates {
            self.0.push(
                webpki::anchor_from_trusted_cert(certificate).map_err(|_| VerifyError::BadRoots)?.to_owned(),
            );
        }
        if certificates.is_empty() { Err(VerifyError::BadRoots) } else { Ok(()) }
    }

    /// Returns whether a file starts as a certificate in DER does, with a sequence of at least 128 bytes.
    pub(crate) fn is_der(file: &[u8]) -> bool {
        matches!(file, [0x30, 0x81..=0x83, ..])
    }

    /// Returns whether no authority is trusted.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HashFunction {
    Sha256,
    Sha384,
    Sha512,
}

impl HashFunction {
    pub fn digest(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => Sha256::digest(bytes).to_vec(),
            Self::Sha384 => Sha384::digest(bytes).to_vec(),
            Self::Sha512 => Sha512::digest(bytes).to_vec(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Scheme {
    RsaPkcs1,
    RsaPss,
    P256,
    P384,
}

/// A signature algorithm, in pure Rust so that the light client also runs in a browser.
#[derive(Clone, Copy, Debug)]
pub(super) struct Algorithm(Scheme, HashFunction);

impl Algorithm {
    /// Returns every supported algorithm that uses `hash`.
    pub fn all_with(hash: HashFunction) -> [Self; 4] {
        [Scheme::RsaPkcs1, Scheme::RsaPss, Scheme::P256, Scheme::P384].map(|scheme| Self(scheme, hash))
    }

    fn verify(self, key: &[u8], message: &[u8], signature: &[u8]) -> Option<()> {
        use {HashFunction as H, Scheme as S};
        let rsa = || PublicKey::from_pkcs1_der(key).ok().filter(|key| key.size() >= MIN_RSA_BYTES);
        match (self.0, self.1) {
            (S::RsaPkcs1, H::Sha256) => rsa()?.pkcs1v15_verify::<Sha256>(message, signature).ok(),
            (S::RsaPkcs1, H::Sha384) => rsa()?.pkcs1v15_verify::<Sha384>(message, signature).ok(),
            (S::RsaPkcs1, H::Sha512) => rsa()?.pkcs1v15_verify::<Sha512>(message, signature).ok(),
            (S::RsaPss, H::Sha256) => rsa()?.pss_verify::<Sha256>(message, signature).ok(),
            (S::RsaPss, H::Sha384) => rsa()?.pss_verify::<Sha384>(message, signature).ok(),
            (S::RsaPss, H::Sha512) => rsa()?.pss_verify::<Sha512>(message, signature).ok(),
            (S::P256, hash) => {
                let signature = p256::ecdsa::Signature::from_der(signature).ok()?;
                let key = p256::ecdsa::VerifyingKey::from_sec1_bytes(key).ok()?;
                key.verify_prehash(&hash.digest(message), &signature).ok()
            }
            (S::P384, hash) => {
                let signature = p384::ecdsa::Signature::from_der(signature).ok()?;
                let key = p384::ecdsa::VerifyingKey::from_sec1_bytes(key).ok()?;
                key.verify_prehash(&hash.digest(message), &signature).ok()
            }
        }
    }
}

impl SignatureVerificationAlgorithm for Algorithm {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        self.verify(key, message, signature).ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        match self.0 {
            Scheme::RsaPkcs1 | Scheme::RsaPss => alg_id::RSA_ENCRYPTION,
            Scheme::P256 => alg_id::ECDSA_P256,
            Scheme::P384 => alg_id::ECDSA_P384,
        }
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        let by_hash = match self.0 {
            Scheme::RsaPkcs1 => {
                [alg_id::RSA_PKCS1_SHA256, alg_id::RSA_PKCS1_SHA384, alg_id::RSA_PKCS1_SHA512]
            }
            Scheme::RsaPss => [alg_id::RSA_PSS_SHA256, alg_id::RSA_PSS_SHA384, alg_id::RSA_PSS_SHA512],
            Scheme::P256 | Scheme::P384 => [alg_id::ECDSA_SHA256, alg_id::ECDSA_SHA384, alg_id::ECDSA_SHA512],
        };
        by_hash[self.1 as usize]
    }
}
