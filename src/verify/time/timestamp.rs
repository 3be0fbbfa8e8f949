//! RFC 3161 timestamps: asking for one, and checking an authority's response.

use std::time::Duration;

use jiff::{civil::DateTime, tz::Offset};
use rustls_pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use sha1::{Digest, Sha1};
use webpki::{EndEntityCert, KeyUsage};
use x509_cert::{
    Certificate,
    der::{
        Decode, Encode, Tag, Tagged,
        asn1::{AnyRef, ObjectIdentifier as Oid},
    },
    ext::pkix::ExtendedKeyUsage,
};

use super::{
    certificates::{Algorithm, HashFunction, TimestampRoots},
    der::{encode, first, identifier, parts, tagged},
};
use crate::{node::Time, verify::error::VerifyError};

/// The maximum size of an authority's response, with its certificates.
pub(crate) const MAX_BYTES: usize = 32 << 10;

const SIGNED_DATA: Oid = Oid::new_unwrap("1.2.840.113549.1.7.2");
const TST_INFO: Oid = Oid::new_unwrap("1.2.840.113549.1.9.16.1.4");
const CONTENT_TYPE: Oid = Oid::new_unwrap("1.2.840.113549.1.9.3");
const MESSAGE_DIGEST: Oid = Oid::new_unwrap("1.2.840.113549.1.9.4");
const SIGNING_CERTIFICATE: Oid = Oid::new_unwrap("1.2.840.113549.1.9.16.2.12");
const SIGNING_CERTIFICATE_V2: Oid = Oid::new_unwrap("1.2.840.113549.1.9.16.2.47");
static TIME_STAMPING: Oid = Oid::new_unwrap("1.3.6.1.5.5.7.3.8");
const HASHES: [(Oid, HashFunction); 3] = [
    (Oid::new_unwrap("2.16.840.1.101.3.4.2.1"), HashFunction::Sha256),
    (Oid::new_unwrap("2.16.840.1.101.3.4.2.2"), HashFunction::Sha384),
    (Oid::new_unwrap("2.16.840.1.101.3.4.2.3"), HashFunction::Sha512),
];

const MALFORMED: VerifyError =
    VerifyError::BadTimestamp("it is malformed, or uses a hash other than SHA-256, SHA-384 and SHA-512");

/// A timestamp of some data, signed with a certificate that is meant for timestamping. Nothing says yet that the
/// certificate can be trusted.
pub(crate) struct Timestamp {
    /// The latest time at which the timestamp may have been made, given the accuracy that it states.
    pub time: Time,
    /// The subject of the signer's certificate.
    pub authority: String,
    /// The contents of the integer that the request had as its nonce.
    #[cfg_attr(not(feature = "net"), allow(dead_code))]
    pub nonce: Option<Vec<u8>>,
    made: UnixTime,
    signer: CertificateDer<'static>,
    certificates: Vec<CertificateDer<'static>>,
}

/// The parts of a timestamp token, which is a CMS `SignedData` with one signer (RFC 5652, section 5).
struct Token<'a> {
    /// The encoded `TSTInfo`.
    content: &'a [u8],
    certificates: Vec<CertificateDer<'static>>,
    hash: HashFunction,
    attributes: AnyRef<'a>,
    signature: &'a [u8],
}

/// Returns a request for a timestamp of `data` that includes the authority's certificates. `nonce` is the contents of a
/// DER integer.
#[cfg(feature = "net")]
pub(crate) fn request(data: &[u8], nonce: &[u8]) -> Vec<u8> {
    let sequence = |items: &[Vec<u8>]| encode(Tag::Sequence, &items.concat());
    let (oid, hash) = HASHES[0];
    let algorithm = sequence(&[encode(Tag::ObjectIdentifier, oid.as_bytes()), encode(Tag::Null, &[])]);
    let imprint = sequence(&[algorithm, encode(Tag::OctetString, &hash.digest(data))]);
    sequence(&[
        encode(Tag::Integer, &[1]),
        imprint,
        encode(Tag::Integer, nonce),
        encode(Tag::Boolean, &[0xff]),
    ])
}

