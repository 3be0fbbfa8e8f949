"""Check an RFC 3161 timestamp against root certificates, as times.md defines it."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

from asn1crypto import cms, tsp  # type: ignore[import-untyped]
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from verify import Refused, require

DIGESTS: dict[str, hashes.HashAlgorithm] = {
    digest.name: digest for digest in (hashes.SHA256(), hashes.SHA384(), hashes.SHA512())
}
# What the two parsers raise. They parse lazily, so any look at a field may be the one that fails.
MALFORMED = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    UnsupportedAlgorithm,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.UnsupportedGeneralNameType,
)


def parse_roots(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except MALFORMED:
        raise Refused("malformed root certificates") from None


def digest_named(identifier: Any) -> hashes.HashAlgorithm:
    name = identifier["algorithm"].native
    require(name in DIGESTS, "a timestamp's digest is not SHA-256, SHA-384 or SHA-512")
    return DIGESTS[name]


def digest_of(identifier: Any, data: bytes) -> bytes:
    return hashlib.new(digest_named(identifier).name, data).digest()


def has_allowed_key(certificate: x509.Certificate) -> bool:
    key = certificate.public_key()
    if isinstance(key, ec.EllipticCurvePublicKey):
        return isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1)
    return isinstance(key, rsa.RSAPublicKey) and key.key_size >= 2048


def extension_of(certificate: x509.Certificate, kind: type[x509.ExtensionType]) -> Any:
    return next((found for found in certificate.extensions if isinstance(found.value, kind)), None)


def signed_attribute(signer: Any, name: str) -> Any:
    """Return the one value of a signer's signed attribute, or None if it has no such attribute."""
    named = [attribute for attribute in signer["signed_attrs"] if attribute["type"].native == name]
    values = [value for attribute in named for value in attribute["values"]]
    require(len(values) <= 1, "a timestamp's signed attribute is repeated")
    return values[0] if values else None


def find_signer(signer: Any, certificates: list[bytes]) -> x509.Certificate:
    """Return the certificate whose hash the signed attributes have."""
    if (attribute := signed_attribute(signer, "signing_certificate_v2")) is not None:
        digest = digest_named(attribute["certs"][0]["hash_algorithm"]).name
    else:
        attribute, digest = signed_attribute(signer, "signing_certificate"), "sha1"
        require(attribute is not None, "the timestamp does not name its signer")
    for certificate in certificates:
        if hashlib.new(digest, certificate).digest() == attribute["certs"][0]["cert_hash"].native:
            return x509.load_der_x509_certificate(certificate)
    raise Refused("the timestamp's signer is not one of its certificates")


def check_signature(signer: Any, certificate: x509.Certificate) -> None:
    require(has_allowed_key(certificate), "the timestamp's key is not of an allowed kind and size")
    key, algorithm = certificate.public_key(), signer["signature_algorithm"]
    signature, digest = signer["signature"].native, digest_named(signer["digest_algorithm"])
    message = b"\x31" + signer["signed_attrs"].dump()[1:]  # What is signed has the tag of a SET.
    try:
        match key, algorithm.signature_algo:
            case ec.EllipticCurvePublicKey() as curve_key, "ecdsa":
                curve_key.verify(signature, message, ec.ECDSA(digest))
            case rsa.RSAPublicKey() as rsa_key, "rsassa_pkcs1v15":
                rsa_key.verify(signature, message, padding.PKCS1v15(), digest)
            case rsa.RSAPublicKey() as rsa_key, "rsassa_pss":
                options = algorithm["parameters"]
                mask = padding.MGF1(digest_named(options["mask_gen_algorithm"]["parameters"]))
                pss = padding.PSS(mask, options["salt_length"].native)
                rsa_key.verify(signature, message, pss, digest_named(options["hash_algorithm"]))
            case _:
                raise Refused("the timestamp's signature is not of its key's kind")
    except InvalidSignature:
        raise Refused("the timestamp's signature is not valid") from None


