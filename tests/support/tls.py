from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ed25519

from tests.support.tables import LISTEN


def write_certificate(home, *alternative_names):
    """A fresh self-signed certificate and its key, as the paths of `cert.pem` and `key.pem`."""
    key, now = ed25519.Ed25519PrivateKey.generate(), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=hooks.example")
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    if alternative_names:
        builder = builder.add_extension(x509.SubjectAlternativeName(alternative_names), False)
    certificate = builder.sign(key, None).public_bytes(pem.Encoding.PEM)
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    return home.write("cert.pem", certificate), home.write("key.pem", private)


def tls_listener(home):
    """`[server]` with such a certificate."""
    write_certificate(home)
    return LISTEN + 'webhook_tls_cert_file = "cert.pem"\nwebhook_tls_key_file = "key.pem"\n'
