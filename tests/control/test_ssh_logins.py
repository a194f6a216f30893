"""What an SSH login may negotiate, and whose name it acts in. The client is OpenSSH's."""

import asyncssh
import pytest

from tests.cockpit.test_ssh import CLIENT, Operators
from tests.support.tables import job

pytestmark = pytest.mark.skipif(CLIENT is None, reason="OpenSSH's ssh is not installed")

LOGGED_IN = "the cockpit needs a terminal"


async def test_nothing_with_sha1_is_accepted_and_an_rsa_key_still_works(rig, home):
    operators, key = Operators(rig), asyncssh.generate_private_key("ssh-rsa")
    home.write("~/keys/owner", key.export_private_key())
    operators.public["owner"] = key.export_public_key().decode().strip()
    await rig.start(*operators.config())

    # With the default ciphers no MAC is negotiated.
    answers = {
        "KexAlgorithms=diffie-hellman-group14-sha1": "no matching key exchange method",
        "MACs=hmac-sha1,hmac-sha1-etm@openssh.com": "no matching MAC",
        "PubkeyAcceptedAlgorithms=ssh-rsa": "Permission denied",
        "PubkeyAcceptedAlgorithms=rsa-sha2-512": LOGGED_IN,
    }
    for option, answer in answers.items():
        assert answer in await operators.refusal("owner", "-T", "-c", "aes128-ctr", "-o", option)


@pytest.mark.parametrize("comment", ["on-call laptop", ""])
async def test_an_approval_is_recorded_in_the_name_of_the_key(rig, comment):
    operators = Operators(rig)
    fingerprint = asyncssh.import_public_key(operators.public["owner"]).get_fingerprint()
    operators.public["owner"] += f" {comment}"
    await rig.start(*operators.config()[:-1], job(approval=True))
    await rig.fire()

    async with operators.login("owner") as owner:
        await owner.wait_for("review")
        owner.type("5")
        await owner.wait_for("approval")
        owner.type("A")
        await owner.wait_for("Approve this firing?")
        owner.type("y")
        assert (await rig.ended())["approved_by"] == f"{comment or fingerprint} (ssh)"