def check_usage(certificate: x509.Certificate) -> None:
    usage = extension_of(certificate, x509.ExtendedKeyUsage)
    is_alone = usage and usage.critical and list(usage.value) == [ExtendedKeyUsageOID.TIME_STAMPING]
    require(is_alone, "the timestamp's certificate is not for timestamping alone")


def has_issued(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (InvalidSignature, ValueError, TypeError):
        return False
    digest = certificate.signature_hash_algorithm
    return digest is not None and digest.name in DIGESTS and has_allowed_key(issuer)


def may_issue(certificate: x509.Certificate, authorities_below: int) -> bool:
    """Tell whether RFC 5280 lets a certificate stand above this many other authorities."""
    limits, usage = extension_of(certificate, x509.BasicConstraints), extension_of(certificate, x509.KeyUsage)
    if not limits or not limits.value.ca or (usage and not usage.value.key_cert_sign):
        return False
    return limits.value.path_length is None or authorities_below <= limits.value.path_length


def check_chain(
    signer: x509.Certificate, others: list[x509.Certificate], roots: list[x509.Certificate], at: datetime
) -> None:
    """Search upwards from the signer, a level at a time, so that each certificate is tried once."""
    level, unused, depth = {signer}, set(others) - {signer}, 0
    while level := {one for one in level if one.not_valid_before_utc <= at <= one.not_valid_after_utc}:
        if any(has_issued(root, certificate) for root in roots for certificate in level):
            return
        level = {one for one in unused if may_issue(one, depth) and any(has_issued(one, c) for c in level)}
        unused, depth = unused - level, depth + 1
    raise Refused("no chain that was valid at the time leads from the timestamp to a root")


def latest_time(info: Any) -> int:
    """Return a TSTInfo's genTime plus its accuracy, in nanoseconds since 1970."""
    micros: int = (info["gen_time"].native - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)
    accuracy = info["accuracy"].native or {}
    for name, unit in ("seconds", 10**6), ("millis", 10**3), ("micros", 1):
        count = accuracy.get(name) or 0
        require(count >= 0, "the timestamp's accuracy is negative")
        micros += count * unit
    return micros * 1000


def open_response(response: bytes, data: bytes, roots: list[x509.Certificate]) -> int:
    parsed = tsp.TimeStampResp.load(response, strict=True)
    require(int(parsed["status"]["status"]) in (0, 1), "the timestamp was not granted")
    token = parsed["time_stamp_token"]["content"]
    require(isinstance(token, cms.SignedData), "the timestamp's token is not signed data")
    content = token["encap_content_info"]
    require(content["content_type"].native == "tst_info", "the timestamp's content is not a TSTInfo")
    require(len(token["signer_infos"]) == 1, "the timestamp does not have exactly one signer")
    signer, stored = token["signer_infos"][0], bytes(content["content"])
    certificates = [choice.chosen.dump() for choice in token["certificates"] if choice.name == "certificate"]
    certificate = find_signer(signer, certificates)
    signed = [signed_attribute(signer, name).native for name in ("content_type", "message_digest")]
    expected = ["tst_info", digest_of(signer["digest_algorithm"], stored)]
    require(signed == expected, "the timestamp's signed attributes are not of its content")
    check_signature(signer, certificate)
    check_usage(certificate)
    info = tsp.TSTInfo.load(stored, strict=True)
    others = list(map(x509.load_der_x509_certificate, certificates))
    check_chain(certificate, others, roots, info["gen_time"].native)
    imprint = info["message_imprint"]
    is_of_data = imprint["hashed_message"].native == digest_of(imprint["hash_algorithm"], data)
    require(is_of_data, "the timestamp is of other data")
    return latest_time(info)


def verify_timestamp(response: bytes, data: bytes, roots: list[x509.Certificate]) -> int:
    """Return the time by which a TimeStampResp shows that the data existed, in nanoseconds since 1970."""
    try:
        return open_response(response, data, roots)
    except MALFORMED:
        raise Refused("malformed timestamp") from None
