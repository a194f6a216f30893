"""A team's tools work in the sandbox as they do outside, within its limits."""

import os
import shutil
import subprocess
import sys

import pytest

from harness.execution.sandbox.system import System
from tests.execution.bench import install, shell
from tests.execution.test_sandbox import boxed, bubblewrap, serve  # noqa: F401
from tests.support.tls import write_certificate

PYTHON = os.path.realpath(sys.executable)
MODULE = "console.log(require('helper'))"
HELPER = "module.exports = 'found'"
FORKS = "for n in $(seq 60); do sleep 600 & done; wait"
TELL_OUTCOME = shell("echo $HARNESS_RUN_OUTCOME")
PNPM_WRAPPER = """#!/bin/sh
basedir=$(dirname "$(echo "$0" | sed -e 's,\\\\,/,g')")
if [ -x "$basedir/node" ]; then
  exec "$basedir/node"  "$basedir/global/5/node_modules/tool/cli.js" "$@"
else
  exec node  "$basedir/global/5/node_modules/tool/cli.js" "$@"
fi
"""


def link(home, name, target):
    (home.path / name).parent.mkdir(parents=True, exist_ok=True)
    (home.path / name).symlink_to(target)


def pnpm(home):
    store = "pnpm/global/5/.pnpm"
    home.write(f"~/{store}/tool@1/node_modules/tool/cli.js", MODULE)
    home.write(f"~/{store}/helper@1/node_modules/helper/index.js", HELPER)
    link(home, f"{store}/tool@1/node_modules/helper", "../../helper@1/node_modules/helper")
    link(home, "pnpm/global/5/node_modules/tool", "../.pnpm/tool@1/node_modules/tool")
    return home.write("~/pnpm/tool", PNPM_WRAPPER, mode=0o755)


def wrapper_around_npm(home):
    home.write("~/local/node_modules/tool/cli.js", f"#!/usr/bin/env node\n{MODULE}", mode=0o755)
    home.write("~/local/node_modules/helper/index.js", HELPER)
    link(home, "local/node_modules/.bin/tool", "../tool/cli.js")
    script = '#!/bin/bash\nexec "$HOME/local/node_modules/tool/cli.js" "$@"'
    return home.write("~/local/tool", script, mode=0o755)


def virtual_environment(home):
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", home.path / "venv"], check=True)
    [packages] = home.path.glob("venv/lib/python*/site-packages")
    (packages / "helper.py").write_text("print('found')")
    return home.path / "venv/bin/python"


def pipx(home):
    home.write("~/venv/bin/tool", f"#!{virtual_environment(home)}\nimport helper", mode=0o755)
    link(home, ".local/bin/tool", home.path / "venv/bin/tool")
    return home.path / ".local/bin/tool"


def pip_with_a_long_path(home):
    script = f"#!/bin/sh\n'''exec' {virtual_environment(home)} \"$0\" \"$@\"\n' '''\nimport helper"
    return home.write("~/venv/bin/tool", script, mode=0o755)


def pip_user(home):
    version = f"python3.{sys.version_info.minor}"
    home.write(f"~/.local/lib/{version}/site-packages/helper.py", "print('found')")
    return home.write("~/.local/bin/tool", f"#!{PYTHON}\nimport helper", mode=0o755)


def pyenv(home):
    root = home.path / ".pyenv"
    home.write("~/.pyenv/version", "3")
    home.write("~/.pyenv/versions/3/bin/tool", "#!/bin/sh\necho found", mode=0o755)
    pick = f"#!/bin/sh\n{root}/versions/$(cat {root}/version)/bin/$2"
    home.write("~/.pyenv/libexec/pyenv", pick, mode=0o755)
    shim = f'#!/usr/bin/env bash\nexec "{root}/libexec/pyenv" exec "${{0##*/}}" "$@"'
    return home.write("~/.pyenv/shims/tool", shim, mode=0o755)


@pytest.mark.parametrize(
    "layout", [pnpm, wrapper_around_npm, pipx, pip_with_a_long_path, pip_user, pyenv]
)
async def test_a_program_finds_its_own_install(bench, home, layout):
    install(home, "node")
    home.environ["PATH"] += f":{layout(home).parent}"
    await bench.run(boxed("-", argv=["tool"]))
    assert bench.lines() == ["found"]


async def test_a_virtual_environments_python_finds_its_packages(bench, home):
    await bench.run(boxed("-", argv=[str(virtual_environment(home)), "-c", "import helper"]))
    assert bench.lines() == ["found"]


async def test_java_compiles_and_uses_the_proxy(bench, home, serve):  # noqa: F811
    install(home, "javac")
    port, _ = await serve("through the proxy")
    source = f"""class Get {{ public static void main(String[] a) throws Exception {{
        new java.net.URL("http://127.0.0.1:{port}/").openStream().transferTo(System.out); }} }}"""
    script = f"echo '{source}' > Get.java && javac -nowarn Get.java && java Get"
    await bench.run(boxed(script, sandbox_hosts=[f"127.0.0.1:{port}"]))
    assert bench.lines()[-1] == "through the proxy"


