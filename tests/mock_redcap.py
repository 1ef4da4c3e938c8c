"""A small REDCap, on a local port. Its exports are shaped as a real server's are."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

TOKEN = "0123456789ABCDEF0123456789ABCDEF"
FIELDS = [  # name, form, type, choices
    ("study_no", "screening", "text", ""),
    ("eligible", "screening", "yesno", ""),
    ("stage", "screening", "radio", "1, Early | 2, Late, or spread"),
    ("pregnant", "screening", "radio", "1, No | 2, Yes | 3, Not sure"),
    ("code", "treatment", "text", ""),
    ("given", "treatment", "dropdown", "1, Usual | 2, Drug"),
    ("pack", "treatment", "text", ""),
    ("well", "review", "yesno", ""),
    ("signs", "review", "checkbox", "1, Healed | 2, Sore"),
    ("seen", "review", "text", ""),
]
EVENTS = {"entry_arm_1": ("screening", "treatment"), "day_28_arm_1": ("review",)}
FORM_OF = {name: form for name, form, _, _ in FIELDS}
FORM_OF |= {f"{form}_complete": form for form in list(FORM_OF.values())}
NO_DATABASE = "CRITICAL ERROR: REDCap server is offline! The database cannot be reached."


class Redcap(ThreadingHTTPServer):
    """`trouble(form)` is asked about each request, and can name a way for it to go wrong."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/"
        self.project_id = 77
        self.rows = {}  # by record and event
        self.writes = []
        self.times = []
        self.hidden = set()
        self.trouble = lambda form: None
        self.lock = threading.RLock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A client that was killed leaves a broken pipe."""

    def save(self, record, event="entry_arm_1", **cells):
        with self.lock:
            own = self.rows.setdefault((record, event), {})
            own.update({name: str(cell) for name, cell in cells.items()})

    def cell(self, record, field):
        return self.rows[record, "entry_arm_1"].get(field, "")

    def answer(self, form):
        if form.get("token") != TOKEN:
            error = "<error><![CDATA[You do not have permissions to use the API]]></error>"
            return 403, f'<?xml version="1.0" encoding="UTF-8" ?><hash>{error}</hash>'
        if form["content"] == "project":
            codes = "UNK, Unknown | LTF, Lost"
            found = {
                "project_id": self.project_id,
                "is_longitudinal": 1,
                "missing_data_codes": codes,
            }
        elif form["content"] == "metadata":
            keys = ("field_name", "form_name", "field_type", "select_choices_or_calculations")
            found = [dict(zip(keys, field, strict=True)) for field in FIELDS]
        elif "data" in form:
            found = self._import(json.loads(form["data"]))
        else:
            found = self._export(form)
        return 200, json.dumps(found)

    def _import(self, rows):
        for row in rows:
            self.writes.append(dict(row))
            self.save(row.pop("study_no"), row.pop("redcap_event_name"), **row)
        return {"count": len(rows)}

    def _export(self, form):
        fields, events, records = (
            [value for key, value in form.items() if key.startswith(f"{name}[")]
            for name in ("fields", "events", "records")
        )
        if unknown := set(fields) - set(FORM_OF):
            return {
                "error": f"The following values in the parameter 'fields' are not valid: {unknown}"
            }
        return [
            self._row(record, event, set(fields) - self.hidden)
            for record, event in self.rows
            if event in events and (record in records or not records)
        ]

    def _row(self, record, event, fields):
        cells = self.rows[record, event]
        row = {"study_no": record, "redcap_event_name": event, "redcap_repeat_instrument": ""}
        row["redcap_repeat_instance"] = int(cells["instance"]) if "instance" in cells else ""
        row["redcap_data_access_group"] = cells.get("site", "")
        for field in fields - {"study_no"}:
            is_here = FORM_OF[field] in EVENTS[event]
            for column in (
                ("signs___1", "signs___2", "signs___unk") if field == "signs" else (field,)
            ):
                is_zero = is_here and (field == "signs" or field.endswith("_complete"))
                row[column] = cells.get(column, "0" if is_zero else "")
        return row


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.times.append(time.monotonic())
        trouble = self.server.trouble(form)
        canned = {
            "no database": (200, NO_DATABASE),
            "a page": (200, f"<html><body>Maintenance. You sent {form}</body></html>"),
            "an error": (200, json.dumps({"error": f"Bad token {form['token']}\x1b[2J"})),
            "busy": (503, ""),
            "moved": (302, ""),
        }
        with self.server.lock:
            status, body = canned.get(trouble) or self.server.answer(form)
        if callable(trouble):  # The request has taken effect, but is not yet answered.
            trouble()
        if trouble == "no answer":
            self.rfile.read(1)  # This waits until the client gives up.
            return
        self.send_response(status)
        self.send_header("Location", self.server.url + "elsewhere")
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
