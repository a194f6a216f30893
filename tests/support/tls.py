from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ed25519

from tests.support.tables import LISTEN


def tls_listener(home):
    """`[server]` with a fresh self-signed certificate."""
    key, now = ed25519.Ed25519PrivateKey.generate(), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=hooks.example")
    day = timedelta(days=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    home.write("cert.pem", certificate.sign(key, None).public_bytes(pem.Encoding.PEM))
    home.write(
        "key.pem", key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    )
    return LISTEN + 'webhook_tls_cert_file = "cert.pem"\nwebhook_tls_key_file = "key.pem"\n'
