from tests.support.tables import table


def resident(name="bot", script=None, **keys):
    """A shell script, by default one that says its name and stays."""
    argv = ["sh", "-c", script or f"echo {name} is here; exec cat"]
    return table("harness", name, **{"harness": "command", "argv": argv, "enabled": True} | keys)


def output(home, name="bot"):
    path = home.job_file(name.replace("/", "+"), "resident.log")
    return path.read_text() if path.exists() else ""


def starts(home, name="bot"):
    return output(home, name).count("] started\n")


async def states(rig):
    return {harness["name"]: harness["state"] for harness in await rig.call("list")}
