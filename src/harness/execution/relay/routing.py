"""Decides where a run's model calls go, and what the sandbox gets in place of the keys."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.agents import AGENTS
from harness.agents.base import Options, hosts_of
from harness.agents.providers import PROVIDER_PREFIXES
from harness.agents.relaying import MIN_KEY_LENGTH, PROVIDER_URLS, Endpoint, RelaySetup
from harness.execution.plan import CallAgent, Plan, RelaySettings
from harness.execution.sandbox.proxy import ADDRESS, daemon_proxies, upstream_proxy
from harness.execution.script import RelayConfig, Route
from harness.installation import module_command
from harness.model.errors import CannotStart
from harness.model.hosts import Host, parse_host
from harness.model.secrets import find_secrets, is_credential

_AUTHORITY_VARIABLES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    *("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"),
)


class Routing(NamedTuple):
    config: RelayConfig
    setup: RelaySetup
    env: Mapping[str, str]
    """Laid over the environment of each step in the sandbox."""
    withheld: Sequence[str]
    """The variables with a provider's key that this agent does not use."""

    def agent_options(self, options: Options) -> Options:
        """The relay keeps the cap, as the agent's own prices may differ from `model_prices`."""
        return options._replace(args=[*self.setup.args, *options.args], max_cost=None)


def route_calls(
    plan: Plan,
    settings: RelaySettings,
    shim_folder: str,
    environ: Mapping[str, str],
    from_env_files: Mapping[str, str],
) -> Routing:
    """Raises NotRelayed or CannotStart."""
    call = next(step.action for step in plan.steps if isinstance(step.action, CallAgent))
    setup = AGENTS[plan.kind].relay_setup(from_env_files, call.options, f"http://{ADDRESS}")
    outer_env = {**environ, **from_env_files}
    routes = [_route(endpoint, from_env_files, outer_env) for endpoint in setup.endpoints]
    urls = [url for route in routes for url in (route.base_url, PROVIDER_URLS[route.provider])]
    authorities = {env.get(n, "") for env in (environ, outer_env) for n in _AUTHORITY_VARIABLES}
    config = RelayConfig(
        argv=module_command("harness.execution.relay.__main__"),
        settings=settings,
        routes=routes,
        hosts=[_host_of(url) for url in urls],
        authorities=[path for paths in authorities for path in paths.split(os.pathsep) if path],
        refusal_status=setup.refusal_status,
        shim_folder=shim_folder,
    )
    keys = {placeholder: key for route in routes for placeholder, key in route.keys.items()}
    unused = [
        name
        for name, value in from_env_files.items()
        if _is_provider_key(name, value)
        and not (_placeholder(name) in keys or name in plan.pass_env or name in setup.env)
    ]
    keys |= {_placeholder(name): from_env_files[name] for name in unused}
    # The setup may have copied a key, as from opencode's own config.
    hidden = _hide_keys({**from_env_files, **setup.env}, keys)
    return Routing(config, setup, {**setup.env, **hidden}, unused)


def _is_provider_key(name: str, value: str) -> bool:
    is_secret = is_credential(name, value) and bool(find_secrets([(name, value)]))
    return is_secret and name.startswith(PROVIDER_PREFIXES)


def _route(endpoint: Endpoint, env: Mapping[str, str], outer_env: Mapping[str, str]) -> Route:
    keys = {_placeholder(name): env[name] for name in endpoint.key_variables if env.get(name)}
    is_https = endpoint.base_url.startswith("https:")
    proxy = upstream_proxy(daemon_proxies(outer_env), _host_of(endpoint.base_url), is_https)
    return Route(endpoint.provider, endpoint.base_url, keys, endpoint.headers, proxy)


def _placeholder(variable: str) -> str:
    return f"harness-placeholder-for-{variable}"


def _hide_keys(env: Mapping[str, str], keys: Mapping[str, str]) -> dict[str, str]:
    """The variables that hold a key, under whatever name, with its placeholder there instead."""
    hidden: dict[str, str] = {}
    for placeholder, key in keys.items():
        for name, value in (dict(env) | hidden).items():
            if placeholder == _placeholder(name):
                hidden[name] = placeholder
            elif len(key) >= MIN_KEY_LENGTH and key in value:
                hidden[name] = value.replace(key, placeholder)
    return hidden


def _host_of(url: str) -> Host:
    try:
        [host] = map(parse_host, hosts_of(url))
        return Host(host.name, host.port or {"http": 80, "https": 443}[url.partition(":")[0]])
    except (ValueError, KeyError):
        raise CannotStart("env_file: the address of the agent's API is not a URL") from None