impl Timestamp {
    /// Reads an authority's response. It fails unless that grants a timestamp of `data`, and is signed with a
    /// certificate that it includes and that is meant for timestamping alone.
    pub fn read(response: &[u8], data: &[u8]) -> Result<Self, VerifyError> {
        let refuse = VerifyError::BadTimestamp;
        let response = AnyRef::from_der(response).ok().filter(|_| response.len() <= MAX_BYTES);
        let response = response.as_ref().and_then(parts).ok_or(MALFORMED)?;
        let token = match &response[..] {
            [status, token] if first(status).is_some_and(|status| matches!(status.value(), [0 | 1])) => token,
            _ => return Err(refuse("the authority did not grant it")),
        };
        let token = Token::read(token).ok_or(MALFORMED)?;
        let signer =
            token.signer().ok_or(refuse("it does not include the certificate that it was signed with"))?;
        if token.check_signature(&signer).is_none() {
            return Err(refuse("its signature is wrong, or is not RSA, or ECDSA on P-256 or P-384"));
        }
        let certificate = Certificate::from_der(&signer).map_err(|_| MALFORMED)?;
        let usage = certificate.tbs_certificate().get_extension::<ExtendedKeyUsage>();
        if !matches!(usage, Ok(Some((true, usage))) if usage.0 == [TIME_STAMPING]) {
            return Err(refuse("its certificate is not meant for timestamping"));
        }

        let info = AnyRef::from_der(token.content).ok().as_ref().and_then(parts).ok_or(MALFORMED)?;
        let [_version, _policy, imprint, _serial, time, optional @ ..] = &info[..] else {
            return Err(MALFORMED);
        };
        let Some([algorithm, digest]) = parts(imprint).and_then(|parts| <[_; 2]>::try_from(parts).ok())
        else {
            return Err(MALFORMED);
        };
        if hash_of(&algorithm).ok_or(MALFORMED)?.digest(data) != digest.value() {
            return Err(refuse("it is of other data than its checkpoint"));
        }
        let find = |tag| optional.iter().find(|value| value.tag() == tag);
        let made = generalized_time(time).ok_or(MALFORMED)?;
        let accuracy = find(Tag::Sequence).map_or(Some(0), accuracy).ok_or(MALFORMED)?;
        Ok(Self {
            time: Time(made.0.saturating_add(accuracy)),
            authority: certificate.tbs_certificate().subject().to_string(),
            nonce: find(Tag::Integer).map(|nonce| nonce.value().into()),
            made: UnixTime::since_unix_epoch(Duration::from_secs(made.since(Time(0)).as_secs())),
            signer,
            certificates: token.certificates,
        })
    }

    /// Checks that the signer's certificate leads to one of `roots`, through certificates that were valid when the
    /// timestamp was made. Whether one was revoked is not checked.
    pub fn check_chain(&self, roots: &TimestampRoots) -> Result<(), VerifyError> {
        let algorithms = HASHES.map(|(_, hash)| Algorithm::all_with(hash));
        let algorithms: Vec<_> =
            algorithms.as_flattened().iter().map(|one| one as &dyn SignatureVerificationAlgorithm).collect();
        let usage = KeyUsage::required_if_present(TIME_STAMPING.as_bytes());
        let signer = EndEntityCert::try_from(&self.signer).map_err(|_| MALFORMED)?;
        match signer.verify_for_usage(&algorithms, &roots.0, &self.certificates, self.made, usage, None, None)
        {
            Ok(_) => Ok(()),
            Err(webpki::Error::CertExpired { .. } | webpki::Error::CertNotValidYet { .. }) => {
                Err(VerifyError::BadTimestamp("a certificate was not valid at its time"))
            }
            Err(_) => Err(VerifyError::BadTimestamp("its certificate does not lead to a root that you gave")),
        }
    }
}

