"""How the libraries that protect the pages are set: sessions, forms' tokens, and headers."""

import time

import secure
import wtforms
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.types import ASGIApp
from wtforms.csrf.core import CSRFTokenField
from wtforms.csrf.session import SessionCSRF

IDLE_SECONDS = 3_600
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _headers(policy: secure.ContentSecurityPolicy) -> dict[str, str]:
    headers = secure.Secure(
        csp=policy.default_src("'none'").img_src("data:").frame_ancestors("'none'"),
        cache=secure.CacheControl().no_store(),
        referrer=secure.ReferrerPolicy().no_referrer(),
        xcto=secure.XContentTypeOptions(),
    )
    return dict(headers.headers)


PAGE_HEADERS = _headers(
    secure.ContentSecurityPolicy()
    .style_src("'self'")
    .script_src("'self'")
    .form_action("'self'")
    .base_uri("'none'")
)
# A report carries its own styles and pictures, and has no script.
REPORT_HEADERS = _headers(secure.ContentSecurityPolicy().style_src("'unsafe-inline'"))


class TokenForm(wtforms.Form):
    """The hidden field that ties a form to its session, which another site cannot read."""

    form_token: CSRFTokenField

    class Meta:
        csrf = True
        csrf_class = SessionCSRF
        csrf_field_name = "form_token"
        csrf_time_limit = None  # It lasts as long as its session.


def needs_tls(request: Request) -> bool:
    return request.url.scheme == "https" or request.url.hostname not in LOOPBACK


def with_session(app: ASGIApp, request: Request, key: str) -> ASGIApp:
    """The cookie holds a pass that the database can cancel, so a copy of it can be made useless."""
    return SessionMiddleware(
        app, key, "trialalloc_session", max_age=IDLE_SECONDS, https_only=needs_tls(request)
    )


def keep_alive(request: Request) -> None:
    """A cookie is signed again, and so lasts longer, only if it has changed."""
    request.session["used"] = int(time.time())
