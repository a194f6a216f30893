"""The actions that need no row: adding to the config, reloading it, pausing, and profiles.

Whatever reads a secret or the whole config is imported when it is first used, so that the cockpit
starts quickly.
"""

import asyncio
from functools import partial

from harness.model.text import plural
from harness.protocol.messages import Profile
from harness_tui.actions.base import Actions, async_action
from harness_tui.dialogs.notices import Notice
from harness_tui.dialogs.questions import Choice
from harness_tui.navigation import OpenEditor, ShowPane
from harness_tui.text import joined, key_hint, short_paths, text
from harness_tui.theme import GOOD, WARN

DAEMON_ACTIONS = ("add", "new", "init", "pause_all", "profile", "reload")

_WEBHOOK, _STARTER = "webhook", "starter"


class DaemonActions(Actions):
    def labels(self) -> dict[str, str]:
        paused = self.session.has_state and self.state.overview["paused"]
        return {"pause_all": "resume all"} if paused else {}

    @async_action
    async def action_add(self) -> None:
        from harness.recipes.catalog import built_in_recipes

        recipes = sorted(built_in_recipes().items(), key=lambda item: item[0] != "review")
        options = {name: str(recipe.keys["description"]) for name, recipe in recipes}
        options[_WEBHOOK] = "Start any agent or command from a delivery."
        title, about = "Add a recipe or a webhook", ""
        if not self.state.has_config:
            options[_STARTER] = "Write a small config with examples, to edit by hand."
            title, path = "Welcome to Harness", short_paths(str(self.state.config_path))
            about = f"There is no config at {path} yet. Start with one of these."
        choices = [Choice(text(f"{n:10}", "bold") + does, n, n) for n, does in options.items()]
        chosen = await self.choose(title, choices, about)
        if chosen == _WEBHOOK:
            await self._add_webhook()
        elif chosen == _STARTER:
            self.action_init()
        elif chosen:
            await self._add_recipe(chosen)

    def action_new(self) -> None:
        self.post_message(OpenEditor(None))

    def can_init(self) -> bool:
        return not self.state.has_config

    @async_action
    async def action_init(self) -> None:
        await self.ops.init()
        await self._apply_config()
        self.post_message(ShowPane("sources", select="webhook.hello"))
        self.toast(f"Wrote {short_paths(str(self.state.config_path))}.")

    def can_pause_all(self) -> bool:
        return bool(self.state.harnesses)

    @async_action
    async def action_pause_all(self) -> None:
        if self.state.overview["paused"]:
            await self.ops.resume()
            self.toast("Resumed every harness.")
        else:
            await self.ops.pause()
            self.toast("Paused every harness; runs in flight go on.")

    def can_profile(self) -> bool:
        return bool(self.state.profiles)

    @async_action
    async def action_profile(self) -> None:
        profiles = self.state.profiles
        new = await self.choose("Profiles", [_profile_choice(profile) for profile in profiles])
        if not new:
            return
        old = next((profile["harnesses"] for profile in profiles if profile["active"]), [])
        stops = ", ".join(name for name in old if name not in new["harnesses"]) or "nothing"
        starts = ", ".join(new["harnesses"]) or "nothing"
        question = f"Switch to {new['name']}?"
        if await self.confirm(question, f"Stops: {stops}", f"Starts: {starts}", yes="Switch"):
            await self.ops.use_profile(name=new["name"])

    @async_action
    async def action_reload(self) -> None:
        status = await self.ops.reload()
        harnesses = plural(status["harnesses"], "harness")
        self.toast(f"Reloaded: {harnesses} and {plural(status['sources'], 'source')}.")

    async def _add_webhook(self) -> None:
        from harness_tui.adding import webhook
        from harness_tui.forms.dialog import Form

        listening = "webhook_url" in self.state.daemon
        triggered = [
            v["name"] for v in self.state.harnesses.values() if v["triggered"] and "file" in v
        ]
        form = Form(
            "Add a webhook",
            webhook.fields(triggered, listening=listening),
            partial(webhook.add, self.state.config_path, listening=listening),
            save_key=self.session.keys["save"],
            filled={"verify": "github"},
        )
        if added := await self.app.push_screen_wait(form):
            await self._apply_config()
            self.post_message(ShowPane("sources", select=added.source))
            steps = {
                "copy": "copies its URL",
                "copy_secret": "copies its secret",
                "send_test": "sends it a test delivery",
            }
            keys = self.session.keys
            hints = [key_hint(keys[name], does) for name, does in steps.items() if keys[name]]
            notes = (short_paths(note) for note in added.notes)
            self.app.push_screen(
                Notice(f"Added {added.source}", *notes, "", "Once you close this:", *hints)
            )

    async def _add_recipe(self, name: str) -> None:
        from harness.recipes.add import DEFAULT_AGENT
        from harness_tui.adding import recipe
        from harness_tui.forms.dialog import Form

        form = Form(
            f"Add the {name} recipe",
            recipe.fields(name),
            partial(recipe.plan, name, self.state.config_path),
            save_key=self.session.keys["save"],
            filled={"sandbox": True, "agent": DEFAULT_AGENT},
        )
        if not (addition := await self.app.push_screen_wait(form)):
            return
        name, _, plan = addition
        if not plan.changes:
            self.toast(f"{name} is set up already.")
            return
        changes = [
            text(f"{change.action:7}", GOOD) + text(short_paths(change.what))
            for change in plan.changes
        ]
        warnings = [text(f"▲ {warning}", WARN) for warning in plan.warnings]
        if await self.confirm(f"Add {name}?", *changes, *warnings, yes="Add"):
            await asyncio.to_thread(plan.apply)
            await self._apply_config()
            self.post_message(ShowPane("harnesses", select=name))
            notes = [short_paths(note) for note in plan.notes] or [
                "It is ready for its first event."
            ]
            self.app.push_screen(Notice(f"Added {name}", *notes))

    async def _apply_config(self) -> None:
        """Reload. A daemon opens its ports only at start, so an idle embedded one is restarted."""
        connection, status = self.session.connection, await self.ops.reload()
        idle = not (self.state.busy() or self.state.overview["held"])
        if status["restart_needed"] and connection.embedded and idle:
            await asyncio.to_thread(connection.restart_embedded)


def _profile_choice(profile: Profile) -> Choice[Profile]:
    name = profile["name"]
    shown = text(f"● {name} (active)" if profile["active"] else f"○ {name}", "bold")
    about = profile.get("description") or ", ".join(profile["harnesses"])
    return Choice(joined(shown, about), profile, name)