def test_a_packages_settings_are_shown_but_not_its_secrets(home):
    home.write("~/etc/java-17/java.security", "", mode=0o644)
    secret = home.write("~/etc/java-17/management/jmxremote.password", "", mode=0o600)
    home.write("~/etc/pip.conf", "index-url = https://me:pw@packages.example", mode=0o644)
    for folder in (secret.parent, secret.parents[1]):
        folder.chmod(0o755)
    system = System(home.path / "etc")

    assert {word for word in system.mounts() if str(home.path) in word} == {str(secret.parents[1])}
    assert list(system.secrets()) == [secret]


async def test_a_named_folder_is_found_under_home_as_rustup_expects(bench, home):
    home.write("~/.rustup/settings.toml", "stable")
    cargo = "#!/bin/sh\ncat ~/.rustup/settings.toml; mkdir ~/.cargo/registry; ! touch ~/.rustup/a"
    home.environ["PATH"] += f":{home.write('~/.cargo/bin/cargo', cargo, mode=0o755).parent}"
    ending = await bench.run(boxed("cargo 2>&-", sandbox_read=["~/.cargo/bin", "~/.rustup"]))
    assert (ending.outcome, bench.lines()) == ("success", ["stable"])


async def test_a_link_left_in_a_kept_home_is_not_followed(bench, home):
    home.write("~/.cargo/bin/cargo", "")
    (elsewhere := home.path / "elsewhere").mkdir()
    kept = bench.jobs / "review/homes/key"
    await bench.run(boxed(f"ln -s {elsewhere} ~/.cargo"), home=kept)
    ending = await bench.run(boxed("true", sandbox_read="~/.cargo/bin"), 2, home=kept)
    assert (ending.outcome, list(elsewhere.iterdir())) == ("success", [])


async def test_the_log_names_a_host_that_a_program_tried_without_the_proxy(bench):
    await bench.run(boxed("curl -s --noproxy '*' http://packages.example/"))
    assert bench.lines()[0].startswith("sandbox: a program tried to reach packages.example without")


async def test_the_daemons_authority_is_trusted_and_its_key_stays_out(bench, home):
    certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    file = home.write("ca.pem", certificate.replace("CERTIFICATE", "PRIVATE KEY") + certificate)
    link(home, "hashed/0123abcd.0", file)
    home.environ |= {"SSL_CERT_FILE": str(file), "SSL_CERT_DIR": str(home.path / "hashed")}
    script = "cat $SSL_CERT_FILE $SSL_CERT_DIR/0123abcd.0; head -3 $NODE_EXTRA_CA_CERTS"
    await bench.run(boxed(script))
    assert bench.lines() == certificate.splitlines() * 3


JAVA_TRUSTED = """class T { public static void main(String[] args) throws Exception {
    var factory = javax.net.ssl.TrustManagerFactory.getInstance("PKIX");
    factory.init((java.security.KeyStore) null);
    for (var each : ((javax.net.ssl.X509TrustManager) factory.getTrustManagers()[0])
        .getAcceptedIssuers()) System.out.println(each.getSubjectX500Principal());
} }"""


@pytest.mark.skipif(not shutil.which("javac"), reason="needs a JDK")
async def test_java_and_git_trust_the_daemons_authority_beside_the_systems(bench, home):
    home.environ["SSL_CERT_FILE"] = str(write_certificate(home)[0])
    script = f"""echo '{JAVA_TRUSTED}' > /tmp/T.java; java /tmp/T.java 2>/dev/null >/tmp/trusted
        grep hooks.example /tmp/trusted; grep -c 'CN=ISRG Root X1' /tmp/trusted
        grep -c "$(sed -n 2p $SSL_CERT_FILE)" $GIT_SSL_CAINFO"""
    await bench.run(boxed(script))
    assert bench.lines() == ["CN=hooks.example", "1", "1"]


async def test_a_run_cannot_fork_without_end(bench):
    ending = await bench.run(boxed(FORKS, sandbox_processes=30, durable=True, after=[TELL_OUTCOME]))
    assert "sandbox_processes, 30" in (ending.error or "") or "fork" in bench.lines()[0]
    assert (ending.outcome, ending.agent_started, ending.reason) == ("failed", True, None)
    assert bench.printed()[-1] == "failed"


async def test_a_setup_that_forks_without_end_is_no_fault_of_the_machine(bench):
    keys = {"workspace_setup": [shell(FORKS)], "sandbox_processes": 30, "durable": True}
    ending = await bench.run(boxed("true", **keys))
    assert (ending.failure_cause, ending.reason) == ("setup", None)


async def test_folders_in_memory_are_limited(bench):
    script = """for folder in /tmp /dev/shm /dev; do
        head -c 2M /dev/zero 2>&- > $folder/big; stat -c %s $folder/big 2>&-; done"""
    await bench.run(boxed(f"exec 2>/dev/null; {script}", sandbox_tmp_size="1MiB"))
    assert bench.lines() == ["1048576", "1048576"]
