"""The ways in which a channel fails. No message quotes the server, the URL's query or a header."""

from harness.model.errors import HarnessError


class ChannelError(HarnessError):
    code = "channel_error"
    needs_operator = False
    """Trying again soon will not help: the source is in `error`, not `backoff`."""
    retry_after: float | None = None
    """How many seconds the server has asked us to wait."""


class Unreachable(ChannelError):
    """The connection could not be made, broke, or went silent."""


class PeerDead(Unreachable):
    """TCP keepalive gave up on the other end."""


class PeerClosed(Unreachable):
    """The connection was made, and the other end broke it off."""


class ServerBusy(ChannelError):
    """The server, or a proxy in front of it, asks us to retry later."""


class StreamEnded(ChannelError):
    """The server closed the stream."""


class StreamEmpty(StreamEnded):
    """The server closed the stream without sending anything."""


class NotRecorded(ChannelError):
    """The disk failed. A server that keeps its events will send this one again."""


class ServerExited(ChannelError):
    """A stdio server's process ended, or closed its output."""


class RequestRefused(ChannelError):
    """An HTTP status that no other class explains."""


class SessionExpired(RequestRefused):
    """The server no longer knows the session."""


class SessionForgotten(RequestRefused):
    """The same, from a server that answers 200 and puts its refusal in the body."""


class CannotConnect(ChannelError):
    """The URL, the program, or the daemon's proxy or certificate settings cannot be used."""

    needs_operator = True


class AuthenticationFailed(ChannelError):
    needs_operator = True


class MissingCapability(ChannelError):
    needs_operator = True


class StreamRefused(ChannelError):
    needs_operator = True


class RedirectRefused(ChannelError):
    needs_operator = True


class ProtocolViolation(ChannelError):
    needs_operator = True
