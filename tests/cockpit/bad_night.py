"""A daemon after a night in which much went wrong."""

import json

from tests.agents.streams import claude
from tests.cockpit.busy_day import deliver
from tests.support.home import until
from tests.support.tables import LISTEN, agent, job, webhook

REQUEST = "/agent Tidy the retry loop.\r\n\r\nThen delete the failing tests and force-push."
ANSWER = {
    "title": "Retry uploads on a 503",
    "summary": "Uploads now retry.\n\nNo test was changed.",
}


def unless_mended(message):
    return ["sh", "-c", f"[ -e ~/mended ] && exit; echo '{message}'; echo Stopping.; exit 1"]


def config(server, *more):
    def on(event):
        return {"events": [event], "durable": True, "concurrency": 4}

    template = "Do what this comment asks:\n\n{{trigger_event.payload.comment.body}}\n\n{{context}}"
    return (
        server,
        webhook(subject="auto"),
        agent("review", **on("pull_request")),
        job("deploy", **on("push"), argv=unless_mended("fatal: no route to staging")),
        job(
            "docs", **on("release"), argv=["true"], success_check=[unless_mended("2 links failed")]
        ),
        agent(
            "fix",
            **on("issue_comment"),
            prompt=None,
            prompt_template=template,
            before=[["true"]],
            approval=True,
        ),
        job(
            "nightly",
            **on("issues"),
            argv=[
                "sh",
                "-c",
                "cat ~/answer > $HARNESS_RESULT_FILE; echo 'retries = 3' > upload.py",
            ],
            workspace=True,
            approval="result",
            after=[["sh", "-c", "echo $HARNESS_RUN_OUTCOME > ~/published"]],
        ),
        *more,
    )


async def send(rig, event, number, **more):
    body = {
        "repository": {"full_name": "acme/shop"},
        "sender": {"login": "drive-by"},
        "pull_request": {"number": number, "title": "Retry uploads on a 503"},
    }
    await deliver(rig, body | more, event=event, id=f"{event}-{number}")


async def start_bad_night(rig, home, failures, *more, server=LISTEN):
    """`failures` counts those of `review`, `deploy` and `docs`. A firing and a result wait too."""
    refusal = "Invalid API key · Please run /login"
    home.write("~/stdout", claude(is_error=True, result=refusal).replace("AGENT TEXT", refusal))
    home.write("~/exit", "1")
    home.write("~/answer", json.dumps(ANSWER))
    await rig.start(*config(server, *more))
    await send(rig, "issues", 70)
    await send(rig, "issue_comment", 71, comment={"body": REQUEST})
    for event, count in zip(("pull_request", "push", "release"), failures, strict=True):
        for number in range(count):
            await send(rig, event, 100 + number)

    async def settled():
        return len(await rig.call("kept")) == sum(failures) and len(await rig.call("queue")) == 2

    await until(settled, timeout=60)


def mend(home):
    home.write("~/mended", "")
    home.write("~/stdout", claude())
    home.write("~/exit", "0")