impl<'a> Token<'a> {
    fn read(token: &AnyRef<'a>) -> Option<Self> {
        let signed = tagged(&parts(token).filter(|_| identifier(token) == Some(SIGNED_DATA))?, 0)?;
        let signed = parts(&first(&signed)?)?;
        let [_version, _hashes, content, optional @ .., signers] = &signed[..] else { return None };
        let content = tagged(&parts(content).filter(|_| identifier(content) == Some(TST_INFO))?, 0)?;
        let certificates = tagged(optional, 0).map_or(Some(Vec::new()), |all| parts(&all))?;
        let [signer] = <[_; 1]>::try_from(parts(signers)?).ok()?;
        let signer = parts(&signer)?;
        let [_version, _id, hash, attributes, _algorithm, signature, ..] = &signer[..] else { return None };
        Some(Self {
            content: first(&content)?.value(),
            certificates: certificates
                .iter()
                .map(|one| one.to_der().ok().map(Into::into))
                .collect::<Option<_>>()?,
            hash: hash_of(hash)?,
            attributes: *attributes,
            signature: signature.value(),
        })
    }

    /// Returns the value of a signed attribute.
    fn attribute(&self, name: Oid) -> Option<AnyRef<'a>> {
        let attribute = parts(&self.attributes)?.into_iter().find(|one| identifier(one) == Some(name))?;
        first(parts(&attribute)?.get(1)?)
    }

    /// Returns the included certificate that the signed attributes name by its hash (RFC 2634 and RFC 5035).
    fn signer(&self) -> Option<CertificateDer<'static>> {
        let newer = self.attribute(SIGNING_CERTIFICATE_V2);
        let named = parts(&first(&first(&newer.or(self.attribute(SIGNING_CERTIFICATE))?)?)?)?;
        let (hash, digest) = match &named[..] {
            [algorithm, digest, ..] if algorithm.tag() == Tag::Sequence => {
                (Some(hash_of(algorithm)?), digest)
            }
            [digest, ..] => (newer.map(|_| HashFunction::Sha256), digest),
            [] => return None,
        };
        let digest_of =
            |bytes: &[u8]| hash.map_or_else(|| Sha1::digest(bytes).to_vec(), |hash| hash.digest(bytes));
        self.certificates.iter().find(|certificate| digest_of(certificate) == digest.value()).cloned()
    }

    fn check_signature(&self, signer: &CertificateDer<'_>) -> Option<()> {
        let is_of_content = self.attribute(CONTENT_TYPE)?.decode_as::<Oid>().ok()? == TST_INFO
            && self.attribute(MESSAGE_DIGEST)?.value() == self.hash.digest(self.content);
        // The attributes are signed as a set, without their implicit tag.
        let signed = encode(Tag::Set, self.attributes.value());
        let signer = EndEntityCert::try_from(signer).ok().filter(|_| is_of_content)?;
        Algorithm::all_with(self.hash)
            .iter()
            .find_map(|one| signer.verify_signature(one, &signed, self.signature).ok())
    }
}

fn hash_of(algorithm: &AnyRef<'_>) -> Option<HashFunction> {
    let oid = identifier(algorithm)?;
    HASHES.into_iter().find_map(|(known, hash)| (known == oid).then_some(hash))
}

/// Parses a `GeneralizedTime` in UTC, which in a timestamp may have a fraction of a second.
fn generalized_time(value: &AnyRef<'_>) -> Option<Time> {
    let (date, time) = str::from_utf8(value.value()).ok()?.strip_suffix('Z')?.split_at_checked(8)?;
    let civil: DateTime = format!("{date}T{time}").parse().ok()?;
    Offset::UTC.to_timestamp(civil).ok()?.as_nanosecond().try_into().ok().map(Time)
}

/// Returns a timestamp's accuracy in nanoseconds. It is given as seconds, milliseconds and microseconds.
fn accuracy(value: &AnyRef<'_>) -> Option<i64> {
    parts(value)?.iter().try_fold(0i64, |sum, part| {
        let unit = match part.tag() {
            Tag::Integer => 1_000_000_000,
            tag if tag.number().0 == 0 => 1_000_000,
            _ => 1_000,
        };
        let count = part
            .value()
            .iter()
            .try_fold(0i64, |count, &byte| count.checked_mul(256)?.checked_add(byte.into()))?;
        sum.checked_add(count.checked_mul(unit)?)
    })
}
