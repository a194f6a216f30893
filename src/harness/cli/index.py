"""Every verb, as `harness --help` lists it.

A verb's module is imported only when the verb is used, so that the others start at once.
"""

from typing import NamedTuple


class Entry(NamedTuple):
    name: str
    module: str
    summary: str


HEADINGS = {
    "Set up": (
        Entry("demo", "demo", "See it work, with no account, agent or network"),
        Entry("init", "setup", "Write a starter config"),
        Entry("add", "add", "Set up a harness from a recipe, such as a review bot"),
        Entry("remove", "add", "Undo `harness add`"),
        Entry("webhook", "webhook", "Add a webhook source, or send it a test delivery"),
        Entry("check", "setup", "Validate the config"),
        Entry("doctor", "setup", "Find what would keep a run from starting"),
    ),
    "Run the daemon": (
        Entry("daemon", "daemon", "Run the daemon, stop it, or ask how it is"),
        Entry("service", "service", "Have systemd or launchd keep it running"),
        Entry("reload", "daemon", "Have it read the config again"),
        Entry("worker", "worker", "Carry out runs for a daemon on another machine"),
    ),
    "See what is going on": (
        Entry("tui", "tui", "Open the cockpit, as `harness` alone does"),
        Entry("list", "listings", "List the harnesses"),
        Entry("jobs", "listings", "List the triggered harnesses, with failures and spend"),
        Entry("describe", "listings", "Show one harness in full"),
        Entry("triggers", "listings", "List the sources: webhooks, channels and polls"),
        Entry("deliveries", "listings", "Show what became of recent events"),
        Entry("workers", "worker", "List the workers"),
        Entry("events", "watching", "Stream the daemon's own events, as JSON"),
    ),
    "Read runs": (
        Entry("runs", "listings", "List runs, newest first"),
        Entry("logs", "watching", "Print or follow a run's log"),
        Entry("diff", "diff", "Print what a run changed, as a patch"),
        Entry("attach", "watching", "Join the terminal of a run or a resident"),
        Entry("stats", "stats", "Sum up runs, their cost and their findings"),
    ),
    "Start and stop": (
        Entry("trigger", "firing", "Fire a harness now, with or without an event"),
        Entry("start", "firing", "Start a resident, or run a triggered harness now"),
        Entry("stop", "firing", "End a harness's runs, or one of them"),
        Entry("restart", "firing", "Stop a harness's process and start a new one"),
        Entry("pause", "queue", "Start nothing new"),
        Entry("resume", "queue", "End a pause"),
    ),
    "Steer the queue": (
        Entry("queue", "queue", "List held firings, and what each waits for"),
        Entry("approve", "queue", "Let a held firing or result go ahead"),
        Entry("cancel", "queue", "Drop a held firing or result"),
    ),
    "Run again": (
        Entry("retry", "retry", "Queue the events that have had no successful run"),
        Entry("set-aside", "retry", "Decide not to retry them"),
        Entry("replay", "firing", "Fire one past run's event again"),
        Entry("publish", "firing", "Run a finished run's `after` steps again"),
        Entry("try", "trials", "Try a new prompt or setting on past events"),
        Entry("trials", "trials", "List those trials, or show one's report"),
    ),
    "Switch sets of residents": (
        Entry("profiles", "profiles", "List the profiles"),
        Entry("use-profile", "profiles", "Switch to a profile"),
        Entry("up", "profiles", "Start the harnesses of this folder's project"),
        Entry("down", "profiles", "Stop a project's harnesses"),
    ),
    "For steps, editors and shells": (
        Entry("forge", "forge", "Talk to GitHub, Gitea, Forgejo or GitLab from a step"),
        Entry("schema", "setup", "Print the config's JSON Schema"),
        Entry("completion", "setup", "Print a completion script for bash, zsh or fish"),
    ),
}
VERBS = {entry.name: entry for entries in HEADINGS.values() for entry in entries}
SYNONYMS = {"help": "--help", "ls": "list", "run": "trigger", "status": "daemon status"}
"""What is meant by words that other programs use, which spelling would not suggest."""
